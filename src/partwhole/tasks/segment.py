"""Labelling each point of a 3-D shape with its part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from partwhole.data import Collection, Kind
from partwhole.data.collection import natural_order
from partwhole.data.drawing import draw_clouds
from partwhole.data.kinds.base import Disturbance
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.source import spaced
from partwhole.errors import DataError, SettingError
from partwhole.evaluation.classification import class_mean
from partwhole.evaluation.segmentation import labels_by_position, shape_ious
from partwhole.figures import Figure, Sheet
from partwhole.figures.items import turnable
from partwhole.settings import DataSettings
from partwhole.tasks.base import (
    ONLY_FOR_TWO,
    Evaluation,
    Metrics,
    Prediction,
    Task,
    TrainingSplit,
)
from partwhole.tasks.categories import find_parts
from partwhole.tasks.orientation import Oriented
from partwhole.tasks.passes import Pass
from partwhole.tasks.ply import Segmentation, labelled_ply
from partwhole.tasks.robustness import charts


@dataclass(frozen=True)
class Segment(Oriented):
    """Its labels are [shapes, points]. The model's `infer` also takes the true categories."""

    categories: Sequence[int] = ()
    """For each of the classes."""
    parts: Sequence[str] = ()
    """Where categories reuse a part's name, the classes are CATEGORY/NAME, and these the names."""

    @classmethod
    def suits(cls, config: Any, data: Collection) -> bool:
        return bool(config.task == "segment")

    @classmethod
    def usable(
        cls, data: Collection, settings: DataSettings, classes: Sequence[str] | None = None
    ) -> Collection:
        return data

    @classmethod
    def planned(cls, config: Any, kind: Kind, data: Collection, positive: str | None) -> Task:
        if positive:
            raise SettingError(ONLY_FOR_TWO)
        classes, categories, parts = find_parts(cast(ShapeKind, kind), data, config.categories)
        return cls(kind, classes, categories=categories, parts=parts)

    @property
    def labels(self) -> Sequence[str]:
        return sorted({*self.parts}, key=natural_order) or self.classes

    @property
    def labels_each(self) -> None:
        return None

    @property
    def names(self) -> Tensor:
        """Each class's place among the labels."""
        places = {name: at for at, name in enumerate(self.labels)}
        return torch.tensor([places[name] for name in self.parts or self.classes])

    @property
    def disturbances(self) -> Mapping[str, Disturbance]:
        return {name: each for name, each in self.kind.disturbances.items() if each.keeps_points}

    def targets(self, items: Collection, classes: Sequence[str]) -> Tensor:
        places = {name: index for index, name in enumerate(classes)}
        if self.parts and not items.is_labelled:
            raise DataError(
                f"{items.name} does not name its shapes' categories, whose parts this model "
                "tells apart. Give each category a folder, as in training."
            )
        starts = [f"{item.label}/" * bool(self.parts) for item in items.items]
        named = zip(starts, list(self.shapes.point_labels(items)), strict=True)
        try:
            return torch.tensor(
                np.array([[places[start + n] for n in own] for start, own in named])
            )
        except KeyError as error:
            raise DataError(
                f"{items.name} has the part {error}, which is not in the model's training data."
            ) from error

    def _ious(self, owners: Tensor, held: Pass) -> Tensor:
        return shape_ious(owners.cpu(), held.truth, torch.tensor(self.categories), self.names)

    def validate(self, held: Pass) -> Metrics:
        return {"iou": float(self._ious(held.owners, held).mean())}

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        source, labels = held.source, held.truth
        ious, wholes, known = self._ious(held.owners, held), self.wholes(labels), train()
        told = [
            held.model.infer(b.inputs, wholes[b.indices].to(source.device)).owners
            for b in source.batches()
        ]
        commonest, guessed = torch.zeros_like(labels), torch.zeros_like(labels)
        for category in wholes.unique():
            asked = (wholes == category).nonzero()[:, 0]
            commonest[asked] = labels[asked].flatten().bincount().argmax()
            if known is None or known.labels is None:
                continue
            if len(own := (self.wholes(known.labels) == category).nonzero()[:500, 0]):
                gallery, queries = (
                    s.inputs(at)[..., :3].cpu() for s, at in ((known, own), (source, asked))
                )
                guessed[asked] = labels_by_position(gallery, known.labels[own], queries)
        metrics: Evaluation = {"iou": float(ious.mean()), "category_iou": class_mean(ious, wholes)}
        metrics["known_category_iou"] = float(self._ious(torch.cat(told), held).mean())
        if known is not None:
            metrics["position_iou"] = float(self._ious(self.names[guessed], held).mean())
        majority = float(self._ious(self.names[commonest], held).mean())
        return metrics | self.when_turned(held) | {"baselines": {"majority": majority}}

    def wholes(self, labels: Tensor) -> Tensor:
        return torch.tensor(self.categories, device=labels.device)[labels[:, 0]]

    def unchanged(self, still: Pass, turned: Pass) -> float:
        return float((turned.owners == still.owners).float().mean())

    def figures(self, held: Pass) -> Iterator[Figure]:
        some, rows = held.subset(spaced(len(held.source), 20)), []
        for batch in some.source.batches(10):
            for name, labels in ("true", self.names[some.truth]), ("predicted", some.owners):
                rows.append((name, draw_clouds(batch.inputs, labels[batch.indices])))
        yield Sheet("Segmentations", "Each part has a colour.", rows, side=88)
        yield from self.straightening(held)
        few = held.subset(spaced(len(held.source), 10))
        yield turnable(few.source, few.owners, [""] * len(few.source))
        yield from super().figures(held)
        yield from charts(held)

    def segmentations(self, seen: Pass) -> Iterator[Segmentation]:
        for item, owners in zip(seen.source.items, seen.owners.numpy(), strict=True):
            yield Segmentation(item.id, *self.shapes.spread(item, owners))

    def predictions(self, seen: Pass) -> list[Prediction]:
        names = self.labels
        rows = zip(super().predictions(seen), self.segmentations(seen), strict=True)
        return [
            row | {"points": dict(enumerate(names[at] for at in s.labels.tolist()))}
            for row, s in rows
        ]

    def told(self, prediction: Prediction) -> str:
        return "  ".join(
            f"{part} {share:.2f}" for part, share in prediction["scores"].items() if share
        )

    def plies(self, seen: Pass) -> Iterator[bytes]:
        for shape, rotation in zip(self.segmentations(seen), self.rotations(seen), strict=True):
            yield labelled_ply(shape, self.labels, rotation)
