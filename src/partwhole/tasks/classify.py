"""Giving each item one class, and telling whether that can be relied on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Collection, Kind, Source
from partwhole.data.source import spaced
from partwhole.errors import SettingError, unknown
from partwhole.evaluation import decisions
from partwhole.evaluation.classification import (
    beats_guessing,
    class_mean,
    confusion,
    majority,
    varying,
)
from partwhole.figures import Counts, Figure
from partwhole.figures.items import embedding_map
from partwhole.nn.losses import class_mask
from partwhole.tasks.base import (
    ONLY_FOR_TWO,
    Evaluation,
    Metrics,
    Prediction,
    Supervised,
    Task,
    TrainingSplit,
)
from partwhole.tasks.baselines import baseline_logits, fit_baselines
from partwhole.tasks.class_figures import each_class, mistakes, threshold_curves
from partwhole.tasks.fitted import Fitted, named, sample_to_fit, within
from partwhole.tasks.passes import Pass
from partwhole.tasks.unfamiliar import fit_familiar, unfamiliar

EXAMPLES = 12
PROBABILITIES = "A score is a softmax probability. Scores sum to 1."
ALL_ALIKE = "Measures that compare classes are left out, because all these items have the same."
POSITIVE = {"yes", "y", "true", "1", "positive", "pos", "abnormal", "malignant", "defective"}
NEGATIVE = {"no", "n", "false", "0", "negative", "neg", "normal", "benign", "healthy", "control"}


def positive_class(classes: Sequence[str], given: str | None) -> int:
    """Which of two classes is looked for: the given one, the likelier word, or the second."""
    if given is not None:
        if given not in classes:
            raise unknown("positive class", given, classes)
        return classes.index(given)
    words = [name.casefold().replace("-", "_").replace(" ", "_").split("_")[0] for name in classes]
    first, second = ((word in POSITIVE) - (word in NEGATIVE | {"not", "non"}) for word in words)
    return int(second >= first)


def balanced_pool(labels: Tensor) -> Tensor:
    """Indices, repeated until each class is drawn at least a third as often as the largest.

    With marks [items, classes], an item counts as of its rarest class.
    """
    counts = labels.sum(0) if labels.ndim == 2 else labels.bincount()
    repeats = (counts.max() / (3 * counts.clamp_min(1))).ceil().long()
    each = (labels * repeats).amax(1).clamp_min(1) if labels.ndim == 2 else repeats[labels]
    return torch.arange(len(labels)).repeat_interleave(each)


@dataclass(frozen=True)
class Classify(Supervised):
    meaning_of_probabilities: ClassVar[str] = PROBABILITIES

    @classmethod
    def suits(cls, config: Any, data: Collection) -> bool:
        return all(item.several is None for item in data.items)

    @classmethod
    def planned(cls, config: Any, kind: Kind, data: Collection, positive: str | None) -> Task:
        task = cls(kind, data.learnable_classes(), positive=positive)
        if positive and task.positive_index is None:
            raise SettingError(ONLY_FOR_TWO)
        return task

    @property
    def positive_index(self) -> int | None:
        return positive_class(self.classes, self.positive) if len(self.classes) == 2 else None

    # What an ordinary network's last layer needs.

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def cross_entropy(self, logits: Tensor, labels: Tensor, smoothing: float = 0.1) -> Tensor:
        return F.cross_entropy(logits, labels, label_smoothing=smoothing)

    # From scores to classes.

    def calls(self, scores: Tensor) -> Tensor:
        """Marks [items, classes] of what the scores say is there."""
        best = scores.argsort(dim=1, descending=True, stable=True)[:, : self.labels_each]
        return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, best, True)

    def leads(self, scores: Tensor) -> Tensor:
        """For each class, a score that is above one half exactly where `calls` marks the class.

        Where the best k classes are called, it is (1 + own score - the k-th best other) / 2.
        For a softmax over two classes that is the probability itself.
        """
        scores, called = scores.double(), self.labels_each
        if called is None or called >= scores.shape[1]:
            return scores
        last_in, first_out = scores.topk(called + 1).values[:, -2:].split(1, 1)
        return torch.add(scores - first_out.where(scores >= last_in, last_in), 1) / 2

    def marks(self, held: Pass) -> tuple[Tensor, Tensor]:
        """Of what is there, and of what the scores say."""
        truth = class_mask(held.truth, (len(held.source), len(self.classes))).bool()
        return truth, self.calls(held.scores)

    def are_right(self, held: Pass) -> Tensor:
        return torch.eq(*self.marks(held)).all(1)

    # Training.

    def balanced(self, train: Source) -> Tensor:
        assert train.labels is not None
        return balanced_pool(train.labels)

    def validate(self, held: Pass) -> Metrics:
        right = self.are_right(held)
        measures = {"accuracy": int(right.sum()) / len(right)}
        measures["balanced_accuracy"] = class_mean(right, held.truth)
        if (at := self.positive_index) is not None and len(held.truth.unique()) == 2:
            measures["threshold"] = decisions.best_threshold(
                self.leads(held.scores)[:, at], held.truth == at
            )
        return measures

    def merit(self, measures: Metrics, *, is_balanced: bool) -> float:
        """Where rare classes are repeated in training, each class counts the same here too."""
        return measures.get(
            "balanced_accuracy" if is_balanced else "accuracy", measures["accuracy"]
        )

    def doubt(self, merit: float, validation: Source, *, is_balanced: bool) -> str | None:
        if (
            (labels := validation.labels) is None
            or labels.ndim != 1
            or beats_guessing(merit, labels, balanced=is_balanced)
        ):
            return None
        return (
            f"Validation accuracy ({merit:.1%} of {len(labels)}) is not clearly above chance. "
            "Check the labels, add data, or train for longer."
        )

    def conclude(self, model: Any, train: Source, validation: Source) -> Fitted:
        seen = sample_to_fit(model, train, len(self.classes))
        familiar = named("familiar", fit_familiar(seen, Pass(model, validation)))
        return familiar | named("baselines", fit_baselines(seen, train, len(self.classes)))

    # Scoring.

    def baselines_right(self, held: Pass) -> dict[str, Tensor]:
        """For each baseline that the run holds, which items it gets right."""
        truth, each = self.marks(held)[0], baseline_logits(held, within("baselines", self.fitted))
        return {name: (self.calls(self.probabilities(own)) == truth).all(1) for name, own in each}

    def _ranked(self, truth: Tensor) -> list[int]:
        """The classes that get a curve and an area: of two, only the positive one."""
        return [at for at in varying(truth) if self.positive_index in (None, at)]

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        """The measures that these items define. `untested` and `note` tell of the others."""
        weights = decisions.bootstrap_weights([item.group for item in held.source.items])
        (truth, calls), lead, at = self.marks(held), self.leads(held.scores), self.positive_index
        results: Evaluation = decisions.share("accuracy", weights, (truth == calls).all(1))
        results |= self.by_class(weights, truth, calls)
        if ranked := self._ranked(truth):
            results |= decisions.mean_areas(weights, lead[:, ranked], truth[:, ranked])
        else:
            results["note"] = ALL_ALIKE
        if at is not None:
            results |= decisions.rates("", weights, truth[:, at], calls[:, at])
            if self.threshold is not None:
                results["threshold"] = self.threshold
                results |= decisions.rates(
                    "threshold_", weights, truth[:, at], lead[:, at] >= self.threshold
                )
        if untested := list(compress(self.classes, (~truth.any(0)).tolist())):
            results["untested"] = untested
        results["baselines"] = {"majority": majority(held.truth)} | {
            name: int(right.sum()) / len(right)
            for name, right in self.baselines_right(held).items()
        }
        return results if at is None else results | {"positive": self.classes[at]}

    def by_class(self, weights: Tensor, truth: Tensor, calls: Tensor) -> Metrics:
        """The measure in which a common class cannot hide a rare one."""
        right, labels = (truth == calls).all(1), truth.byte().argmax(1)
        return decisions.balanced_accuracy(weights, right, labels) if varying(truth) else {}

    def figures(self, held: Pass) -> Iterator[Figure]:
        source, (truth, calls), names = held.source, self.marks(held), self.classes
        if held.truth.ndim == 1:
            counts = confusion(held.scores.argmax(1), held.truth, len(names))
            caption = "Each row is a true class, and each column a predicted one."
            yield Counts("Confusion matrix", caption, counts, names, names)
        yield each_class(source, names, truth, calls)
        yield from threshold_curves(names, self._ranked(truth), self.leads(held.scores), truth)
        yield mistakes(held, names, truth, calls)
        # The first item of each class, then others from all through the source.
        firsts = truth.byte().argmax(0)[truth.any(0)].tolist()
        examples = [*dict.fromkeys(firsts + spaced(len(source), EXAMPLES).tolist())][:EXAMPLES]
        yield from held.model.insides(source, torch.tensor(examples))
        yield self.map(held)

    def map(self, held: Pass) -> Figure:
        return embedding_map(
            held.source, held.inferred.embedding, held.truth, self.classes, "class"
        )

    # Using a run.

    def predictions(self, seen: Pass) -> list[Prediction]:
        flags = unfamiliar(seen, within("familiar", self.fitted))
        rows = zip(super().predictions(seen), flags, strict=True)
        return [row | {"unfamiliar": flag} for row, flag in rows]

    def called(self, prediction: Prediction) -> list[str]:
        return [prediction["label"]]

    def told(self, prediction: Prediction) -> str:
        labels = self.called(prediction)
        told = [f"{name}  {prediction['scores'][name]:.3f}" for name in labels]
        return "  ".join(told + ["unfamiliar"] * bool(prediction["unfamiliar"]))
