"""Giving each item any number of classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Collection, Kind
from partwhole.evaluation.decisions import with_interval
from partwhole.figures import Figure
from partwhole.figures.items import embedding_map
from partwhole.tasks.base import Metrics, Prediction, Task
from partwhole.tasks.classify import Classify
from partwhole.tasks.passes import Pass

PRESENT = 0.5
"""The score from which a class counts as present, where items have varying numbers of them."""


@dataclass(frozen=True)
class Tag(Classify):
    """Its labels are marks [items, classes]."""

    objects: int | None = None
    """How many classes each item has, where all have several and the same number."""

    meaning_of_probabilities = "A score is the probability that a class is present."

    @classmethod
    def suits(cls, config: Any, data: Collection) -> bool:
        return not super().suits(config, data)

    @classmethod
    def planned(cls, config: Any, kind: Kind, data: Collection, positive: str | None) -> Task:
        counts = {len(item.labels) for item in data.items if item.split == "train"}
        is_fixed = kind.shows_objects and len(counts) == 1 and counts != {1}
        task = super().planned(config, kind, data, positive)
        return cls(kind, task.classes, objects=counts.pop() if is_fixed else None)

    @property
    def labels_each(self) -> int | None:
        return self.objects

    @property
    def positive_index(self) -> None:
        return None

    def targets(self, items: Collection, classes: Sequence[str]) -> Tensor:
        marks = np.zeros((len(items), len(classes)), np.int8)
        for row, own in zip(marks, items.class_indices(classes), strict=True):
            row[own] = 1
        return torch.from_numpy(marks)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def cross_entropy(self, logits: Tensor, labels: Tensor, smoothing: float = 0.1) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype)) * labels.shape[1]

    def calls(self, scores: Tensor) -> Tensor:
        return super().calls(scores) if self.objects else scores >= PRESENT

    def validate(self, held: Pass) -> Metrics:
        return {"accuracy": int(self.are_right(held).sum()) / len(held.source)}

    def by_class(self, weights: Tensor, truth: Tensor, calls: Tensor) -> Metrics:
        hits, named = (weights @ m.sum(1).double() for m in (truth & calls, truth + calls.long()))
        return with_interval("f1", 2 * hits / named) if truth.any() else {}

    def map(self, held: Pass) -> Figure:
        marks, groups = held.truth.unique(dim=0, return_inverse=True)
        names = [", ".join(compress(self.classes, row)) or "none" for row in marks.tolist()]
        return embedding_map(held.source, held.inferred.embedding, groups, names, "their classes")

    def answers(self, seen: Pass) -> list[dict[str, Any]]:
        return [
            {"labels": [*compress(self.classes, row)]} for row in self.calls(seen.scores).tolist()
        ]

    def called(self, prediction: Prediction) -> list[str]:
        return list(prediction["labels"])
