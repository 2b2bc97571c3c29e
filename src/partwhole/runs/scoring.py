"""Scoring a run on held-out items, by its task or by a probe."""

from dataclasses import dataclass
from typing import Any

import torch

from partwhole.data import Collection, Source
from partwhole.errors import DataError
from partwhole.evaluation.classification import majority
from partwhole.models.base import Model
from partwhole.nn.frozen import frozen_encoder
from partwhole.runs.holdout import Holdout
from partwhole.runs.probing import Probing
from partwhole.runs.record import Record
from partwhole.seeding import seeded
from partwhole.tasks import Evaluation, Pass, Task


@dataclass(frozen=True)
class Scoring:
    record: Record
    model: Model
    holdout: Holdout
    reading: Task
    """The run's task, with the kind by which these items are read."""
    device: torch.device

    def evaluate(self, probing: Probing | None) -> tuple[Evaluation, Pass]:
        """The evaluation, and the items that it is of. Asking for a probe gives the probe alone."""
        (name, scored, known, whole, facts), task = self.holdout, self.model.eval().task
        is_probed = probing is not None or task.is_scored_by_probes
        obstacle = self._obstacle() if is_probed else None
        if probing and obstacle:
            raise DataError(obstacle)
        classes = whole.classes if is_probed else self.record.classes
        held = (
            task.examine(self.model, self._labelled(scored, classes))
            if len(scored)
            else task.stand_in(self.model, self._labelled(known, classes))
        )
        results: Evaluation = {"split": name, "count": len(held.source)}
        if is_probed and not obstacle:
            untrained = self.record.build_model(task.backend).to(self.device)
            if encoder := frozen_encoder(self.model):
                untrained.encoder = encoder
            results |= (probing or Probing()).scores(
                held, untrained, self._labelled(known, classes)
            )
            results["baselines"] = {"majority": majority(held.truth)}
        if probing is None:
            with torch.no_grad(), seeded(0, device=self.device):
                results |= task.evaluate(
                    held, lambda: self._labelled(known, classes) if len(known) else None
                )
        notes = [facts.get("note"), obstacle, results.pop("note", None)]
        if name == "validation" and task.needs_labels and probing is None:
            notes.append(_without_tuned(results))
        note = " ".join(filter(None, notes))
        return results | facts | ({"note": note} if note else {}), held

    def _obstacle(self) -> str | None:
        """Why no probe can run, if none can."""
        scored, known = self.holdout.scored, self.holdout.train
        if self.reading.labels_each != 1:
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
        return self.reading.load(items, classes, self.device)


def _without_tuned(results: dict[str, Any]) -> str:
    """Remove the rates at a threshold that was fitted to validation, and say so."""
    tuned = [name for name in results if name.startswith("threshold_")]
    for name in tuned:
        del results[name]
    return (
        "Validation chose the weights, so only a test split gives an unbiased score."
        + " It chose the threshold too, whose rates are therefore left out." * bool(tuned)
    )
