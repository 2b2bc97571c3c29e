"""Which items belong together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import compress
from pathlib import Path

from partwhole.data.collection import Array, Collection, Item
from partwhole.data.decoding import PICTURES
from partwhole.data.medical import dicom_identity

WHO = ("patient", "study")


def _linked(
    keys: Mapping[int, Sequence[Hashable]], pairs: Iterable[list[int]] = ()
) -> list[list[int]]:
    """The sets of indices that are linked by a shared key or by a pair, in the order of `keys`."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(keys)
    first: dict[Hashable, int] = {}
    for index, own in keys.items():
        for key in filter(None, own):
            sets.merge(index, first.setdefault(key, index))
    for a, b in pairs:
        if a in sets and b in sets:
            sets.merge(a, b)
    members = defaultdict(list)
    for index in keys:
        members[sets[index]].append(index)
    return list(members.values())


def joined(
    collection: Collection, indices: Iterable[int], copies: Array, *, by_group: bool
) -> list[list[int]]:
    """The items in sets of copies, and with `by_group`, of those that share a group too."""
    items, digests = collection.items, collection.digests
    keys: dict[int, list[Hashable]] = {
        at: [digests[at], by_group and items[at].group] for at in indices
    }
    return _linked(keys, copies.tolist())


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
    for members in _linked(keys):
        group = min(filter(None, (key for at in members for key in keys[at])), default=None)
        for at in members:
            grouped[at] = grouped[at]._replace(group=group)
    return grouped
