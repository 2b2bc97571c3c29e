"""What every supervised image model measures and shows."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Self

import torch
from torch import nn

from partwhole.data import Source
from partwhole.evaluation.classification import accuracy, confusion
from partwhole.models.base import Metrics, Model
from partwhole.models.exhibits import Counts, Exhibit, Gallery
from partwhole.models.optimizers import MuonAdamW, muon_groups

MISTAKES_SHOWN = 24
PROBABILITIES = "A score is a softmax probability. Scores sum to 1."
LENGTHS = (
    "A score is the length of a class's capsule: how present that class is, from 0 to 1. "
    "Scores need not sum to 1."
)


class Classifier(Model):
    supervised = True

    def validate(self, source: Source) -> Metrics:
        assert source.labels is not None
        return {"accuracy": accuracy(self.infer_all(source).scores.argmax(1), source.labels)}

    def exhibits(self, source: Source) -> Iterator[Exhibit]:
        assert source.labels is not None
        names, labels = self.labels, source.labels
        scores = self.infer_all(source).scores
        best, predicted = scores.max(1)
        yield Counts(
            "Confusion matrix",
            "Each row is a true class, and each column a predicted one.",
            confusion(predicted, labels, len(names)),
            names,
            names,
        )
        due = scores.gather(1, labels[:, None])[:, 0]
        wrong = (predicted != labels).nonzero()[:, 0]
        worst = wrong[(due - best)[wrong].argsort()[:MISTAKES_SHOWN]]
        notes = [
            (
                f"said {names[int(predicted[at])]} ({best[at]:.2f})",
                f"is {names[int(labels[at])]} ({due[at]:.2f})",
                f"row {given}"
                if isinstance(given := source.ids[at], int)
                else PurePath(given).name,
            )
            for at in worst.tolist()
        ]
        yield Gallery(
            "Worst mistakes",
            f"{len(wrong):,} of {len(source):,} are wrong. Those with the widest gap between the "
            f"predicted and the true class come first. {self.score_meaning}",
            self.as_images(source.batch(worst).inputs),
            notes,
        )


class FineTuner(Classifier):
    """A classifier whose config is a `StartConfig`. A pretrained encoder learns more slowly."""

    def _pretrained(self) -> nn.Module | None:
        encoder = self.shared_encoder()
        return encoder.module if encoder and self.config.init else None

    def train(self, mode: bool = True) -> Self:
        """A frozen encoder keeps its batch-norm statistics too."""
        super().train(mode)
        if (pretrained := self._pretrained()) is not None and self.config.encoder_rate == 0:
            pretrained.eval().requires_grad_(False)
        return self

    def optimizer(self, lr: float, batch_size: int) -> torch.optim.Optimizer:
        if (pretrained := self._pretrained()) is None:
            return super().optimizer(lr, batch_size)
        slow = set(pretrained.parameters())
        groups = [
            group | {"params": [p for p in group["params"] if (p in slow) == is_slow], "lr": rate}
            for group in muon_groups(self, (nn.Conv2d,))
            for is_slow, rate in ((False, lr), (True, lr * self.config.encoder_rate))
        ]
        return MuonAdamW(groups, lr, weight_decay=0.05)
