"""What is asked of a task, such as classifying or clustering."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Array, Collection, Kind, Source, Split
from partwhole.data.checks import Checked
from partwhole.data.kinds.base import Disturbance, GridKind
from partwhole.data.source import spaced
from partwhole.data.usable import labelled_part
from partwhole.errors import DataError, SettingError, listed, log
from partwhole.figures import Figure
from partwhole.files import require_new, write_csv
from partwhole.ops import Backend
from partwhole.settings import DataSettings
from partwhole.tasks.fitted import Fitted
from partwhole.tasks.passes import Inference, Pass

Metrics = dict[str, float]
Evaluation = dict[str, Any]
"""Metrics, the main one first, with their `baselines`, and a `note` on any that are undefined."""
Prediction = dict[str, Any]
"""An input's `id`, which is its path as given or its row number, and what the task says of it."""
TrainingSplit = Callable[[], Source | None]
"""It loads the training items, if they are at hand."""

ONLY_FOR_TWO = "--data.positive is for two classes, of which each item has one."


@dataclass(frozen=True)
class Task(ABC):
    """What a model is built for. A run stores the fields that a subclass adds.

    This one learns without labels, and keeps its last weights.
    """

    kind: Kind
    classes: Sequence[str] = ()
    """Empty for a task that learns without labels."""
    backend: Backend = "auto"
    positive: str | None = None
    """Of two classes, the one that the user named as the one to find."""
    threshold: float | None = None
    """What validation gave as its "threshold" for the weights that were kept."""
    fitted: Fitted = field(default_factory=dict, compare=False, repr=False, kw_only=True)
    """What `conclude` gave for those weights."""

    needs_labels: ClassVar[bool] = False
    """If not, no label reaches training."""
    is_scored_by_probes: ClassVar[bool] = False
    is_validated: ClassVar[bool] = True
    """If not, a model is of no use until it is settled, which is done once, at the end."""

    # Settling it from the data.

    @classmethod
    def suits(cls, config: Any, data: Collection) -> bool:
        """Of a model's tasks, the first that suits is taken, or else the first of all."""
        return True

    @classmethod
    def usable(
        cls, data: Collection, settings: DataSettings, classes: Sequence[str] | None = None
    ) -> Collection:
        """Without the items that it can neither learn nor score. `classes` are a trained run's."""
        return labelled_part(data, settings, classes) if cls.needs_labels else data

    @classmethod
    def split(cls, checked: Checked, seed: int, before: Array, *, with_test: bool) -> Split:
        """`before` is each item's exposure. If nothing is held out, the task needs a `stand_in`."""
        return checked.split(seed, stratify=cls.needs_labels, with_test=with_test, before=before)

    @classmethod
    def planned(cls, config: Any, kind: Kind, data: Collection, positive: str | None) -> "Task":
        if positive:
            raise SettingError(ONLY_FOR_TWO)
        return cls(kind)

    def shown(self, train: Collection) -> "Task":
        """As a model's `adapt` gets it, for a task whose models are sized by the items."""
        return self

    @classmethod
    def name(cls) -> str:
        """What a run's record calls it."""
        return cls.__name__.lower()

    def stored(self) -> dict[str, Any]:
        """Its name, and the fields that it adds, but for those that a model fills in."""
        own = [f.name for f in fields(self)[len(fields(Task)) :] if f.compare]
        return {"name": self.name()} | {name: getattr(self, name) for name in own}

    @property
    def grid(self) -> GridKind:
        assert isinstance(self.kind, GridKind)
        return self.kind

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Channels, height and width. A signal counts as an image of one row."""
        return self.grid.image_shape

    @property
    def labels(self) -> Sequence[str]:
        """A name for each score."""
        return self.classes

    @property
    def labels_each(self) -> int | None:
        """How many labels an item has, or None if that varies."""
        return 1

    def load(
        self, items: Collection, classes: Sequence[str] | None, device: torch.device
    ) -> Source:
        """With None for `classes`, the labels are left behind."""
        labels = None if classes is None else self.targets(items, classes)
        return Source.load(items, self.kind, device, classes, labels)

    def targets(self, items: Collection, classes: Sequence[str]) -> Tensor | None:
        """Each item's index in `classes`, if there are any."""
        if not classes:
            return None
        places = items.class_indices(classes)
        if odd := [item.name for item in items.items if item.several is not None]:
            several = listed(odd, 3)
            raise DataError(
                f"{items.name} has items with several labels, and this model takes one:\n{several}"
            )
        return torch.from_numpy(np.array([own[0] for own in places], np.int64))

    # Training.

    def watched(self, validation: Collection) -> Sequence[str] | None:
        """The classes that validation is labelled with."""
        return self.classes or None

    def balanced(self, train: Source) -> Tensor:
        """The indices to draw from, if rare classes are to be repeated."""
        return torch.arange(len(train))

    def see(self, model: Any, source: Source) -> Pass:
        """The pass that inputs take."""
        return Pass(model, source)

    def examine(self, model: Any, source: Source) -> Pass:
        """The pass that held-out items take, to be measured."""
        return self.see(model, source)

    def stand_in(self, model: Any, train: Source) -> Pass:
        """Made-up items to measure on, where none were held out."""
        raise NotImplementedError

    @abstractmethod
    def validate(self, held: Pass) -> Metrics:
        """Quick measures, taken during training. The main one comes first."""

    def merit(self, measures: Metrics, *, is_balanced: bool) -> float | None:
        """The weights with the highest are kept. With None, the last ones are."""
        return None

    def doubt(self, merit: float, validation: Source, *, is_balanced: bool) -> str | None:
        """A warning, if the best merit shows that little was learned."""
        return None

    def settle(self, model: Any, train: Source) -> None:  # noqa: B027
        """Fit what gradients do not, just before the weights are saved for use."""

    def conclude(self, model: Any, train: Source, validation: Source) -> Fitted:
        """Fit what goes with the weights that are kept, such as baselines, once training ends."""
        return {}

    # Scoring.

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        return self.validate(held)

    def figures(self, held: Pass) -> Iterator[Figure]:
        """What the report shows of held-out items."""
        yield from held.model.insides(held.source, spaced(len(held.source), 10))

    @property
    def disturbances(self) -> Mapping[str, Disturbance]:
        return self.kind.disturbances if self.labels else {}

    def steadiness(self, still: Pass, disturbed: Pass) -> tuple[str, float]:
        """The name and value of what a curve shows."""
        return "unchanged", float(
            (disturbed.scores.argmax(1) == still.scores.argmax(1)).float().mean()
        )

    # Using a run.

    def descriptors(self, model: Any, inferred: Inference) -> Tensor:
        """What search compares, by Euclidean distance."""
        return F.normalize(inferred.embedding.float(), dim=1)

    def predictions(self, seen: Pass) -> list[Prediction]:
        names = self.labels
        rows = zip(seen.source.ids, self.answers(seen), seen.scores.tolist(), strict=True)
        return [
            {"id": given, **answer, "scores": dict(zip(names, scores, strict=True))}
            for given, answer, scores in rows
        ]

    def answers(self, seen: Pass) -> list[dict[str, Any]]:
        """The fields of each prediction that come before its scores."""
        names = self.labels
        return [{"label": names[best]} for best in seen.scores.argmax(1).tolist()]

    def told(self, prediction: Prediction) -> str:
        """In a line, for the terminal."""
        return f"{prediction['label']}  {prediction['scores'][prediction['label']]:.3f}"

    def require_writable(self, out: Path) -> None:
        """Refuse a place for the predictions, before any input is read."""
        require_new(out, ".csv")

    def write(self, seen: Pass, out: Path) -> None:
        write_table(self.predictions(seen), out)
        log.info("Wrote %s predictions to %s", f"{len(seen.source):,}", out)

    def outputs(self, model: Any) -> Callable[[Tensor], dict[str, Tensor]]:
        """What an exported file gives for a batch of inputs, by name."""
        names = ["scores"] * bool(self.labels) + ["embedding", "owners", "rotation"]

        def outputs(inputs: Tensor) -> dict[str, Tensor]:
            inferred = model.infer(inputs)._asdict()
            return {name: inferred[name] for name in names if inferred[name] is not None}

        return outputs


@dataclass(frozen=True)
class Supervised(Task):
    """It learns the data's classes, and keeps the weights that are best on validation."""

    needs_labels = True

    @classmethod
    def planned(cls, config: Any, kind: Kind, data: Collection, positive: str | None) -> Task:
        return replace(
            super().planned(config, kind, data, positive), classes=data.learnable_classes()
        )

    def merit(self, measures: Metrics, *, is_balanced: bool) -> float:
        return next(iter(measures.values()))

    def steadiness(self, still: Pass, disturbed: Pass) -> tuple[str, float]:
        return next(iter(self.validate(disturbed).items()))


def write_table(predictions: Sequence[Prediction], out: Path) -> None:
    rows = [dict(_cells(prediction)) for prediction in predictions]
    write_csv(out, [[*rows[0]], *(row.values() for row in rows)])


def pairs(values: Mapping[Any, Any]) -> str:
    return " ".join(f"{key}:{value}" for key, value in values.items())


def _cells(prediction: Prediction) -> Iterator[tuple[str, Any]]:
    for name, value in prediction.items():
        if name == "scores":
            yield from ((f"score_{label}", score) for label, score in value.items())
        elif name == "rotation":
            yield from (
                (f"rotation_{i + 1}{j + 1}", value[i][j]) for i in range(3) for j in range(3)
            )
        elif isinstance(value, list):
            yield name, "; ".join(map(str, value))
        else:
            yield name, pairs(value) if isinstance(value, dict) else value
