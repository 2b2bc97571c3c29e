"""Telling the good pictures from the faulty ones, by the names of their folders."""

import re
from pathlib import Path

from partwhole.data import Collection, Item
from partwhole.errors import DataError, listed

GOOD = re.compile(
    r"(\d+[-_ ])?((good|ok|okay|normal|pass(ed)?)([-_ ].*|s|\d+)?"
    r"|(no|non)[-_ ]?(defect|fault)\w*|(defect|fault)[-_ ]?free)",
    re.IGNORECASE,
)


def says_good(name: str | None) -> bool:
    return bool(name and GOOD.fullmatch(name.partition("/")[0]))


def _lies_in_good(item: Item) -> bool:
    """Whether the folder that was given is called good, or the one just above a picture's own."""
    above = (
        item.content.absolute().parents[: 1 + bool(item.label)]
        if isinstance(item.content, Path)
        else ()
    )
    return any(says_good(folder.name) for folder in above)


def good_to_learn(data: Collection) -> list[int]:
    """Of the training split: those that are called good, or else all, unless they are of kinds."""
    train = data.indices("train")
    labels = sorted({data.items[at].label or "" for at in train})
    if "" in labels and len(labels) > 1:
        raise DataError(
            f"{data.name} has pictures of its own, and also folders:\n{listed(labels[1:])}\n"
            "Give the folder that holds only good pictures, or put the loose ones in good/."
        )
    if good := [
        at for at in train if says_good(data.items[at].label) or _lies_in_good(data.items[at])
    ]:
        return good
    if len(labels) > 1:
        raise DataError(
            f"{data.name} has no folder called good or ok, among these:\n{listed(labels)}\n"
            "Give the one that holds the good pictures. If all are variants of a good piece, put "
            "them in a folder called good, and give that."
        )
    return train


def faults_of(items: list[Item]) -> list[str | None]:
    """The kind of each picture's fault, or None for a good one."""
    faults = [None if says_good(i.label) or _lies_in_good(i) else i.label or "" for i in items]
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
