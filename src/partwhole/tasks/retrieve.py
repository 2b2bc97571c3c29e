"""Classifying 3-D shapes, and finding others like one."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Collection, Kind
from partwhole.data.readers.shapes import read_shape
from partwhole.data.source import spaced
from partwhole.errors import DataError
from partwhole.evaluation.retrieval import mean_average_precision
from partwhole.figures import Figure
from partwhole.figures.items import neighbour_rows, turnable
from partwhole.files import require_new
from partwhole.tasks.base import Evaluation, Task, TrainingSplit
from partwhole.tasks.classify import Classify
from partwhole.tasks.orientation import Oriented
from partwhole.tasks.passes import Inference, Pass
from partwhole.tasks.ply import turned_ply
from partwhole.tasks.robustness import charts

ITEMS_FOR_RETRIEVAL = 10_000


@dataclass(frozen=True)
class Retrieve(Oriented, Classify):
    @classmethod
    def suits(cls, config: Any, data: Collection) -> bool:
        return config.task == "classify" and super().suits(config, data)

    @classmethod
    def planned(cls, config: Any, kind: Kind, data: Collection, positive: str | None) -> Task:
        if data.items[0].label is None and data.items[0].point_labels is not None:
            raise DataError(f"{data.name} labels points, not shapes. Pass --model.task segment.")
        return super().planned(config, kind, data, positive)

    def descriptors(self, model: Any, inferred: Inference) -> Tensor:
        """By distance, two doubtful shapes would be near whatever their doubts. By angle, not."""
        if model.config.retrieval == "scores":
            return inferred.scores
        return F.normalize(model.chances(inferred.scores), dim=1)

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        metrics, turned = self._ranking(super().evaluate(held, train), held), self.when_turned(held)
        notes = " ".join(each["note"] for each in (metrics, turned) if "note" in each)
        return metrics | turned | {"note": notes}

    def _ranking(self, metrics: Evaluation, held: Pass) -> Evaluation:
        if "balanced_accuracy" not in metrics:
            return metrics
        metrics["mean_class_accuracy"] = metrics["balanced_accuracy"]
        some = spaced(len(held.source), ITEMS_FOR_RETRIEVAL)
        descriptors = self.descriptors(held.model, held.inferred)
        ranked = descriptors[some], held.truth[some], held.source.groups[some]
        if (score := mean_average_precision(*ranked)) is None:
            return metrics | {"note": "There is no map, because no class has two distinct shapes."}
        metrics["map"] = score
        return metrics | {"map_with_query": mean_average_precision(*ranked, with_query=True)}

    def figures(self, held: Pass) -> Iterator[Figure]:
        yield from self.straightening(held)
        yield from super().figures(held)
        some = held.sample(3000)
        yield neighbour_rows(some.source, self.descriptors(held.model, some.inferred))
        few = held.subset(spaced(len(held.source), 10))
        best = few.scores.argmax(1)
        yield turnable(few.source, best[:, None], [f": {self.classes[at]}" for at in best.tolist()])
        yield from charts(held)

    def require_writable(self, out: Path) -> None:
        if not self.gives_rotation:
            require_new(out, ".csv")
        super().require_writable(out)

    def plies(self, seen: Pass) -> Iterator[bytes]:
        for item, rotation in zip(seen.source.items, self.rotations(seen), strict=True):
            assert rotation is not None
            yield turned_ply(read_shape(item.content), rotation)
