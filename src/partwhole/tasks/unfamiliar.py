"""Which inputs a classifier has seen nothing like."""

import torch
from torch import Tensor

from partwhole.evaluation.familiarity import Cloud, are_unfamiliar, limit_for
from partwhole.tasks.fitted import Fitted, named, within
from partwhole.tasks.passes import Pass


def _views(seen: Pass) -> dict[str, Tensor]:
    """A network can map noise onto a class, so what it was given is looked at too."""
    views = {"embedding": seen.inferred.embedding, "features": seen.inferred.features}
    return {name: rows.flatten(1).float() for name, rows in views.items() if rows is not None}


def fit_familiar(train: Pass, validation: Pass) -> Fitted:
    labels = train.truth if train.truth.ndim == 1 else torch.zeros(len(train.source))
    held = _views(validation)
    clouds = {name: Cloud.fitted(rows, labels, held[name]) for name, rows in _views(train).items()}
    fitted = {"limit": limit_for(clouds, held)}
    for name, cloud in clouds.items():
        fitted |= named(name, cloud._asdict())
    return fitted


def unfamiliar(seen: Pass, fitted: Fitted) -> list[bool] | list[None]:
    """None for each, from a run that was stored without the means to tell."""
    if not fitted:
        return [None] * len(seen.source)
    views = _views(seen)
    clouds = {name: Cloud(**within(name, fitted)) for name in views}
    return are_unfamiliar(clouds, fitted["limit"], views).tolist()
