"""What a run has learned, by content: 16 bytes or fewer for each item, and none of the item."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise

import numpy as np

from partwhole.data.collection import Array, Collection, Item
from partwhole.data.leakage.signatures import Signatures, key_of, near_pairs

FEWEST_ALONE = 0.25
"""Where a smaller share of the items lie alone, those do so by chance."""


class Exposure(IntEnum):
    """How much of an item a run knows."""

    UNSEEN = 0
    SEEN = 1
    """It chose the weights, or an earlier run learned it without its label. It can validate."""
    FITTED = 2


@dataclass(frozen=True)
class Learned:
    """Arrays of uint64, named "EXPOSURE/keys", "EXPOSURE/groups" and "EXPOSURE/RADIUS".

    An item is kept as its widest sketch that has nothing else of the data near it, which knows it
    resized or saved again too. One in a crowd, as a handwritten 1 is, has only its exact key.
    Runs from before format 4 may instead have "EXPOSURE/digests", of the bytes as they were given.
    """

    arrays: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls, collection: Collection, signatures: Signatures, copies: Array, exposures: Array
    ) -> "Learned":
        """`copies` numbers the items, alike for those that are copies."""
        ways, is_left = {}, np.ones(len(collection), bool)
        for radius, wider in reversed([*pairwise(signatures.sketches)]):
            pairs = signatures.near(wider)
            crowded = copies[pairs[copies[pairs[:, 0]] != copies[pairs[:, 1]]]]
            is_alone = ~np.isin(copies, crowded)
            is_alone &= is_left & (is_alone.mean() >= FEWEST_ALONE)
            ways[str(radius)] = (signatures.sketches[radius], is_alone)
            is_left = is_left & ~is_alone
        ways["keys"] = signatures.keys, is_left
        # A name that every item has is an anonymiser's, and nobody's own.
        counts = Counter(name for item in collection.items for name in _group_names(item))
        arrays = {}
        for exposure in Exposure.SEEN, Exposure.FITTED:
            is_own = exposures == exposure
            for way, (values, is_kept) in ways.items():
                arrays[f"{exposure.name}/{way}"] = _distinct(values[is_own & is_kept])
            items = (collection.items[at] for at in np.flatnonzero(is_own).tolist())
            names = {name for item in items for name in _group_names(item)}
            own = [name for name in names if counts[name] < len(collection)]
            arrays[f"{exposure.name}/groups"] = np.sort(_name_keys(own))
        return cls({name: values for name, values in arrays.items() if len(values)})

    def __or__(self, other: "Learned") -> "Learned":
        both = self.arrays.keys() & other.arrays.keys()
        joined = {n: _distinct(np.concatenate([self.arrays[n], other.arrays[n]])) for n in both}
        return Learned(self.arrays | other.arrays | joined)

    @property
    def knows_only_bytes(self) -> bool:
        return any(name.endswith("/digests") for name in self.arrays)

    def without_labels(self) -> "Learned":
        """As a run that starts from it knows it, if it was learned without labels."""
        seen = Learned()
        for name, values in self.arrays.items():
            seen |= Learned({f"{Exposure.SEEN.name}/{name.partition('/')[2]}": values})
        return seen

    def exposures(
        self, collection: Collection, signatures: Signatures, *, by_group: bool = True
    ) -> Array:
        """Each item's. With `by_group`, an item of a group of the same name counts too."""
        found = np.zeros(len(collection), int)
        for name, stored in self.arrays.items():
            exposure, _, way = name.partition("/")
            if way != "groups" or by_group:
                known = _matches(way, stored, collection, signatures)
                found[known] = np.maximum(found[known], Exposure[exposure])
        return found


def _matches(way: str, stored: Array, collection: Collection, signatures: Signatures) -> Array:
    if way == "keys":
        return np.isin(signatures.keys, stored)
    if way == "digests":
        return np.isin(digest_keys(collection.digests), stored)
    if way == "groups":
        named = [(at, name) for at, i in enumerate(collection.items) for name in _group_names(i)]
        is_known = np.isin(_name_keys(name for _, name in named), stored)
        return np.extract(is_known, np.array([at for at, _ in named], int))
    return np.unique(near_pairs(stored, signatures.sketches[float(way)])[:, 0])


def digest_keys(digests: Iterable[bytes]) -> Array:
    return np.array([int.from_bytes(digest[:6]) for digest in digests], np.uint64)


def _group_names(item: Item) -> Iterator[str]:
    return filter(None, item.aliases or [item.group])


def _name_keys(names: Iterable[str]) -> Array:
    return np.array([key_of(name.encode(errors="replace")) for name in names], np.uint64)


def _distinct(values: Array) -> Array:
    """Sorted, so that nothing is left of the items' order."""
    if values.ndim == 1:
        return np.unique(values)
    ordered = values[np.lexsort(values.T)]
    return np.delete(ordered, 1 + np.flatnonzero((ordered[1:] == ordered[:-1]).all(1)), 0)
