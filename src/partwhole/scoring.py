"""Choosing what a run is scored on, and scoring it."""

from dataclasses import dataclass
from typing import Any

import torch

from partwhole.data import Collection, Source, split_data
from partwhole.data.collection import Part
from partwhole.data.splits import in_content_order
from partwhole.errors import DataError
from partwhole.models.base import Model
from partwhole.models.robustness import curves, equivariance
from partwhole.models.verdicts import positive_class
from partwhole.probing import Probing
from partwhole.training.record import Record
from partwhole.training.seeding import seeded

Parts = dict[str, list[int]]


@dataclass(frozen=True)
class Scoring:
    record: Record
    model: Model
    collection: Collection
    device: torch.device
    is_own: bool
    """Whether the collection was opened as the run's own data."""

    def evaluate(self, probing: Probing | None) -> tuple[dict[str, Any], Source]:
        """The evaluation, and the items that it is of. Asking for a probe gives the probe alone."""
        parts = self._parts()
        is_probed = probing is not None or self.model.probed
        if is_probed and "all" in parts and self.collection.is_labelled:
            parts = self._split_for_probes()
        name = next(name for name in ("test", "validation", "all") if parts.get(name))
        known = in_content_order(self.collection, parts.get("train", []))
        obstacle = self._obstacle(known, parts[name]) if is_probed else None
        if probing and obstacle:
            raise DataError(obstacle)
        classes = self.collection.classes if is_probed else self.record.classes
        source = self._labelled(parts[name], classes)
        results: dict[str, Any] = {"split": name, "count": len(source)}
        if is_probed and not obstacle:
            untrained = self.record.build_model(self.model.task.backend).to(self.device)
            train = self._labelled(known, classes)
            results |= (probing or Probing()).scores(self.model, untrained, train, source)
        if probing is None:
            with torch.no_grad(), seeded(0, device=self.device):
                results |= self.model.eval().evaluate(
                    source, lambda: self._labelled(known, classes) if known else None
                )
        if "sensitivity" in results or "specificity" in results:
            results["positive"] = classes[positive_class(classes, self.model.task.positive)]
        if self.record.skipped and self.collection.fingerprint == self.record.fingerprint:
            results["skipped"] = len(self.record.skipped)
        return results | ({"note": obstacle} if obstacle else {}), source

    def _obstacle(self, known: list[int], held: list[int]) -> str | None:
        """Why no probe can run, if none can."""
        if self.record.preprocessing.multi_label or getattr(
            self.record.preprocessing, "per_point", False
        ):
            return "There is no probe, because this run takes more than one label for an item."
        if not self.collection.subset(known + held).is_labelled:
            return (
                "There is no probe, because a probe needs a label for every item. "
                "Evaluate on data with a folder for each class to get one."
            )
        return None if known else "There is no probe, because the data has no training part."

    def _parts(self) -> Parts:
        """The run's own data is never scored on items that it trained on."""
        record, split, collection = self.record, self.record.split, self.collection
        if collection.fingerprint == record.fingerprint:
            return {"train": split.train, "validation": split.validation, "test": split.test}
        names: tuple[Part, ...] = ("train", "validation", "test")
        given: Parts = {name: collection.indices(name) for name in names}
        if given["test"] or given["validation"]:
            return given
        if self.is_own or (record.location is not None and collection.location == record.location):
            raise DataError(
                f"{collection.name} has changed since training, so its held-out items cannot be "
                "told from the others.\nRestore it, or evaluate on a separate folder."
            )
        return {"all": given["train"]}

    def _split_for_probes(self) -> Parts:
        """A probe learns, so unsplit data is split as for training. It has nothing to validate."""
        copies = self.record.preprocessing.survey(
            self.collection, self.record.settings.data
        ).copies()
        split = split_data(self.collection, copies, self.record.settings.seed, stratify=True)
        return {"train": split.train, "test": sorted(split.validation + split.test)}

    def _labelled(self, indices: list[int], classes: list[str]) -> Source:
        """With these classes, or for want of any, those of the data if every item has one."""
        part = self.collection.subset(indices)
        if not self.record.classes or classes != self.record.classes:
            classes = self.collection.classes if part.is_labelled else []
        return Source.load(part, self.record.preprocessing, classes, self.device)


def disturbed(model: Model, source: Source, most: int = 1000) -> dict[str, Any]:
    """The `curves`, and the measures of equivariance, on some of the items."""
    some = source.sample(most)
    with torch.no_grad(), seeded(0, device=source.device):
        measures = equivariance(model.eval(), some)
        return {"disturbed": len(some), **measures, "curves": curves(model, some)}
