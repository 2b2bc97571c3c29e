"""Items from named arrays, such as x and y, or train_images and train_labels."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwhole.data.collection import Account, Array, Collection, Item, Known
from partwhole.data.layouts.array_labels import group_names, label_fields_of, label_names, plain
from partwhole.data.layouts.array_names import Chosen, chosen_arrays, parsed
from partwhole.data.readers.arrays import as_content
from partwhole.data.split_names import SplitName, splits_of
from partwhole.errors import DataError, leave_out, offered
from partwhole.settings import DataSettings

FromString = Callable[[str], Path | Array]
ORDER: tuple[SplitName | None, ...] = None, "train", "validation", "test"


class Arrays(NamedTuple):
    arrays: Mapping[str, Any]
    """One may be loaded only when it is asked for."""
    name: str = "the data"
    classes: Sequence[str] | None = None
    """The names of the labels' numbers."""


def array_items(
    arrays: Mapping[str, Any], name: str, classes: Sequence[str] | None = None
) -> list[Item]:
    return [*read_arrays(Arrays(arrays, name, classes), Path, DataSettings(), None).items]


def read_arrays(
    given: Arrays, from_string: FromString, settings: DataSettings, known: Known | None
) -> Collection:
    """Rows count through all splits. `from_string` tells what a string stands for."""
    arrays, name, classes = given
    chosen, doubt = chosen_arrays(map(str, arrays), name, settings)
    chosen = _with_items(chosen, given)
    named = [key for own in chosen.values() for key in own.get("classes", ())]
    classes = classes or _class_names(arrays, named, chosen, known)
    items, columns = list[Item](), dict[str, list[str]]()
    for split in (split for split in ORDER if "x" in chosen.get(split, ())):
        keys = {role: own for role, own in chosen[split].items() if role != "classes"}
        items += _items(given._replace(classes=classes), keys, split, len(items), from_string)
        for role, own in keys.items():
            columns.setdefault(role, []).extend(own)
    used = {*named[: bool(classes)], *(key for own in columns.values() for key in own)}
    leave_out(unread := [str(key) for key in arrays if key not in used], f"arrays of {name}:")
    if unread and "y" not in columns and not doubt:
        names = dict.fromkeys(parsed(key).words for key in unread)
        doubt = "None of its arrays is named y. Choose one:\n" + offered("label_column", names)
    told = {role: ", ".join(own) for role, own in columns.items()}
    return Collection(name, items, account=Account("arrays", (), told, doubt=doubt))


def _with_items(chosen: Chosen, given: Arrays) -> Chosen:
    """Where no name tells, the items are the one array that has several axes."""
    splits = [split for split in chosen if "x" in chosen[split]]
    if None in splits and "train" in splits:
        ranks = [parsed(chosen[split]["x"][0]).rank for split in (None, "train")]
        if ranks[0] > ranks[1]:
            return {split: own for split, own in chosen.items() if split or "x" not in own}
    elif splits:
        return chosen
    keys = [*map(str, given.arrays)]
    deep = [] if splits else [key for key in keys if getattr(given.arrays[key], "ndim", 0) > 1]
    if len(deep) == 1:
        return chosen | {None: chosen.get(None, {}) | {"x": deep}}
    step = f"\nOr choose the items:\n{offered('path_column', deep)}" * bool(deep)
    raise DataError(
        f"{given.name} holds the arrays {', '.join(keys) or '(none)'}.\n"
        f"Expected either x and y, or x_train, y_train, x_test and y_test.{step}"
    )


def _class_names(
    arrays: Mapping[str, Any], named: list[str], chosen: Chosen, known: Known | None
) -> list[str] | None:
    """An array `classes` holds the labels themselves, unless another does."""
    if not named or np.ndim(values := plain(arrays[named[0]])) != 1:
        return None
    if not any("y" in own for own in chosen.values()):
        for own in chosen.values():
            if "x" in own and "classes" in own and len(values) == len(arrays[own["x"][0]]):
                own["y"] = own.pop("classes")
        return None
    if np.asarray(values).dtype.kind not in "US":
        return None
    names = [name or "" for name in label_names(values, named[0])]
    is_new = not (known and known.classes) or not {*names}.isdisjoint(known.classes)
    return names if is_new and len({*names}) == len(names) else None


def _items(
    given: Arrays,
    keys: dict[str, list[str]],
    split: SplitName | None,
    start: int,
    from_string: FromString,
) -> list[Item]:
    arrays, name, classes = given

    def whole(role: str) -> Any:
        pieces = [plain(arrays[key]) for key in keys[role]]
        return np.concatenate(pieces) if pieces[1:] else pieces[0]

    told = {role: f"{own[0]} in {name}" for role, own in keys.items()}
    if getattr(x := whole("x"), "ndim", 1) == 0 or not hasattr(x, "__iter__") or isinstance(x, str):
        raise DataError(f"{told['x']} is one value. Expected a row for each item.")
    is_plain = isinstance(x, np.ndarray) and x.ndim > 1 and x.dtype.kind in "buif"
    rows = (
        [*x] if is_plain else [from_string(r) if isinstance(r, str) else as_content(r) for r in x]
    )
    count = len(rows)
    labels = label_fields_of(whole("y"), rows, told["y"], classes) if "y" in keys else [{}] * count
    if len(labels) != count:
        raise DataError(
            f"{name} has {count:,} items in {keys['x'][0]}, "
            f"but {len(labels):,} labels in {keys['y'][0]}."
        )
    groups = (
        group_names(whole("groups"), count, told["groups"]) if "groups" in keys else [None] * count
    )
    splits = [split or "train"] * count
    if "split" in keys:
        cells = [cell or "" for cell in label_names(whole("split"), told["split"])]
        if len(cells) == count and (found := splits_of({*cells})).keys() == {*cells}:
            splits = [found[cell] for cell in cells]
        else:
            del keys["split"]
    return [
        Item(str(row) if isinstance(row, Path) else at, row, split=own, group=group, **label)
        for at, (row, label, group, own) in enumerate(
            zip(rows, labels, groups, splits, strict=True), start
        )
    ]
