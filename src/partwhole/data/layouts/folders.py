"""Listing a folder: splits, then classes, then groups, then files."""

import logging
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from partwhole.data.collection import SPLIT_NAMES, Item, Known, labelled_if_possible, natural_order
from partwhole.data.kinds.images import ImageFormat
from partwhole.data.layouts.masks import without_masks
from partwhole.data.source import Preprocessing
from partwhole.errors import DataError, listed
from partwhole.settings import DataSettings

log = logging.getLogger("partwhole")

CLUTTER = re.compile(
    r"\..*|icon\r|dicomdir|(eh)?thumbs\.db|desktop\.ini|__macosx|__pycache__|@eadir"
    r"|\$recycle\.bin|#recycle|system volume information|lost\+found",
    re.IGNORECASE | re.DOTALL,
)
ABOUT = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
LEFTOVER_FILE = re.compile(
    r"~\$.*|.*(~|\.(bak|tmp|swp|crdownload|part)|[:\uf03a]zone\.identifier)", re.IGNORECASE
)


def _list_files(root: Path, kind: type[Preprocessing]) -> list[Path]:
    """The files below `root` that can be read, in a stable order. Others are reported."""
    files, suffixes = list(walk(root)), kind.suffixes
    found = [path for path in files if path.suffix.lower() in suffixes or kind.recognises(path)]
    if not found:
        raise DataError(
            f"{root} holds no files that this model reads ({', '.join(sorted(suffixes))}).\n"
            f"Expected {root / 'CLASS' / 'FILE'} or {root / 'train' / 'CLASS' / 'FILE'}."
        )
    if kind.noun == "texts":  # A README beside the class folders is about the data.
        found = [p for p in found if p.parent != root or not ABOUT.match(p.name)] or found
    elif any(path.suffix.lower() != ".txt" for path in found):  # Then so is any text.
        found = [path for path in found if path.suffix.lower() != ".txt"]
    if len(found) < len(files):
        others = sorted(map(str, set(files).difference(found)))
        log.warning("Left out, as not of a type that this model reads:\n%s", listed(others, 3))
    return found


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise DataError(f"{folder} links to a folder that contains it. Remove the link.")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: natural_order(entry.name))
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}.") from error
    if above and _holds_results(entries):
        return
    entries = [entry for entry in entries if not CLUTTER.fullmatch(entry.name)]
    if above and not entries:
        log.warning("%s is empty.", folder)
    for entry in entries:
        if entry.is_dir():
            yield from walk(Path(entry.path), (*above, real))
        elif not LEFTOVER_FILE.fullmatch(entry.name):
            yield Path(entry.path)


def _holds_results(entries: list[os.DirEntry[str]]) -> bool:
    """A run or a comparison may be written inside its own data."""
    names = {entry.name for entry in entries}
    return "terms.json" in names or (
        "run.json" in names and not names.isdisjoint(("checkpoint", "model.safetensors"))
    )


def read_folder(
    root: Path, kind: type[Preprocessing], settings: DataSettings, known: Known | None = None
) -> list[Item]:
    """Items from ROOT/[SPLIT/]CLASS/[GROUP/]FILE, or with CLASS/SPLIT as ModelNet has it.

    Files outside any class have no label.
    """
    files = _list_files(root, kind)
    if kind is ImageFormat and not settings.keep_masks:
        files = without_masks(files, root)
    bare = [Item(str(path), path) for path in files] if known else []
    return labelled_if_possible(lambda: _labelled(root, files, settings.class_depth), bare, known)


def _labelled(root: Path, files: list[Path], class_depth: int | None) -> list[Item]:
    # macOS stores accents decomposed, and a class must have one name everywhere.
    routes = [
        [unicodedata.normalize("NFC", name) for name in path.relative_to(root).parts[:-1]]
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
