"""Listing a folder: splits, then classes, then groups, then files."""

import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from partwhole.data.collection import Account, Collection, Item, Known, labelled_if_possible
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.folder_names import only_holds
from partwhole.data.layouts.place import TABLES, Place, suffix_of
from partwhole.data.split_names import SPLIT_NAMES, SplitName, split_in, splits_of
from partwhole.errors import DataError, leave_out, listed, offered

Route = tuple[str, ...]
"""The names of the folders from the top down to a file."""
Routes = dict[Route, Route]
"""For each folder that has items, what is still to be understood of its route."""


def read_folder(place: Place, kind: type[Kind], known: Known | None) -> Collection | None:
    if not place.is_folder:
        return None
    return read_files_in(place, kind.own_files(place.files, place.path, place.settings), known)


def read_files_in(place: Place, files: list[Path], known: Known | None) -> Collection:
    """Items from ROOT/[SPLIT/]CLASS/[GROUP/]FILE, or with CLASS/SPLIT as ModelNet has it.

    Files outside any class have no label.
    """
    every = [Item(str(path), path) for path in files] if known and not known.needs_labels else []
    bare = Collection(place.given, every, account=Account("a folder"))
    return labelled_if_possible(lambda: _labelled(place, files, bool(every)), bare, known)


def _labelled(place: Place, files: list[Path], keeps_all: bool) -> Collection:
    root, depth, start = place.path, place.settings.class_depth, len(place.path.parts)
    folders = [path.parts[start:-1] for path in files]
    parents = {folder[:end] for folder in {*folders} for end in range(len(folder))}
    aside = {
        path
        for path, folder in zip(files, folders, strict=True)
        if folder in parents and suffix_of(path) in TABLES and not keeps_all
    }
    leave_out(sorted(map(str, aside)), "files beside the classes:")
    kept = [(path, own) for path, own in zip(files, folders, strict=True) if path not in aside]
    # macOS stores accents decomposed, and a class must have one name everywhere.
    routes = {own: tuple(unicodedata.normalize("NFC", name) for name in own) for _, own in kept}
    routes, wrappers = _without_wrappers(routes, depth)
    routes, splits = _without_splits(routes, depth, root)
    outside = [str(path) for path, own in kept if own not in routes and not keeps_all]
    leave_out(outside, "files outside the splits:")
    if depth is None:
        routes = _without_inner_wrappers(routes)
        _require_one_depth(routes, root, 0 if splits else len(wrappers))
    items = []
    for path, own in (pair for pair in kept if pair[1] in routes or keeps_all):
        route, levels = routes.get(own, ()), depth or 1
        if 0 < len(route) < levels:
            raise DataError(
                f"{path} is not {levels} folders deep. Move it, or pass:\n"
                + offered("class_depth", [len(route)])
            )
        # One patient may have a folder in several classes.
        group = route[levels].casefold() if len(route) > levels else None
        label = sys.intern("/".join(route[:levels])) or None
        items.append(Item(str(path), path, label, splits.get(own, "train"), group))
    return _by_names(place, items) or Collection(
        place.given, items, account=_account(items, wrappers, bool(splits))
    )


def _account(items: Sequence[Item], wrappers: Route, is_split: bool) -> Account:
    has_labels = any(item.label for item in items)
    layout = "a folder for each class" if has_labels else "a folder without labels"
    layout += ", within each split" * (is_split and has_labels)
    layout += f", inside {'/'.join(wrappers)}" * bool(wrappers)
    starts = Counter(() if has_labels else filter(None, map(_start_of_name, items)))
    if not 2 <= len(starts) <= starts.total() / 3:
        return Account(layout)
    some = ", ".join(repr(name) for name, _ in starts.most_common(3))
    doubt = f"Its files' names start with words such as {some}. To take those as classes, pass:\n"
    return Account(layout, doubt=doubt + offered("layout", ["names"]))


def _start_of_name(item: Item) -> str | None:
    """cat, for cat.12.jpg or cat_12.jpg."""
    return re.sub(r"[-_. (]*\d.*", "", Path(item.name).stem) or None


def _by_names(place: Place, items: Sequence[Item]) -> Collection | None:
    if place.settings.layout != "names":
        return None
    named = [item._replace(label=_start_of_name(item)) for item in items]
    return Collection(place.given, named, account=Account("files whose names start with a class"))


def _without_wrappers(routes: Routes, depth: int | None) -> tuple[Routes, Route]:
    """One folder that holds all the others is no class, unless a depth needs it to be."""
    inner, wrappers = routes, list[str]()
    while len(tops := {route[0] for route in inner.values() if route}) == 1:
        if max(map(len, inner.values())) < 2 or (top := tops.pop()).lower() in SPLIT_NAMES:
            break
        inner = {own: route[1:] for own, route in inner.items()}
        wrappers.append(top)
    is_split = any(name.lower() in SPLIT_NAMES for r in inner.values() for name in r[:1])
    if depth and not is_split and not len(wrappers) >= depth < max(map(len, inner.values())):
        return routes, ()
    return inner, tuple(wrappers)


def _without_splits(
    routes: Routes, depth: int | None, root: Path
) -> tuple[Routes, dict[Route, SplitName]]:
    """Folders beside the splits are dropped, if the splits hold classes."""
    are_second = all(
        len(route) > 1 and route[1].lower() in SPLIT_NAMES for route in routes.values()
    )
    are_second &= not all(len(r) > 1 and r[0].lower() == r[1].lower() for r in routes.values())
    # A depth says that the folders below are groups, unless there are others below them still.
    if are_second and (depth is None or max(map(len, routes.values())) > 2):
        routes = {own: (split, name, *rest) for own, (name, split, *rest) in routes.items()}
    tops = {route[0] if route else "" for route in routes.values()}
    if not (splits := _splits_among(tops, has_depth=max(map(len, routes.values())) > 1)):
        return routes, {}
    has_classes = any(route[1:] and route[0] in splits for route in routes.values())
    if (others := sorted(tops - splits.keys())) and not has_classes:
        raise DataError(
            f"{root} has train, val or test folders, but also:\n"
            f"{listed([name or 'loose files' for name in others])}\n"
            "Move those into one of the splits, or out of the data."
        )
    inside = {own: route for own, route in routes.items() if route and route[0] in splits}
    # seg_train/seg_train may be all of seg_train, and no class of that name.
    doubled = splits.keys() - {route[0] for route in inside.values() if route[1:2] != route[:1]}
    return (
        {
            own: route[1 + (route[0] in doubled and len(splits) > 1) :]
            for own, route in inside.items()
        },
        {own: splits[route[0]] for own, route in inside.items()},
    )


def _splits_among(tops: set[str], *, has_depth: bool) -> dict[str, SplitName]:
    """Among other classes, "train" is a vehicle, and so is "bullet train" beside "test tube"."""
    found = splits_of(tops)
    exact = {name: split for name, split in found.items() if name.lower() in SPLIT_NAMES}
    if exact.keys() == tops:
        return exact
    alike = defaultdict[str, dict[str, SplitName]](dict)
    for name in sorted(found):
        alike[re.sub(r"\d| set$", "", split_in(name)[1]).strip()][name] = found[name]
    best = max(alike.values(), key=lambda own: len({*own.values()}), default={})
    if len({*best.values()}) > 1 and ("train" in best.values() or len({*exact.values()}) > 1):
        return best
    return found if has_depth and found.keys() == tops and len({*found.values()}) > 1 else {}


def _without_inner_wrappers(routes: Routes) -> Routes:
    """Such as images/ above the classes of a split, or as all that a class holds."""
    while max(map(len, routes.values())) > 1:
        below = defaultdict[str, set[str]](set)
        for route in filter(None, routes.values()):
            below[route[0]].update(route[1:2])
        holders = {
            name
            for name in below
            if only_holds(name) and (len(below[name]) != 1 or len(below) == 1)
        }
        classes = {name for name, own in below.items() if own and name not in holders}
        if holders and (classes or any(below[name] for name in holders)):
            fewer = {
                own: route[route[0] in holders :] if route else () for own, route in routes.items()
            }
        elif all(len(own) <= 1 for own in below.values()):
            fewer = {own: route[:1] + route[2:] for own, route in routes.items()}
        else:
            break
        routes = fewer
    return routes


def _require_one_depth(routes: Routes, root: Path, wrappers: int) -> None:
    own, route = max(routes.items(), key=lambda pair: len(pair[1]))
    if len(route) <= 1:
        return
    counts = [len({each[:depth] for each in routes.values() if each}) for depth in (1, len(route))]
    raise DataError(
        f"{root.joinpath(*own)} is deeper than the expected {root / 'CLASS' / 'FILE'}.\n"
        f"  If its class is {route[0]!r} (one of {counts[0]:,}) and {route[1]!r} is a group, such "
        "as a patient, pass --data.class-depth 1\n"
        f"  If its class is {'/'.join(route)!r} (one of {counts[1]:,}), "
        f"pass --data.class-depth {len(route) + wrappers}\n"
        f"  If {route[0]!r} holds the whole data set, give that folder instead."
    )
