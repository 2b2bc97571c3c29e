"""What every supervised image model measures and shows."""

from collections.abc import Iterator
from pathlib import PurePath

from partwhole.data import Source
from partwhole.evaluation.classification import accuracy, confusion
from partwhole.models.base import Metrics, Model
from partwhole.models.exhibits import Counts, Exhibit, Gallery

MISTAKES_SHOWN = 24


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
            source.batch(worst).inputs,
            notes,
        )
