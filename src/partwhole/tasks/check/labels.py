"""Telling the good pictures from the faulty ones, by the names of their folders."""

import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from partwhole.data import Collection, Item
from partwhole.errors import DataError, listed

GOOD = r"(good|ok|okay|normal|pass(ed)?)s?|(no|non)[-_ ]?(defect|fault)\w*|(defect|fault)[-_ ]?free"
PLAINLY, LOOSELY = (
    re.compile(form, re.I) for form in (GOOD, rf"(\d+[-_ ])?({GOOD})([-_ ].*|\d+)?")
)


def are_good(items: Sequence[Item]) -> list[bool]:
    """By the plainest sign that any has: a label such as good, one such as ok_front, or the name
    of the folder that holds them all."""

    def folder(item: Item) -> str:
        above = item.content.absolute().parents if isinstance(item.content, Path) else ()
        return "".join(place.name for place in above[bool(item.label) :][:1])

    labels = [(item.label or "").partition("/")[0] or folder(item) for item in items]
    for form, names in (PLAINLY, labels), (LOOSELY, labels), (PLAINLY, map(folder, items)):
        if any(marks := [bool(form.fullmatch(name)) for name in names]):
            break
    return marks


def good_to_learn(data: Collection) -> list[int]:
    """Of the training split: those that are called good, or else all, unless they are of kinds."""
    train = data.indices("train")
    labels = sorted({data.items[at].label or "" for at in train})
    if "" in labels and len(labels) > 1:
        raise DataError(
            f"{data.name} has pictures of its own, and also folders:\n{listed(labels[1:])}\n"
            "Give the folder that holds only good pictures, or put the loose ones in good/."
        )
    if good := [*compress(train, are_good([data.items[at] for at in train]))]:
        return good
    if len(labels) > 1:
        raise DataError(
            f"{data.name} has no folder called good or ok, among these:\n{listed(labels)}\n"
            "Give the one that holds the good pictures. If all are variants of a good piece, put "
            "them in a folder called good, and give that."
        )
    return train


def faults_of(items: Sequence[Item]) -> list[str | None]:
    """The kind of each picture's fault, or None for a good one."""
    faults = [
        None if good else i.label or "" for i, good in zip(items, are_good(items), strict=True)
    ]
    if "" in faults:
        raise DataError(
            f"Nothing tells whether {items[faults.index('')].name} is good. To evaluate, give "
            "good/ beside a folder for each kind of fault.\nFor unsorted pictures, use predict."
        )
    if None not in faults and len(kinds := sorted(set(map(str, faults)))) > 1:
        raise DataError(
            f"None of these is called good or ok:\n{listed(kinds)}\n"
            "Give good/ beside a folder for each kind of fault."
        )
    return faults
