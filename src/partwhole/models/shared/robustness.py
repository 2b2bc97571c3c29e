"""How any model's scores and embeddings change when its inputs are disturbed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor

from partwhole.data import CloudFormat, ImageFormat, SignalFormat, Source, TextFormat
from partwhole.data.kinds.images.movements import MOVEMENTS, moved, rearranged
from partwhole.data.kinds.shapes import turned
from partwhole.data.kinds.texts import PADDING
from partwhole.evaluation.equivariance import following, separation
from partwhole.figures import Chart
from partwhole.models.base import Inference, Metrics, Model

FEWEST_TO_FOLLOW = 8


class Trial(NamedTuple):
    disturb: Callable[[Tensor, float], Tensor]
    unit: str
    amounts: Sequence[float]


class Curve(TypedDict):
    unit: str
    amounts: list[float]
    metric: str
    values: list[float]


def without_points(clouds: Tensor, share: float) -> Tensor:
    """A share of the points dropped at random, and the others repeated, as for a small file."""
    count = clouds.shape[1]
    kept = max(round(count * (1 - share)), 1)
    places = torch.rand(clouds.shape[:2]).argsort(1)[:, torch.arange(count) % kept]
    return clouds.take_along_dim(places.to(clouds.device)[..., None], 1)


def with_noise(clouds: Tensor, deviation: float) -> Tensor:
    noisy = clouds[..., :3] + deviation * torch.randn_like(clouds[..., :3])
    return torch.cat([noisy, clouds[..., 3:]], 2)


def turned_by(clouds: Tensor, degrees: float) -> Tensor:
    return turned(clouds, torch.full((len(clouds),), math.radians(degrees)))


def _either_way(movement: str, images: Tensor, amount: float) -> Tensor:
    signs = (
        2 * torch.randint(2, (len(images),)) - 1 if movement != "scale" else torch.ones(len(images))
    )
    return moved(images, movement, float(amount) * signs)


def _delayed(signals: Tensor, share: float) -> Tensor:
    length = signals.shape[2]
    return signals[..., (torch.arange(length) - round(share * length)).clamp_min(0)]


def _without_tokens(ids: Tensor, share: float) -> Tensor:
    """The first token always stays."""
    gone = (torch.rand(ids.shape).to(ids.device) < share) | (ids == PADDING)
    gone[:, 0] = False
    return ids.masked_fill(gone, PADDING).gather(1, gone.byte().argsort(stable=True))


def _trials(source: Source) -> dict[str, Trial]:
    match source.preprocessing:
        case ImageFormat():
            return {
                name: Trial(partial(_either_way, name), m.unit, m.amounts)
                for name, m in MOVEMENTS.items()
            }
        case SignalFormat():
            return {
                "shift": Trial(_delayed, "share of the length", (0, 0.05, 0.1, 0.2, 0.3)),
                "noise": Trial(
                    lambda x, n: x + n * torch.randn_like(x),
                    "deviation, as a share of the data's",
                    (0, 0.1, 0.2, 0.5, 1),
                ),
            }
        case TextFormat():
            return {"missing tokens": Trial(_without_tokens, "share missing", (0, 0.1, 0.25, 0.5))}
        case CloudFormat():
            missing = Trial(without_points, "share missing", (0, 0.25, 0.5, 0.75, 0.9))
            return {
                "rotation": Trial(
                    turned_by, "degrees about the up axis", (0, 15, 30, 45, 90, 135, 180)
                ),
                "noise": Trial(
                    with_noise, "deviation, as a share of the radius", (0, 0.01, 0.02, 0.04, 0.08)
                ),
            } | ({} if source.has_point_labels else {"missing points": missing})
    return {}


def curves(model: Model, source: Source) -> dict[str, Curve]:
    """A supervised model's first measure, or else how many items keep their cluster."""
    if not model.labels:
        return {}
    inputs = source.batch(torch.arange(len(source))).inputs
    before = None if model.supervised else model.infer_all(source).scores.argmax(1)

    def measure(disturbed: Source) -> tuple[str, float]:
        if before is None:
            return next(iter(model.validate(disturbed).items()))
        return "unchanged", float(
            (model.infer_all(disturbed).scores.argmax(1) == before).float().mean()
        )

    found = {}
    for name, (disturb, unit, amounts) in _trials(source).items():
        scores = [measure(source.holding(disturb(inputs, amount))) for amount in amounts]
        found[name] = Curve(
            unit=unit, amounts=list(amounts), metric=scores[0][0], values=[s for _, s in scores]
        )
    return found


def charts(found: Mapping[str, Curve], caption: str) -> Iterator[Chart]:
    for name, c in found.items():
        yield Chart(
            f"Under {name}",
            caption,
            c["unit"],
            c["metric"],
            {c["metric"]: (c["amounts"], c["values"])},
        )


def equivariance(model: Model, source: Source) -> Metrics:
    """For images: whether the embedding follows each movement, and the best score ignores it.

    NAME_pose_r2            see `evaluation.equivariance.following`
    NAME_presence_change    the mean absolute change of the best score, over its mean
    rearranged_auc          how well the best score tells real images from rearranged ones
    """
    if not isinstance(source.preprocessing, ImageFormat):
        return {}
    images, still = source.batch(torch.arange(len(source))).inputs, model.infer_all(source)
    best = still.scores.topk(source.preprocessing.objects or 1).indices if model.labels else None
    measures = {}

    def seen(disturbed: Tensor) -> Inference:
        return model.infer_all(source.holding(disturbed))

    for name, movement in MOVEMENTS.items():
        amounts = movement.rest + movement.reach * (2 * torch.rand(len(images)) - 1)
        after = seen(moved(images, name, amounts))
        if len(images) >= FEWEST_TO_FOLLOW:
            measures[f"{name}_pose_r2"] = following(after.embedding - still.embedding, amounts)
        if best is not None:
            was, now = still.scores.gather(1, best), after.scores.gather(1, best)
            measures[f"{name}_presence_change"] = float(
                (now - was).abs().mean() / was.mean().clamp_min(1e-12)
            )
    if best is not None:
        real, false = (
            each.scores.topk(best.shape[1]).values.mean(1)
            for each in (still, seen(rearranged(images)))
        )
        measures["rearranged_auc"] = separation(real, false)
    return measures
