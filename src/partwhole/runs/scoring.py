"""Scoring a run on held-out items, beside what guessing gets on them."""

from dataclasses import dataclass
from typing import Any

import torch

from partwhole.data import Collection, Preprocessing, Source
from partwhole.errors import DataError
from partwhole.models.base import Model
from partwhole.models.shared.robustness import curves, equivariance
from partwhole.runs.holdout import Holdout
from partwhole.runs.probing import Probing
from partwhole.runs.record import Record
from partwhole.seeding import seeded
from partwhole.tasks.classify import majority, positive_class


@dataclass(frozen=True)
class Scoring:
    record: Record
    model: Model
    holdout: Holdout
    preprocessing: Preprocessing
    device: torch.device

    def evaluate(self, probing: Probing | None) -> tuple[dict[str, Any], Source]:
        """The evaluation, and the items that it is of. Asking for a probe gives the probe alone."""
        name, scored, known, whole, facts = self.holdout
        is_probed = probing is not None or self.model.probed
        obstacle = self._obstacle() if is_probed else None
        if probing and obstacle:
            raise DataError(obstacle)
        classes = whole.classes if is_probed else self.record.classes
        source = self._labelled(scored, classes)
        results: dict[str, Any] = {"split": name, "count": len(source)}
        if is_probed and not obstacle:
            untrained = self.record.build_model(self.model.task.backend).to(self.device)
            train = self._labelled(known, classes)
            results |= (probing or Probing()).scores(self.model, untrained, train, source)
            results["baselines"] = {"majority": majority(source)}
        if probing is None:
            with torch.no_grad(), seeded(0, device=self.device):
                results |= self.model.eval().evaluate(
                    source, lambda: self._labelled(known, classes) if len(known) else None
                )
        if "sensitivity" in results or "specificity" in results:
            results["positive"] = classes[positive_class(classes, self.model.task.positive)]
        notes = [facts.get("note"), obstacle, results.pop("note", None)]
        if name == "validation" and self.model.supervised and probing is None:
            notes.append(_without_tuned(results))
        note = " ".join(filter(None, notes))
        return results | facts | ({"note": note} if note else {}), source

    def _obstacle(self) -> str | None:
        """Why no probe can run, if none can."""
        scored, known = self.holdout.scored, self.holdout.train
        if self.preprocessing.multi_label or getattr(self.preprocessing, "per_point", False):
            return "There is no probe, because this run takes more than one label for an item."
        if not (scored.is_labelled and known.is_labelled):
            return (
                "There is no probe, because a probe needs a label for every item. "
                "Evaluate on data with a folder for each class to get one."
            )
        if not len(known):
            return "There is no probe, because the data has no training split."
        if min(len(scored.classes), len(known.classes)) < 2:
            return "There is no probe, because it needs two classes to learn, and to be scored on."
        return None

    def _labelled(self, items: Collection, classes: list[str]) -> Source:
        """With these classes, or for want of any, those of the data if every item has one."""
        if not self.record.classes or classes != self.record.classes:
            classes = self.holdout.whole.classes if items.is_labelled else []
        return Source.load(items, self.preprocessing, classes, self.device)


def _without_tuned(results: dict[str, Any]) -> str:
    """Remove the rates at a threshold that was fitted to validation, and say so."""
    tuned = [name for name in results if name.startswith("threshold_")]
    for name in tuned:
        del results[name]
    return (
        "Validation chose the weights, so only a test split gives an unbiased score."
        + " It chose the threshold too, whose rates are therefore left out." * bool(tuned)
    )


def disturbed(model: Model, source: Source, most: int = 1000) -> dict[str, Any]:
    """The `curves`, and the measures of equivariance, on some of the items."""
    some = source.sample(most)
    with torch.no_grad(), seeded(0, device=source.device):
        measures = equivariance(model.eval(), some)
        return {"disturbed": len(some), **measures, "curves": curves(model, some)}
