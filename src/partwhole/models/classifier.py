"""What every supervised model measures and shows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Source
from partwhole.evaluation.classification import class_mean, confusion
from partwhole.evaluation.decisions import best_threshold
from partwhole.figures import Counts, Figure, Gallery
from partwhole.figures.trees import item_name
from partwhole.models.base import Evaluation, Metrics, Model, Task
from partwhole.models.shared.similar import embedding_map, spaced
from partwhole.nn.losses import class_mask
from partwhole.tasks import classify

MISTAKES_SHOWN, EXAMPLES = 24, 12
PROBABILITIES = "A score is a softmax probability. Scores sum to 1."
LENGTHS = (
    "A score is the length of a class's capsule: how present that class is, from 0 to 1. "
    "Scores need not sum to 1."
)


class LinearHead(nn.Linear):
    """The last layer of an ordinary network: a softmax, or for several labels, a sigmoid each."""

    def __init__(self, width: int, task: Task) -> None:
        super().__init__(width, len(task.classes))
        self.has_several = task.preprocessing.multi_label
        self.meaning = (
            "A score is the probability that a class is present."
            if self.has_several
            else PROBABILITIES
        )

    def scores(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self(embedding)
        return logits.sigmoid() if self.has_several else logits.softmax(1)

    def loss(self, embedding: Tensor, labels: Tensor, smoothing: float = 0.1) -> Tensor:
        logits = self(embedding)
        if self.has_several:
            return (
                F.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype))
                * labels.shape[1]
            )
        return F.cross_entropy(logits, labels, label_smoothing=smoothing)


class Classifier(Model):
    supervised = True

    @cached_property
    def positive_index(self) -> int | None:
        if len(self.labels) != 2 or self.task.preprocessing.multi_label:
            return None
        return classify.positive_class(self.labels, self.task.positive)

    def check_items(self, train: Source) -> None:
        if self.task.positive:
            classify.positive_class(self.labels, self.task.positive)

    def validate(self, source: Source) -> Metrics:
        assert source.labels is not None
        scores = self.infer_all(source).scores
        truth, calls = classify.truth_and_calls(scores, source)
        right = (truth == calls).all(1)
        measures = {"accuracy": int(right.sum()) / len(right)}
        if source.labels.ndim == 1:
            measures["balanced_accuracy"] = class_mean(right, source.labels)
        if (at := self.positive_index) is not None and truth.any(0).all():
            lead = classify.leads(scores, source.preprocessing)[:, at]
            measures["threshold"] = best_threshold(lead, truth[:, at])
        return measures

    def evaluate(self, source: Source, train: Callable[[], Source | None]) -> Evaluation:
        scores = self.infer_all(source).scores
        # A subclass from another package may have measures of its own.
        own = self.validate(source) if type(self).validate is not Classifier.validate else {}
        own.pop("threshold", None)
        return classify.measures(scores, source, self.positive_index, self.decision_threshold) | own

    def figures(self, source: Source) -> Iterator[Figure]:
        assert source.labels is not None
        names, labels = self.labels, source.labels
        inferred = self.infer_all(source)
        scores = inferred.scores
        if labels.ndim == 1:
            yield Counts(
                "Confusion matrix",
                "Each row is a true class, and each column a predicted one.",
                confusion(scores.argmax(1), labels, len(names)),
                names,
                names,
            )
        yield from classify.figures(scores, source, names, self.positive_index)
        yield self._mistakes(scores, source)
        yield from self.insides(source, self._examples(source))
        yield self._map(inferred.embedding, source)

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        """What this network in particular makes of a few items."""
        return iter(())

    def show(
        self,
        title: str,
        caption: str,
        source: Source,
        indices: Tensor,
        notes: Sequence[Sequence[str]],
    ) -> Figure:
        """Some items, each with its notes."""
        images = (
            self.as_images(source.batch(indices).inputs)
            if len(indices)
            else torch.empty(0, 1, 1, 1)
        )
        return Gallery(title, caption, images, notes)

    def _examples(self, source: Source) -> Tensor:
        """The first item of each class, then others from all through the source."""
        assert source.labels is not None
        marks = class_mask(source.labels, (len(source), len(self.labels)))
        firsts = marks.argmax(0)[marks.any(0).bool()].tolist()
        return torch.tensor(
            list(dict.fromkeys(firsts + spaced(len(source), EXAMPLES).tolist()))[:EXAMPLES]
        )

    def _map(self, embedding: Tensor, source: Source) -> Figure:
        assert source.labels is not None
        if source.labels.ndim == 1:
            return embedding_map(self, source, embedding, source.labels, self.labels, "class")
        marks, groups = source.labels.unique(dim=0, return_inverse=True)
        names = [", ".join(compress(self.labels, row)) or "none" for row in marks.tolist()]
        return embedding_map(self, source, embedding, groups, names, "their classes")

    def _mistakes(self, scores: Tensor, source: Source) -> Figure:
        assert source.labels is not None
        truth, calls = classify.truth_and_calls(scores, source)
        wrong = (truth != calls).any(1).nonzero()[:, 0]
        gaps = (scores * (truth & ~calls)).sum(1) - (scores * (calls & ~truth)).sum(1)
        worst = wrong[gaps[wrong].argsort()[:MISTAKES_SHOWN]]

        def listing(at: int, marks: Tensor) -> str:
            marked = marks[at].nonzero()[:, 0].tolist()
            return ", ".join(f"{self.labels[c]} ({scores[at, c]:.2f})" for c in marked) or "nothing"

        notes = [
            (
                f"said {listing(at, calls)}",
                f"is {listing(at, truth)}",
                item_name(source, at),
            )
            for at in worst.tolist()
        ]
        return self.show(
            "Worst mistakes",
            f"{len(wrong):,} of {len(source):,} are wrong. Those with the widest gap between the "
            f"predicted and the true class come first. {self.score_meaning}",
            source,
            worst,
            notes,
        )
