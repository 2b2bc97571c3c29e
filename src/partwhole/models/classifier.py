"""What every supervised model measures and shows."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import PurePath
from typing import Self

import torch
from torch import Tensor, nn

from partwhole.data import Source
from partwhole.evaluation.classification import class_mean, confusion
from partwhole.evaluation.decisions import best_threshold
from partwhole.models import verdicts
from partwhole.models.base import Metrics, Model
from partwhole.models.exhibits import Counts, Exhibit, Gallery
from partwhole.models.optimizers import MuonAdamW, muon_groups
from partwhole.models.recipes import is_timm

MISTAKES_SHOWN = 24
PROBABILITIES = "A score is a softmax probability. Scores sum to 1."
LENGTHS = (
    "A score is the length of a class's capsule: how present that class is, from 0 to 1. "
    "Scores need not sum to 1."
)


class Classifier(Model):
    supervised = True

    @cached_property
    def positive_index(self) -> int | None:
        if len(self.labels) != 2 or self.task.preprocessing.multi_label:
            return None
        return verdicts.positive_class(self.labels, self.task.positive)

    def check_items(self, train: Source) -> None:
        if self.task.positive:
            verdicts.positive_class(self.labels, self.task.positive)

    def validate(self, source: Source) -> Metrics:
        assert source.labels is not None
        scores = self.infer_all(source).scores
        truth, calls = verdicts.truth_and_calls(scores, source.labels)
        right = (truth == calls).all(1)
        measures = {"accuracy": int(right.sum()) / len(right)}
        if source.labels.ndim == 1:
            measures["balanced_accuracy"] = class_mean(right, source.labels)
        if (at := self.positive_index) is not None and truth.any(0).all():
            measures["threshold"] = best_threshold(scores[:, at], truth[:, at])
        return measures

    def evaluate(self, source: Source, train: Callable[[], Source | None]) -> Metrics:
        scores = self.infer_all(source).scores
        # A subclass may have measures of its own.
        own = self.validate(source) if type(self).validate is not Classifier.validate else {}
        own.pop("threshold", None)
        return verdicts.measures(scores, source, self.positive_index, self.decision_threshold) | own

    def exhibits(self, source: Source) -> Iterator[Exhibit]:
        assert source.labels is not None
        names, labels = self.labels, source.labels
        scores = self.infer_all(source).scores
        if labels.ndim == 1:
            yield Counts(
                "Confusion matrix",
                "Each row is a true class, and each column a predicted one.",
                confusion(scores.argmax(1), labels, len(names)),
                names,
                names,
            )
        yield from verdicts.exhibits(scores, source, names, self.positive_index)
        yield self._mistakes(scores, source)

    def _mistakes(self, scores: Tensor, source: Source) -> Gallery:
        assert source.labels is not None
        truth, calls = verdicts.truth_and_calls(scores, source.labels)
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
                PurePath(source.items[at].name).name,
            )
            for at in worst.tolist()
        ]
        return Gallery(
            "Worst mistakes",
            f"{len(wrong):,} of {len(source):,} are wrong. Those with the widest gap between the "
            f"predicted and the true class come first. {self.score_meaning}",
            self.as_images(source.batch(worst).inputs) if len(worst) else torch.empty(0, 1, 1, 1),
            notes,
        )


class FineTuner(Classifier):
    """A classifier whose config is a `StartConfig`. A pretrained encoder learns more slowly."""

    several_labels = True

    def _pretrained(self) -> nn.Module | None:
        encoder = self.shared_encoder()
        return (
            encoder.module if encoder and (self.config.init or is_timm(encoder.backbone)) else None
        )

    @property
    def _encoder_rate(self) -> float:
        rate: float | None = self.config.encoder_rate
        return (0.15 if is_timm(self.config.backbone) else 0.3) if rate is None else rate

    def default_steps(self, steps_per_epoch: int) -> int:
        if is_timm(self.config.backbone):
            return min(max(10 * steps_per_epoch, 70), 2000)
        return super().default_steps(steps_per_epoch)

    def train(self, mode: bool = True) -> Self:
        """A frozen encoder keeps its batch-norm statistics too."""
        super().train(mode)
        if (pretrained := self._pretrained()) is not None and self._encoder_rate == 0:
            pretrained.eval().requires_grad_(False)
        return self

    def optimizer(self, lr: float, batch_size: int) -> torch.optim.Optimizer:
        if (pretrained := self._pretrained()) is None:
            return super().optimizer(lr, batch_size)
        slow = set(pretrained.parameters())
        groups = [
            group | {"params": [p for p in group["params"] if (p in slow) == is_slow], "lr": rate}
            for group in muon_groups(self, (nn.Conv2d,))
            for is_slow, rate in ((False, lr), (True, lr * self._encoder_rate))
        ]
        if is_timm(self.config.backbone):  # Orthogonalising its weights would double a step.
            groups[-1]["muon"] = False
        return MuonAdamW(groups, lr, weight_decay=0.05)
