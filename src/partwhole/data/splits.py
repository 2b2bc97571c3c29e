"""Dividing data into train, validation and test, without leaks."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partwhole.data.collection import Array, Collection, Part
from partwhole.data.groups import joined
from partwhole.errors import DataError, listed

log = logging.getLogger("partwhole")

MOST: dict[Part, int] = {"test": 10_000, "validation": 3_000}


@dataclass(frozen=True)
class Split:
    """Indices into a collection. What is neither held out nor unused is for training."""

    count: int
    validation: list[int]
    test: list[int]
    unused: Sequence[int] = ()

    @property
    def train(self) -> list[int]:
        return sorted(set(range(self.count)).difference(self.validation, self.test, self.unused))


def split_data(
    collection: Collection, copies: Array, seed: int, *, stratify: bool, with_test: bool = True
) -> Split:
    """Keep the parts that the user gave, and take those that are missing out of training.

    With neither, 15% each are held out. With only a test part, 10% become validation. With only
    a validation part, there is no test. Without `stratify`, labels have no effect at all.
    """
    pool = collection.indices("train")
    held = {part: collection.indices(part) for part in MOST}
    if not pool:
        raise DataError(f"{collection.name} has no training part. It can only be evaluated on.")
    _report_shared(collection, copies)
    if not held["validation"]:
        shares: dict[Part, float] = (
            {"validation": 0.1} if held["test"] or not with_test else dict.fromkeys(MOST, 0.15)
        )
        shares = {part: min(share, MOST[part] / len(pool)) for part, share in shares.items()}
        strata = _strata(collection, pool, copies, seed, stratify=stratify)
        held |= _deal(strata, shares)
        if not all(held[part] for part in shares):
            raise DataError(
                f"{collection.name} has too few distinct items to hold any out: "
                f"{sum(map(len, strata))}, counting copies and groups once.\n"
                "Add more, or supply train and val parts yourself."
            )
    return Split(len(collection), sorted(held["validation"]), sorted(held["test"]))


def _strata(
    collection: Collection, pool: list[int], copies: Array, seed: int, *, stratify: bool = True
) -> list[list[list[int]]]:
    """The bundles of each class. One with several classes counts as of its rarest."""
    strata = defaultdict(list)
    counts = Counter(name for at in pool for name in collection.items[at].labels)
    for bundle in _bundles(collection, pool, copies, seed):
        labels = (name for at in bundle for name in collection.items[at].labels)
        rarest = min(labels, key=lambda name: (counts[name], name), default=None)
        strata[rarest if stratify else None].append(bundle)
    return list(strata.values())


def cross_validation(collection: Collection, copies: Array, seed: int, count: int) -> list[Split]:
    """`count` stratified folds that keep groups whole. Each item is in the test part of one."""
    strata = _strata(collection, list(range(len(collection))), copies, seed)
    if (bundles := sum(map(len, strata))) < 2 * count:
        raise DataError(
            f"{collection.name} has too few distinct items for {count} folds: {bundles}, counting "
            f"copies and groups once. It needs {2 * count}."
        )
    folds, sizes = {}, [0] * count
    for stratum in strata:
        own = [0] * count
        for bundle in sorted(stratum, key=len, reverse=True):
            fold = folds[bundle[0]] = min(range(count), key=lambda at: (own[at], sizes[at]))
            own[fold] += len(bundle)
            sizes[fold] += len(bundle)
    splits = []
    for fold in range(count):
        test = [at for stratum in strata for b in stratum if folds[b[0]] == fold for at in b]
        rest = [kept for stratum in strata if (kept := [b for b in stratum if folds[b[0]] != fold])]
        if not (validation := _deal(rest, {"validation": 0.1})["validation"]):
            raise DataError(f"{collection.name} has too few items in each class for {count} folds.")
        splits.append(Split(len(collection), sorted(validation), sorted(test)))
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


def _bundles(collection: Collection, pool: list[int], copies: Array, seed: int) -> list[list[int]]:
    """The items that must stay together, in random order."""
    bundles = joined(collection, in_content_order(collection, pool), copies, by_group=True)
    return [bundles[at] for at in np.random.default_rng(seed).permutation(len(bundles))]


def _deal(strata: list[list[list[int]]], shares: dict[Part, float]) -> dict[Part, list[int]]:
    """Give each part its share of each stratum. A stratum's largest bundle always trains."""
    held: dict[Part, list[int]] = {part: [] for part in shares}
    owed = dict.fromkeys(shares, 0.0)
    for bundles in strata:
        for part, share in shares.items():
            owed[part] += share * sum(map(len, bundles))
        kept = max(bundles, key=len)
        for bundle in bundles:
            part = max(owed, key=lambda part: (not held[part], owed[part]))
            if bundle is not kept and (not held[part] or owed[part] >= len(bundle) / 2):
                held[part] += bundle
                owed[part] -= len(bundle)
    return held


def crossing(collection: Collection, copies: Array, held: set[int]) -> list[str]:
    """The held-out items that have a copy, or one of their group, among the others."""
    sets = joined(collection, range(len(collection)), copies, by_group=True)
    return [
        collection.items[at].name
        for members in sets
        if len(members) > 1 and not held.issuperset(members)
        for at in members
        if at in held
    ]


def _report_shared(collection: Collection, copies: Array) -> None:
    held = {at for at, item in enumerate(collection.items) if item.part != "train"}
    if held and (shared := crossing(collection, copies, held)):
        log.warning(
            "%d held-out items of %s are also in its training part, as copies or by their group, "
            "which flatters the scores:\n%s",
            *(len(shared), collection.name, listed(shared, 3)),
        )
