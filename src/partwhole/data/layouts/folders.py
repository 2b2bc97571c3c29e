"""Listing a folder: splits, then classes, then groups, then files."""

import sys
import unicodedata
from pathlib import Path

from partwhole.data.collection import SPLIT_NAMES, Item, Known, labelled_if_possible
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.place import Place
from partwhole.errors import DataError, listed


def read_folder(place: Place, kind: type[Kind], known: Known | None) -> list[Item] | None:
    """Items from ROOT/[SPLIT/]CLASS/[GROUP/]FILE, or with CLASS/SPLIT as ModelNet has it.

    Files outside any class have no label.
    """
    if not (root := place.path).is_dir():
        return None
    files, depth = kind.own_files(place.files, root, place.settings), place.settings.class_depth
    bare = [Item(str(path), path) for path in files] if known else []
    return labelled_if_possible(lambda: _labelled(root, files, depth), bare, known)


def _labelled(root: Path, files: list[Path], class_depth: int | None) -> list[Item]:
    # macOS stores accents decomposed, and a class must have one name everywhere.
    routes = [
        [unicodedata.normalize("NFC", n) for n in path.parts[len(root.parts) : -1]]
        for path in files
    ]
    are_splits = all(len(route) > 1 and route[1].lower() in SPLIT_NAMES for route in routes)
    # A depth says that the folders below are groups, unless there are others below them still.
    if are_splits and (class_depth is None or max(map(len, routes)) > 2):
        routes = [[split, name, *rest] for name, split, *rest in routes]
    is_split = _is_split(root, {route[0] if route else "" for route in routes})
    splits = [SPLIT_NAMES[route.pop(0).lower()] if is_split else "train" for route in routes]
    depth = class_depth or _only_depth(root, files, routes)
    items = []
    for path, route, split in zip(files, routes, splits, strict=True):
        if 0 < len(route) < depth:
            raise DataError(f"{path} is not {depth} folders deep. Lower --data.class-depth.")
        # One patient may have a folder in several classes.
        group = route[depth].casefold() if len(route) > depth else None
        label = sys.intern("/".join(route[:depth])) or None
        items.append(Item(str(path), path, label, split, group))
    return items


def _is_split(root: Path, tops: set[str]) -> bool:
    """Whether the top folders are splits. Among other classes, "train" alone is a vehicle."""
    splits = {SPLIT_NAMES[name.lower()] for name in tops if name.lower() in SPLIT_NAMES}
    others = sorted(name or "loose files" for name in tops if name.lower() not in SPLIT_NAMES)
    if others and len(splits) > 1:
        raise DataError(
            f"{root} has train, val or test folders, but also:\n{listed(others)}\n"
            "Move those into one of the splits, or out of the data."
        )
    return not others


def _only_depth(root: Path, files: list[Path], routes: list[list[str]]) -> int:
    deepest = max(range(len(files)), key=lambda index: len(routes[index]))
    route = routes[deepest]
    if len(route) <= 1:
        return 1
    counts = [len({tuple(each[:depth]) for each in routes if each}) for depth in (1, len(route))]
    raise DataError(
        f"{files[deepest]} is deeper than the expected {root / 'CLASS' / 'FILE'}.\n"
        f"  If its class is {route[0]!r} (one of {counts[0]:,}) and {route[1]!r} is a group, such "
        "as a patient, pass --data.class-depth 1.\n"
        f"  If its class is {'/'.join(route)!r} (one of {counts[1]:,}), "
        f"pass --data.class-depth {len(route)}.\n"
        f"  If {route[0]!r} holds the whole data set, give that folder instead."
    )
