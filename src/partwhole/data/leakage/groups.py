"""Which items belong together."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from partwhole.data.collection import Array, Collection, Item
from partwhole.data.readers.dicom import dicom_identity
from partwhole.data.readers.images import PICTURES

WHO = ("patient", "study")


def components(count: int, *links: Array) -> Array:
    """A number for each of `count` items, shared by those that the pairs [pairs, 2] link."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = np.concatenate([np.empty((0, 2), int), *links])
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], int)


def sharing(keys: Iterable[tuple[int, Hashable]]) -> Array:
    """Pairs that link the indices which share a key. None is no key."""
    firsts: dict[Hashable, int] = {}
    pairs = [(first, at) for at, key in keys if key and (first := firsts.setdefault(key, at)) != at]
    return np.array(pairs, int).reshape(-1, 2)


def sets_of(numbers: Array, indices: Iterable[int] | None = None) -> list[list[int]]:
    """The indices that share each number, in the order that they come in."""
    members: dict[int, list[int]] = {}
    own = numbers.tolist()
    for at in range(len(own)) if indices is None else indices:
        members.setdefault(own[at], []).append(at)
    return list(members.values())


def shared_indices(numbers: Array) -> list[int]:
    """Those of the items whose number another has too."""
    return list(np.flatnonzero(np.bincount(numbers)[numbers] > 1).tolist())


def bundles(collection: Collection, *links: Array) -> Array:
    """A number for each item, shared by those of the same bytes or group, or that are linked."""
    groups = sharing(enumerate(item.group for item in collection.items))
    return components(len(collection), sharing(enumerate(collection.digests)), groups, *links)


def largest_within(numbers: Array, values: Array) -> Array:
    """For each item, the largest value among those that share its number."""
    largest = np.zeros(len(numbers), values.dtype)
    np.maximum.at(largest, numbers, values)
    return largest.take(numbers)


def with_patients(items: Sequence[Item]) -> Sequence[Item]:
    """Each DICOM patient becomes a group, joined with any groups that its files have already.

    Anonymisers often give all files one patient, or none. Each study is then a group.
    """
    found = {
        at: identity
        for at, item in enumerate(items)
        if isinstance(path := item.content, Path)
        and path.suffix.lower() not in PICTURES
        and (identity := dicom_identity(path))
    }
    if not found:
        return items
    varies = [len({ids[at] for ids in found.values()}) > 1 for at in (0, 1)]
    grouped, keys = list(items), {at: [item.group] for at, item in enumerate(items)}
    for at, identity in found.items():
        names = [given and f"{what} {given}" for what, given in zip(WHO, identity, strict=True)]
        grouped[at] = items[at]._replace(aliases=tuple(filter(None, [items[at].group, *names])))
        keys[at] += compress(names, varies)
    links = sharing((at, key) for at, own in keys.items() for key in own)
    for members in sets_of(components(len(items), links)):
        group = min(filter(None, (key for at in members for key in keys[at])), default=None)
        for at in members:
            grouped[at] = grouped[at]._replace(group=group)
    return grouped
