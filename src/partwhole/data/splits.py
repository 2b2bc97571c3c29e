"""Dividing data into train, validation and test, without leaks."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from partwhole.data.collection import Array, Collection
from partwhole.data.leakage.groups import bundles, largest_within, sets_of
from partwhole.data.leakage.learned import Exposure
from partwhole.data.leakage.signatures import NO_PAIRS
from partwhole.data.split_names import SplitName
from partwhole.errors import DataError

MOST: dict[SplitName, int] = {"test": 10_000, "validation": 3_000}
ALLOWED: dict[SplitName, Exposure] = {"test": Exposure.UNSEEN, "validation": Exposure.SEEN}
"""The most that a run may know of an item before it is held out as each split."""
LEAST_LEFT = 0.1


@dataclass(frozen=True)
class Split:
    """Indices into a collection. What is neither held out nor unused is for training."""

    count: int
    validation: list[int]
    test: list[int]
    unused: Sequence[int] = ()
    ties: Sequence[list[int]] | None = ()
    """The held-out items that are not independent: copies, groups and families. None if unknown."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Of what was left out or crosses the split, by the names that `evaluate` gives them."""

    @property
    def train(self) -> list[int]:
        return sorted(set(range(self.count)).difference(self.validation, self.test, self.unused))

    def exposures(self, *, chooses_weights: bool) -> Array:
        """What a run on this split comes to know of each item."""
        found = np.full(self.count, Exposure.FITTED)
        found[[*self.test, *self.unused]] = Exposure.UNSEEN
        found[self.validation] = Exposure.SEEN if chooses_weights else Exposure.UNSEEN
        return found


class Bundle(NamedTuple):
    """Items that must stay together."""

    members: list[int]
    exposure: int


class Ties:
    """Which items belong together, and what is known of them `before` training."""

    def __init__(
        self, collection: Collection, copies: Array, families: Array, before: Array | None
    ) -> None:
        self.collection = collection
        self.sure = bundles(collection, copies)
        """A number for each item, shared by copies and by declared groups."""
        self.likely = bundles(collection, copies, families) if len(families) else self.sure
        """The same, and by families too."""
        self.before = np.zeros(len(collection), int) if before is None else before

    def allowed(self, indices: list[int], split: SplitName) -> list[int]:
        known = largest_within(self.sure, self.before)
        return list(np.extract(known[indices] <= ALLOWED[split], indices).tolist())

    def apart(self, indices: list[int], others: list[int]) -> list[int]:
        """Those that have no copy, and none of their group, among the `others`."""
        return list(np.extract(~np.isin(self.sure[indices], self.sure[others]), indices).tolist())

    def related(self, indices: list[int], others: list[int]) -> int:
        """How many families have items both among these and among the `others`."""
        return len(np.intersect1d(self.likely[indices], self.likely[others]))

    def strata(self, pool: list[int], seed: int, *, stratify: bool = True) -> list[list[Bundle]]:
        """The bundles of each class, at random. One with several counts as of its rarest."""
        items, strata = self.collection.items, defaultdict(list)
        labels = [item.labels for item in items]
        counts = Counter(chain.from_iterable(map(labels.__getitem__, pool)))
        rarity = {name: (count, name) for name, count in counts.items()}
        sets = sets_of(self.likely, in_content_order(self.collection, pool))
        known = largest_within(self.likely, self.before).tolist()
        for place in np.random.default_rng(seed).permutation(len(sets)).tolist():
            members = sets[place]
            own = [name for at in members for name in labels[at]] if stratify else []
            rarest = min(own, key=rarity.__getitem__) if own[1:] else own[0] if own else None
            strata[rarest].append(Bundle(members, known[members[0]]))
        return list(strata.values())

    def split(self, validation: list[int], test: list[int]) -> Split:
        held = (sets_of(self.likely, sorted(split)) for split in (validation, test))
        ties = [members for sets in held for members in sets if len(members) > 1]
        return Split(len(self.collection), sorted(validation), sorted(test), (), ties)


def split_data(
    collection: Collection,
    copies: Array,
    seed: int,
    *,
    stratify: bool,
    with_test: bool = True,
    families: Array = NO_PAIRS,
    before: Array | None = None,
    holds_out: bool = True,
) -> Split:
    """Keep the splits that the user gave, and take those that are missing out of training.

    With neither, 15% each are held out. With only a test split, 10% become validation. With only
    a validation split, there is no test. Without `stratify`, labels have no say in the shares.
    `before` is each item's exposure to the run that this one starts from. Unless it `holds_out`,
    no split is made that the user did not give.
    """
    ties, given = Ties(collection, copies, families, before), collection.indices("train")
    if not given:
        raise DataError(f"{collection.name} has no training split. It can only be evaluated on.")
    offered = {split: collection.indices(split) for split in MOST}
    held = {split: ties.allowed(indices, split) for split, indices in offered.items()}
    unscored = len(offered["test"] or offered["validation"]) - len(
        held["test" if offered["test"] else "validation"]
    )
    validation = ties.apart(held["validation"], held["test"])
    pool = ties.apart(given, validation + held["test"])
    _require_enough(collection, given, pool, has_classes=stratify)
    counts = {
        **collection.account.left_out,
        "left_out": unscored,
        "left_out_of_training": len(given + held["validation"]) - len(pool + validation),
        "crossing_families": ties.related(held["test"] or validation, pool),
    }
    held["validation"] = validation
    if holds_out and not validation:
        needs_test = with_test and not offered["test"]
        shares: dict[SplitName, float] = (
            dict.fromkeys(MOST, 0.15) if needs_test else {"validation": 0.1}
        )
        shares = {split: min(share, MOST[split] / len(pool)) for split, share in shares.items()}
        strata = ties.strata(pool, seed, stratify=stratify)
        held |= _deal(strata, shares)
        if not held["validation"] or (needs_test and not held["test"] and not ties.before.any()):
            raise _too_few(ties, strata)
    unused = set(range(len(collection))).difference(pool, *held.values())
    made = ties.split(held["validation"], held["test"])
    return replace(
        made, unused=tuple(sorted(unused)), counts={k: n for k, n in counts.items() if n}
    )


def _require_enough(
    collection: Collection, given: list[int], left: list[int], *, has_classes: bool
) -> None:
    if len(left) == len(given):
        return
    lost = set(collection.subset(given).classes) - set(collection.subset(left).classes)
    if len(left) < max(LEAST_LEFT * len(given), 2) or (lost and has_classes):
        raise DataError(
            f"{len(given) - len(left):,} of the {len(given):,} training items of {collection.name} "
            "are copies of held-out items, or of their groups. That leaves too little to train on"
            + f", and nothing of the class {min(lost, default='')!r}" * bool(lost and left)
            + ".\nSplit the data so that each copy and group is on one side, or give it unsplit."
        )


def _too_few(ties: Ties, strata: list[list[Bundle]]) -> DataError:
    name = ties.collection.name
    if ties.before.any():
        return DataError(
            f"{name} has too few items that are new to hold any out: the run has learned "
            f"{np.count_nonzero(ties.before):,} of the {len(ties.before):,} already.\nAdd new ones."
        )
    has_families = ties.likely is not ties.sure
    return DataError(
        f"{name} has too few distinct items to hold any out: {sum(map(len, strata))}, counting "
        "copies, groups and families once.\nAdd more, or supply train and val splits yourself."
        + " If files of one stem are not of one specimen, pass --data.no-families."
        * has_families
    )


def cross_validation(
    collection: Collection,
    copies: Array,
    seed: int,
    count: int,
    families: Array = NO_PAIRS,
    before: Array | None = None,
) -> list[Split]:
    """`count` stratified folds that keep groups whole. Each new item is tested in one."""
    from sklearn.model_selection import StratifiedGroupKFold

    ties = Ties(collection, copies, families, before)
    strata = ties.strata(list(range(len(collection))), seed)
    fresh = [[bundle.members for bundle in stratum if not bundle.exposure] for stratum in strata]
    if (found := sum(map(len, fresh))) < 2 * count:
        raise DataError(
            f"{collection.name} has too few distinct items for {count} folds: {found}, counting "
            f"copies, groups and families once. It needs {2 * count}."
        )
    rows = [(at, n, members[0]) for n, own in enumerate(fresh) for members in own for at in members]
    # Repeating every row keeps the proportions, and lets a class have fewer items than folds.
    items, classes, groups = np.tile(rows, (count, 1)).T
    splits, folds = [], StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    for _, held in folds.split(items, classes, groups):
        test = set(items[held].tolist())
        rest = [[b for b in stratum if b.members[0] not in test] for stratum in strata]
        if not (validation := _deal([*filter(None, rest)], {"validation": 0.1})["validation"]):
            raise DataError(f"{collection.name} has too few items in each class for {count} folds.")
        splits.append(ties.split(validation, [*test]))
    return splits


def few_of_each(collection: Collection, pool: list[int], count: int, seed: int) -> list[int]:
    """At most `count` items of each class, at random."""
    taken, kept = Counter[str | None](), []
    for at in np.random.default_rng(seed).permutation(in_content_order(collection, pool)).tolist():
        taken[label := collection.items[at].label] += 1
        kept += [at] * (taken[label] <= count)
    return sorted(kept)


def in_content_order(collection: Collection, indices: list[int]) -> list[int]:
    """An order that does not depend on names, and so not on the folders that are labels."""
    return sorted(indices, key=collection.digests.__getitem__)


def with_ties(collection: Collection, indices: list[int], ties: Sequence[list[int]]) -> Collection:
    """These items, each of a group with those that it is tied to, for measures to count as one."""
    groups = {at: f"tie {members[0]}" for members in ties for at in members}
    split = collection.subset(indices)
    rows = zip(indices, split.items, strict=True)
    return replace(
        split, items=[i._replace(group=groups[at]) if at in groups else i for at, i in rows]
    )


def _deal(strata: list[list[Bundle]], shares: dict[SplitName, float]) -> dict[SplitName, list[int]]:
    """Give each split its share of each stratum. A stratum's largest bundle always trains.

    Bundles that are known already come first, which saves the new ones for the test.
    """
    held: dict[SplitName, list[int]] = {split: [] for split in shares}
    owed = dict.fromkeys(shares, 0.0)
    for stratum in strata:
        for split, share in shares.items():
            owed[split] += share * sum(len(bundle.members) for bundle in stratum)
        kept = max(stratum, key=lambda bundle: (bundle.exposure, len(bundle.members)))
        for bundle in sorted(stratum, key=lambda bundle: -bundle.exposure):
            if all(held.values()) and max(owed.values()) < 0.5:
                break
            splits = [split for split in owed if bundle.exposure <= ALLOWED[split]]
            if bundle is kept or not splits:
                continue
            split = max(splits, key=lambda split: (not held[split], owed[split]))
            if not held[split] or owed[split] >= len(bundle.members) / 2:
                held[split] += bundle.members
                owed[split] -= len(bundle.members)
    return held
