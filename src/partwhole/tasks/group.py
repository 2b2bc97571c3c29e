"""Grouping the points of a small set into objects, without labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import torch
from torch import Tensor

from partwhole.data import Collection
from partwhole.evaluation.clustering import point_accuracy
from partwhole.figures import Figure, PointSets
from partwhole.tasks.base import Evaluation, Metrics, Prediction, Task, TrainingSplit, pairs
from partwhole.tasks.passes import Pass


@dataclass(frozen=True)
class Group(Task):
    """Its labels, where there are any, are [sets, points]."""

    objects: int = field(default=0, compare=False)

    @property
    def labels(self) -> Sequence[str]:
        return [f"object-{index}" for index in range(self.objects)]

    def targets(self, items: Collection, classes: Sequence[str]) -> Tensor | None:
        """Each point's shape, numbered within its set, and -1 for an absent point."""
        given = [item.point_labels for item in items.items if item.point_labels is not None]
        if len(given) < len(items):
            return None
        present = self.kind.load(items)[..., 2].numpy() > 0
        labels = np.full(present.shape, -1)
        for row, here, own in zip(labels, present, given, strict=True):
            row[here] = np.unique(own[here[: len(own)]], return_inverse=True)[1]
        return torch.from_numpy(labels)

    def validate(self, held: Pass) -> Metrics:
        return _loss(held.sample(500))

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        if held.source.labels is None:
            return _loss(held)
        found, as_one = (
            point_accuracy(each, held.truth) for each in (held.owners, 0 * held.owners)
        )
        return {"point_accuracy": found, **_loss(held), "baselines": {"majority": as_one}}

    def figures(self, held: Pass) -> Iterator[Figure]:
        rows = zip(next(held.source.batches(64)).inputs.cpu(), held.owners, strict=False)
        shown = [(points[by >= 0, :2], by[by >= 0]) for points, by in rows if (by >= 0).any()]
        caption = "Each point has the colour of the capsule whose vote explains it best."
        yield PointSets("Constellations", caption, shown[:24])

    def predictions(self, seen: Pass) -> list[Prediction]:
        """With the label of each present point, by its row."""
        names = self.labels
        return [
            row | {"points": {at: names[by] for at, by in enumerate(owners) if by >= 0}}
            for row, owners in zip(super().predictions(seen), seen.owners.tolist(), strict=True)
        ]

    def told(self, prediction: Prediction) -> str:
        return pairs(prediction["points"])


def _loss(held: Pass) -> Metrics:
    return {"points_loss": float(cast(Tensor, held.inferred.losses).mean())}
