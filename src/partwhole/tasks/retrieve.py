"""Classifying 3-D shapes, and finding others like one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from partwhole.data import Collection, Kind
from partwhole.data.source import spaced
from partwhole.errors import DataError
from partwhole.evaluation.retrieval import mean_average_precision
from partwhole.figures import Figure
from partwhole.figures.items import neighbour_rows, turnable
from partwhole.tasks.base import Evaluation, Task, TrainingSplit
from partwhole.tasks.classify import Classify
from partwhole.tasks.passes import Inference, Pass
from partwhole.tasks.robustness import charts

ITEMS_FOR_RETRIEVAL = 10_000


@dataclass(frozen=True)
class Retrieve(Classify):
    @classmethod
    def suits(cls, config: Any, data: Collection) -> bool:
        return config.task == "classify" and super().suits(config, data)

    @classmethod
    def planned(cls, config: Any, kind: Kind, data: Collection, positive: str | None) -> Task:
        if data.items[0].label is None and data.items[0].point_labels is not None:
            raise DataError(f"{data.name} labels points, not shapes. Pass --model.task segment.")
        return super().planned(config, kind, data, positive)

    def descriptors(self, model: Any, inferred: Inference) -> Tensor:
        """The class scores, as published."""
        return inferred.scores

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        metrics = super().evaluate(held, train)
        if "balanced_accuracy" not in metrics:
            return metrics
        metrics["mean_class_accuracy"] = metrics["balanced_accuracy"]
        some = spaced(len(held.source), ITEMS_FOR_RETRIEVAL)
        ranked = held.scores[some], held.truth[some], held.source.groups[some]
        if (score := mean_average_precision(*ranked)) is None:
            return metrics | {"note": "There is no map, because no class has two distinct shapes."}
        metrics["map"] = score
        return metrics | {"map_with_query": mean_average_precision(*ranked, with_query=True)}

    def figures(self, held: Pass) -> Iterator[Figure]:
        yield from super().figures(held)
        some = held.sample(3000)
        yield neighbour_rows(some.source, some.scores)
        few = held.subset(spaced(len(held.source), 10))
        best = few.scores.argmax(1)
        yield turnable(few.source, best[:, None], [f": {self.classes[at]}" for at in best.tolist()])
        yield from charts(held)
