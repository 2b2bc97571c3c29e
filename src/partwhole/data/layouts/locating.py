"""Finding the files that a table names: by their paths, or by bare ids in the folders nearby."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from partwhole.data.kinds.images.masks import FOLDER
from partwhole.data.layouts.labels import tidy
from partwhole.data.layouts.place import CLUTTER, TABLES, Place, suffix_of
from partwhole.data.split_names import SplitName, split_in
from partwhole.errors import DataError, listed, offered

ABOUT_THE_DATA = re.compile(
    r"meta(data)?|annotations?|labels?|splits?|lists?|csvs?|tables?|imagesets", re.IGNORECASE
)
"""A folder of tables, whose files lie beside it."""
DEEPEST, MOST_FOLDERS, CELLS_TRIED = 4, 50_000, 16


class Wanted(NamedTuple):
    """A cell, and what else its row says of the file."""

    given: str
    split: SplitName | None = None
    label: str = ""


class Locator:
    def __init__(self, table: Place, is_item: Callable[[Path], bool] = bool) -> None:
        self.folder, self._known = table.path.parent, table.nearby
        self.is_item, self._names_in = is_item, cache(_listing)

    def finds(self, cells: Sequence[str]) -> bool:
        """Whether most name a file."""
        some = _some(cells)
        return self._are_direct(some) or 2 * sum(bool(self._nearby(c)) for c in some) > len(some)

    def all(self, rows: Sequence[Wanted], folder: str | None) -> list[Path]:
        """A file that is nowhere gets the path that it was given, for the error to name."""
        if self._are_direct(_some([row.given for row in rows])):
            return [self.direct(row.given) for row in rows]
        choices = [self._nearby(row.given) for row in rows]
        tests: list[Callable[[Path, Wanted], bool]] = [
            lambda path, row: row.split in _splits_along(path.parent, self._root),
            lambda path, row: row.label.casefold() == path.parent.name.casefold(),
            lambda path, _: f"/{folder}/".casefold() in f"/{path.as_posix()}".casefold(),
        ]
        for test in tests:
            if any(own[1:] for own in choices):
                choices = _narrowed(choices, rows, test)
        if doubted := next((own for own in choices if own[1:]), None):
            raise self._doubt(rows[choices.index(doubted)].given, doubted)
        pairs = zip(rows, choices, strict=True)
        return [own[0] if own else self.folder / _plain(row.given) for row, own in pairs]

    def direct(self, given: str) -> Path:
        """As Windows would find it. A path from another computer is found by its longest ending."""
        plain = _plain(given)
        if os.path.isfile(direct := self.folder / os.path.expanduser(plain)):  # noqa: PTH111, PTH113
            return direct
        is_foreign = re.match(r"[A-Za-z]:/|/", plain.as_posix())
        # Never by its bare name, which a file of another class may have too.
        for skipped in range(1, max(len(plain.parts) - 1, 2)) if is_foreign else [0]:
            path = self.folder
            for name in plain.parts[skipped:]:
                matches = self._names_in(path).get(_key(name), [])
                if len(matches) > 1 and name not in matches:
                    matches = [own for own in matches if self.is_item(path / own)] or matches
                    if len(matches) > 1:
                        raise self._doubt(given, [path / own for own in matches])
                path = path / (name if name in matches or not matches else matches[0])
            if os.path.isfile(path):  # noqa: PTH113
                return path
        return direct

    def _are_direct(self, some: Sequence[str]) -> bool:
        try:
            return 2 * sum(os.path.isfile(self.direct(c)) for c in some) > len(some)  # noqa: PTH113
        except DataError:
            return True

    @cached_property
    def _root(self) -> Path:
        is_aside = ABOUT_THE_DATA.fullmatch(self.folder.absolute().name)
        return Path(os.path.normpath(self.folder / "..")) if is_aside else self.folder

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        if found := self._known:
            return found
        top = len(self._root.parts)
        for folder, below, names in islice(os.walk(self._root, followlinks=True), MOST_FOLDERS):
            is_deep = len((own := Path(folder)).parts) - top >= DEEPEST or "run.json" in names
            below[:] = () if is_deep else sorted(n for n in below if not CLUTTER.fullmatch(n))
            for name in sorted(name for name in names if not CLUTTER.fullmatch(name)):
                path = own / name
                for key in _keys(name):
                    found.setdefault(key, []).append(path)
        return found

    def _nearby(self, given: str) -> list[Path]:
        """The files whose paths end as this does, if not in all of it then in two names."""
        *above, name = [*map(_key, _plain(given).parts)] or [""]
        found = [
            path
            for path in self._index.get(name, ())
            if not above or _key(path.parent.name) == above[-1]
        ]
        if not found[1:]:
            return found
        tests: list[Callable[[Path], object]] = [
            lambda path: [*map(_key, path.parts[-1 - len(above) : -1])] == above,
            self.is_item,
            lambda path: suffix_of(path) not in (*TABLES, ".xml"),
            lambda path: not any(map(FOLDER.fullmatch, path.parts[len(self._root.parts) : -1])),
        ]
        for test in tests:
            found = (found[1:] and [*filter(test, found)]) or found
        return found

    def _doubt(self, given: str, choices: Sequence[Path]) -> DataError:
        folders = [path.parent.relative_to(self._root).as_posix() for path in choices]
        step = "Write its whole name in the table."
        if len({*folders}) == len(folders):
            ranked = sorted(folders, key=lambda name: split_in(name)[0] != "train")
            step = f"Write the folder in the table, or choose it:\n{offered('folder', ranked)}"
        return DataError(f"{given} could be any of these:\n{listed([*map(str, choices)])}\n{step}")


def _narrowed(
    choices: list[list[Path]], rows: Sequence[Wanted], test: Callable[[Path, Wanted], bool]
) -> list[list[Path]]:
    """A test that most rows of a split pass binds them all, or a lost file would be another's."""
    kept = [[p for p in own if test(p, row)] for own, row in zip(choices, rows, strict=True)]
    votes = defaultdict[str | None, int](int)
    for own, row in zip(kept, rows, strict=True):
        votes[row.split] += 1 if own else -1
    return [
        own if votes[row.split] > 0 else every
        for own, every, row in zip(kept, choices, rows, strict=True)
    ]


@lru_cache(1024)
def _splits_along(folder: Path, root: Path) -> set[SplitName]:
    names = folder.parts[len(root.parts) :]
    return {split for name in names if (split := split_in(name)[0])}


def _some(cells: Sequence[str]) -> list[str]:
    return [*filter(None, cells[:: max(len(cells) // CELLS_TRIED, 1)])]


def _plain(given: str) -> Path:
    return Path(given.replace("\0", "").strip("\"'").replace("\\", "/"))


def _key(name: str) -> str:
    """A spreadsheet drops the zeros in front of a number."""
    return name.lstrip("0") or "0" if name.isdecimal() else tidy(name).casefold()


def _keys(name: str) -> set[str]:
    return {_key(name), _key(name.rpartition(".")[0] or name)}


def _listing(folder: Path) -> dict[str, list[str]]:
    """The names in a folder, by their spelling without case, and without their suffix too."""
    names = defaultdict(list)
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():  # noqa: PTH112, PTH208
        for key in _keys(name):
            names[key].append(name)
    return names
