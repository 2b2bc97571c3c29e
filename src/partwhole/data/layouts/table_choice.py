"""Which of a folder's tables are the data: one, or one for each split, perhaps in pieces."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from partwhole.data.collection import Known
from partwhole.data.layouts.place import AS_SPLITS, TABLES, Place, suffix_of
from partwhole.data.readers.compression import plain_name
from partwhole.data.split_names import SplitName, split_in, splits_of
from partwhole.errors import DataError, offered

NO_DATA = re.compile(
    r"(sample.?)?submission.*|readme.*|licen[cs]e.*|state|dataset.?(infos?|dict)|cache-.*|"
    r"(class|label).?(names|map\w*)",
    re.IGNORECASE,
)
A_LIST = re.compile(r"label|annotation|list|meta|ground.?truth", re.IGNORECASE)
PIECE = re.compile(r"\b(part |shard )?0\d\d+( of \d+)?\b|\b(part|shard) \d+\b")
MOST_TABLES = 2000


def tables_in(place: Place) -> list[Path]:
    """A .txt file may be an item, so it counts only by its name."""
    found = [
        path
        for path in place.beside
        if (suffix := suffix_of(path)) in TABLES
        and not NO_DATA.fullmatch(stem := plain_name(path).stem)
        and (suffix != ".txt" or split_in(stem)[0] or A_LIST.search(stem))
    ]
    return found if len(found) <= MOST_TABLES else []


def chosen_tables(
    tables: Sequence[Path], place: Place, known: Known | None, *, are_lists: bool
) -> dict[Path, SplitName | None]:
    """The training split's come first. Of several lists of files, the longest is taken."""
    sets = _sets(tables, place.path, are_lists=are_lists)
    first = next(split for split in ("train", None, "validation", "test") if split in sets)
    names = {
        name: files[0].relative_to(place.path).as_posix() for name, files in sets[first].items()
    }
    if wanted := place.settings.table:
        for split, own in sets.items():
            for name, files in own.items():
                if files[0].relative_to(place.path).as_posix().casefold() == wanted.casefold():
                    return _with_partners(sets, split, name)
    held = {name for split in sets if split not in (first, None) for name in sets[split]}
    best = [name for name in names if name in held] or [*names]
    best.sort(key=lambda name: -sum(path.stat().st_size for path in sets[first][name]))
    if (best[1:] and not (are_lists and first)) or (wanted and not known):
        lack = f"has no table {wanted!r}" if wanted else "holds several sets"
        choices = offered("table", [names[name] for name in best])
        raise DataError(f"{place.path} {lack}. Choose one:\n{choices}")
    return _with_partners(sets, first, best[0])


Sets = dict[SplitName | None, dict[str, list[Path]]]
"""For each split, the files of each set, by what is left of their names."""


def _stem(path: Path) -> str:
    return plain_name(path).name if suffix_of(path) in AS_SPLITS else plain_name(path).stem


def _sets(tables: Sequence[Path], root: Path, *, are_lists: bool) -> Sets:
    routes = {path: [*path.parent.relative_to(root).parts, _stem(path)] for path in tables}
    splits = splits_of({name for route in routes.values() for name in route})
    sets: Sets = defaultdict(lambda: defaultdict(list))
    for path, route in routes.items():
        split = next((splits[name] for name in reversed(route) if name in splits), None)
        name = " ".join(PIECE.sub("", split_in(name)[1]).strip() for name in route)
        sets[split][" ".join(name.split())].append(path)
    unnumbered = {re.sub(r"\d+", "", name) for name in sets.get(None, ())}
    if len(unnumbered) == 1 and len(sets[None]) > 2 and not are_lists:
        sets[None] = {"": [path for files in sets[None].values() for path in files]}
    for files in (files for own in sets.values() for files in own.values()):
        best = min(map(suffix_of, files), key=TABLES.index)
        files[:] = {plain_name(p): p for p in reversed(files) if suffix_of(p) == best}.values()
        files.reverse()
    return dict(sets)


def _with_partners(sets: Sets, first: SplitName | None, name: str) -> dict[Path, SplitName | None]:
    chosen: dict[Path, SplitName | None] = dict.fromkeys(sets[first][name], first)
    held: tuple[SplitName, ...] = ("validation", "test") if first else ()
    for split in (split for split in held if split in sets and split != first):
        is_lone = len(sets[first]) == 1 or len(sets[split]) == 1
        files = sets[split].get(name) or (next(iter(sets[split].values())) if is_lone else [])
        chosen |= dict.fromkeys(files, split)
    return chosen
