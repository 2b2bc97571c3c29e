"""Choosing the items that a run may be scored on: those that it has never learned."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwhole.data import Array, Collection
from partwhole.data.checks import Checked
from partwhole.data.leakage import crops
from partwhole.data.leakage.groups import largest_within
from partwhole.data.leakage.learned import Exposure, Learned
from partwhole.data.leakage.signatures import NO_PAIRS
from partwhole.data.split_names import SplitName
from partwhole.data.splits import Ties, in_content_order, with_ties
from partwhole.errors import DataError, RunError, UserError, taken_warnings
from partwhole.runs.learned import inherited
from partwhole.runs.record import Record

UNKNOWN = (
    "Nothing tells what this run has learned, so no item could be left out for that. "
    "The scores hold only if it was trained on none of these."
)
ONLY_BYTES = (
    "This run is from before format 4, and its data is gone, so only items with the very same "
    "bytes could be left out."
)


class Holdout(NamedTuple):
    name: str
    """"test", "validation" or "all". With "made-up", there are no items to score."""
    scored: Collection
    train: Collection
    """What a probe may learn from."""
    whole: Collection
    facts: dict[str, Any]
    """What was left out, and why."""


@dataclass(frozen=True)
class Choosing:
    record: Record
    learned: Callable[[], Learned | None]
    reading: Mapping[str, Any]
    unrelated: bool = False
    """Whether the user says that other data shares no patient or other group with training."""

    def holdout(self, collection: Collection, *, is_own: bool, for_probes: bool) -> Holdout:
        """`is_own` if the collection was opened as the run's own data."""
        record = self.record
        if collection.items[0].objects is not None:  # Whole scenes, which are no run's examples.
            return Holdout("all", collection, collection.subset([]), collection, {})
        if collection.fingerprint == record.fingerprint:
            return self._with_labels(self._of_own(collection))
        is_split = any(item.split != "train" for item in collection.items)
        is_in_place = record.location is not None and collection.location == record.location
        if not is_split and (is_own or is_in_place):
            raise DataError(
                f"{collection.name} has changed since training, so the run's split no longer fits "
                "it.\nRestore it, or evaluate on a separate folder."
            )
        checked = record.check(collection, self.reading)
        return self._with_labels(self._of_other(checked, is_split, for_probes))

    def _with_labels(self, found: Holdout) -> Holdout:
        """A model that learns without labels is still scored by those that there are."""
        task, scored = self.record.task, _labelled(found.scored)
        if task.needs_labels or task.kind.is_read_late or not scored.items:
            return found
        facts = {"unscored": count} if (count := len(found.scored) - len(scored)) else {}
        train = _labelled(found.train) or found.train
        return found._replace(scored=scored, train=train, facts=found.facts | facts)

    def _of_own(self, collection: Collection) -> Holdout:
        """Groups may have been declared since. Before format 4, a run may have learned copies."""
        split = self.record.split
        known = self.record.exposures
        if not (split.test or split.validation):
            train = collection.subset(in_content_order(collection, split.train))
            return Holdout("made-up", collection.subset([]), train, collection, {})
        if split.ties is None:
            checked = self.record.check(collection, self.reading)
            before = checked.exposures(inherited(self.record.settings.model) or Learned())
            ties = Ties(collection, checked.copies, checked.families, np.maximum(known, before))
        else:
            stored = np.array([(tie[0], at) for tie in split.ties for at in tie[1:]], int)
            ties = Ties(collection, NO_PAIRS, stored.reshape(-1, 2), known)
        test, validation = (
            _labelled(collection.subset(own)) for own in (split.test, split.validation)
        )
        is_test = split.test and (
            test.items or not validation.items or self.record.task.needs_labels
        )
        name: SplitName = "test" if is_test else "validation"
        found = _held_out(ties, name, split.test if is_test else split.validation, split.train)
        counts = {key: found.facts.get(key, 0) + n for key, n in split.counts.items()}
        skipped = {"skipped": len(self.record.skipped)} if self.record.skipped else {}
        return found._replace(facts=found.facts | counts | skipped)

    def _of_other(self, checked: Checked, is_split: bool, for_probes: bool) -> Holdout:
        collection, learned = checked.collection, self.learned()
        if learned is None and self.record.split.ties is not None and not self.unrelated:
            raise RunError(
                "The run lacks its learned.safetensors, which tells the items that it was trained "
                "on.\nRestore that file. Or if it learned none of these, pass --unrelated."
            )
        known = checked.exposures(learned or Learned(), by_group=not self.unrelated)
        copied, kin = self._beside_own(collection, known)
        ties = Ties(collection, checked.copies, checked.families, np.maximum(known, copied))
        if is_split:
            name: SplitName = "test" if collection.indices("test") else "validation"
            found = _held_out(
                ties, name, collection.indices(name), collection.indices("train"), kin
            )
        elif for_probes and collection.is_labelled:
            found = self._for_probes(checked, ties, kin)
        else:
            found = _held_out(ties, "all", collection.indices("train"), [], kin)
        facts = found.facts | ({"skipped": len(checked.skipped)} if checked.skipped else {})
        facts |= collection.account.left_out
        if not self.unrelated and (learned is None or learned.knows_only_bytes):
            facts["note"] = UNKNOWN if learned is None else ONLY_BYTES
        if learned and not self.unrelated and (by_name := self._by_name(checked, learned, known)):
            facts["left_out_by_group"] = by_name
        return found._replace(facts=facts)

    def _beside_own(self, collection: Collection, known: Array) -> tuple[Array, list[int]]:
        """What no hash tells, from the run's own pictures where those are still at hand.

        It is each item's exposure as a crop of one, and the items of one family with any.
        """
        record, count = self.record, len(collection)
        own = None if known.all() else _own_pictures(record, crops.MOST - count)
        if own is None:
            return np.zeros(count, int), []
        items = [item._replace(group=None) for item in (*collection.items, *own.items)]
        are_files = isinstance(own.items[0].content, Path)  # Then they are in its cache.
        both = record.check(Collection(collection.name, items, own.location if are_files else None))
        learned = np.append(0 * known, record.exposures)
        ties = Ties(both.collection, both.copies, both.families, learned)
        is_kin = largest_within(ties.likely, learned)[:count] == Exposure.FITTED
        return largest_within(ties.sure, learned)[:count], np.flatnonzero(is_kin).tolist()

    def _for_probes(self, checked: Checked, ties: Ties, kin: list[int]) -> Holdout:
        """A probe learns, so unsplit data is split as for training. It has nothing to validate."""
        before = np.where(ties.before > 0, Exposure.FITTED, Exposure.UNSEEN)
        split = checked.split(self.record.settings.seed, stratify=True, before=before)
        return _held_out(ties, "test", sorted(split.validation + split.test), split.train, kin)

    def _by_name(self, checked: Checked, learned: Learned, known: Array) -> int:
        """How many items nothing but the name of their group ties to training."""
        if not any(item.group or item.aliases for item in checked.collection.items):
            return 0
        by_content = Ties(checked.collection, checked.copies, NO_PAIRS, None)
        content = largest_within(by_content.sure, checked.exposures(learned, by_group=False))
        return int(np.count_nonzero((known > 0) & (content == 0)))


def _labelled(items: Collection) -> Collection:
    places = [at for at, item in enumerate(items.items) if item.label is not None]
    return items if len(places) == len(items) else items.subset(places)


def _own_pictures(record: Record, most: int) -> Collection | None:
    """A set that has a name is not opened, since that may download it."""
    is_on_disk = record.location is not None and Path(record.location).is_absolute()
    if is_on_disk and record.task.kind.has_hidden_copies and record.split.count <= most:
        with suppress(UserError), taken_warnings():
            if (own := record.open()).fingerprint == record.fingerprint:
                return own
    return None


def _held_out(
    ties: Ties, name: str, offered: list[int], train: list[int], kin: Sequence[int] = ()
) -> Holdout:
    """Validation may have chosen the weights. Nothing else that is scored may be known at all.

    The `kin` are of one family with learned items that are not in this data.
    """
    collection = ties.collection
    if not (scored := ties.allowed(offered, "validation" if name == "validation" else "test")):
        raise DataError(
            f"{collection.name} has nothing to score: the run has learned all {len(offered):,} "
            "items, or their copies, or others of their groups.\nGive it new ones."
            + " If the groups only share their names with those of training, pass --unrelated."
            * any(item.group for item in collection.items)
        )
    known = ties.apart(train, scored)
    learned = np.flatnonzero(ties.before == Exposure.FITTED).tolist()
    counts = {
        "left_out": len(offered) - len(scored),
        "crossing_families": ties.related(scored, [*learned, *known, *kin]),
    }
    return Holdout(
        name,
        with_ties(collection, scored, ties.split([], scored).ties or ()),
        collection.subset(in_content_order(collection, known)),
        collection,
        {key: count for key, count in counts.items() if count},
    )
