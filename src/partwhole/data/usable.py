"""Which items have a label, and so can be learned from or scored."""

import re
from collections.abc import Sequence
from dataclasses import replace

from partwhole.data.collection import Collection, Item, Known
from partwhole.data.layouts.folder_names import only_holds
from partwhole.errors import leave_out, log
from partwhole.settings import DataSettings

UNLABELLED = re.compile(r"unsup(ervised)?|unlabell?ed", re.IGNORECASE)
HIDDEN = re.compile(r"-1|-100|-999|\?|-|unknown|unk|none|n/?a|hidden|no.?label", re.IGNORECASE)
"""What stands for a label that a held-out split keeps to itself."""


def without_placeholders(
    data: Collection, settings: DataSettings, known: Known | None
) -> Collection:
    """A label such as -1 is no class, unless training has it."""
    labels, named = {item.label for item in data.items if item.label}, settings.missing_labels
    classes = {*known.classes} if known else set()
    if named is not None:
        gone = {label for label in labels if label in named} if named != ("none",) else set()
    else:
        gone = {label for label in labels - classes if UNLABELLED.fullmatch(label)}
        if hidden := {n for n in labels - classes if HIDDEN.fullmatch(n) or only_holds(n)}:
            trained = classes or {item.label or "" for item in data.items if item.split == "train"}
            gone |= hidden - trained
        if gone:
            log.warning(
                "%s: %s is read as a missing label. For a class, pass --data.missing-labels none",
                *(data.name, " or ".join(map(repr, sorted(gone)))),
            )
    if not gone:
        return data
    return replace(
        data, items=[i._replace(label=None) if i.label in gone else i for i in data.items]
    )


def labelled_part(
    data: Collection, settings: DataSettings, classes: Sequence[str] | None = None
) -> Collection:
    """Without the items that have no label, nor on request those of other than training's classes.

    Data of which nothing would be left stays whole, to be refused for what it lacks.
    """
    bare = [item.label is None for item in data.items]
    is_new = classes is None and data.indices("train")
    if is_new and not all(bare) and all(bare[at] for at in data.indices("train")):
        raise data.lacking_labels(" in its training split")
    data = _without(data, bare, "unlabelled", "items without a label:")
    if not settings.skip_unknown:
        return data
    known = {*(data.subset(data.indices("train")).classes if classes is None else classes)}
    are_odd = [not known.issuperset(item.labels) for item in data.items]
    return _without(data, are_odd, "unknown", "items of classes that training does not have:")


def _without(data: Collection, are_gone: list[bool], reason: str, why: str) -> Collection:
    if not any(are_gone) or all(are_gone):
        return data
    gone: list[Item] = [item for item, is_gone in zip(data.items, are_gone, strict=True) if is_gone]
    leave_out([item.name for item in gone], why)
    # On its own, so that the files that are left out are never opened.
    items = [item for item, is_gone in zip(data.items, are_gone, strict=True) if not is_gone]
    return replace(data, items=items, whole=None, account=data.account.counting(reason, len(gone)))
