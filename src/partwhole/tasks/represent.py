"""Learning features without labels. There is nothing to predict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Collection, Source
from partwhole.evaluation.probes import cross_validated_accuracy
from partwhole.figures import Figure
from partwhole.figures.items import embedding_map, neighbour_rows
from partwhole.tasks.base import Evaluation, Metrics, Task, TrainingSplit
from partwhole.tasks.passes import Inference, Pass

ITEMS_FOR_VALIDATION = 2000


@dataclass(frozen=True)
class Represent(Task):
    def validate(self, held: Pass) -> Metrics:
        batches = held.source.sample(ITEMS_FOR_VALIDATION).batches()
        rows = [(float(held.model.loss(batch, 1)["loss"]), len(batch.inputs)) for batch in batches]
        return {"loss": fmean(*zip(*rows, strict=True))}


@dataclass(frozen=True)
class Pretrain(Task):
    """Features for other models to start from. It fits a `Pretext`'s `centre` and `spread`."""

    is_scored_by_probes = True

    def watched(self, validation: Collection) -> Sequence[str] | None:
        return validation.classes if validation.is_labelled else None

    def settle(self, model: Any, train: Source) -> None:
        embedding = Pass(model, train.sample(1024)).inferred.embedding
        spread, centre = torch.std_mean(embedding, 0, correction=0)
        model.centre.copy_(centre)
        model.spread.copy_(spread + 0.01 * spread.mean() + 1e-12)

    def descriptors(self, model: Any, inferred: Inference) -> Tensor:
        """Standardised, so that no few strong features decide, and of unit length."""
        embedding = inferred.embedding
        return F.normalize((embedding - model.centre.to(embedding)) / model.spread.to(embedding))

    def validate(self, held: Pass) -> Metrics:
        source = (held := held.sample(ITEMS_FOR_VALIDATION)).source
        measures: Metrics = held.model.measure(source, fully=False)
        if source.labels is None or len(source.labels.unique()) < 2 or not source.groups.any():
            return measures
        accuracy = cross_validated_accuracy(held.inferred.embedding, source.labels, source.groups)
        return {"probe_accuracy": accuracy} | measures

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        return dict(held.model.measure(held.source, fully=True))

    def figures(self, held: Pass) -> Iterator[Figure]:
        yield from super().figures(held)
        some = held.sample(3000)
        yield neighbour_rows(some.source, self.descriptors(held.model, some.inferred))
        if held.source.labels is not None and (names := held.source.classes):
            some = some.sample(1200)
            yield embedding_map(
                some.source, self.descriptors(held.model, some.inferred), some.truth, names, "class"
            )
