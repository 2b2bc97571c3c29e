"""What only a finder reads: a lone crop, and tables of the objects that scenes hold."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from partwhole.data.collection import Account, Collection, Item, Known
from partwhole.data.kinds.base import Kind
from partwhole.data.kinds.pieces import PieceKind
from partwhole.data.kinds.scenes import SceneKind
from partwhole.data.layouts.columns import chosen_columns, heading
from partwhole.data.layouts.labels import label_key, tidy
from partwhole.data.layouts.locating import Locator
from partwhole.data.layouts.place import Place
from partwhole.data.readers.delimited import plain_lines
from partwhole.errors import DataError, nearest

POSE = "x", "y", "angle", "scale"
COUNT = "count", "counts", "number", "n", "quantity", "qty"
MOST_OBJECTS = 1_000_000
Row = tuple[str, list[list[float]]]
"""A file's name, and some of its objects."""


def read_lone_crop(place: Place, kind: type[Kind], known: Known | None) -> Collection | None:
    """One picture is a data set for the models that learn from one."""
    is_crop = (
        issubclass(kind, SceneKind | PieceKind)
        and place.path.is_file()
        and kind.holds_item(place.path)
    )
    crop = [Item(place.given, place.path)]
    return Collection(place.given, crop, account=Account("one picture")) if is_crop else None


def read_scene_table(place: Place, kind: type[Kind], known: Known | None) -> Collection | None:
    """Counts, in a column for each class or a row for each, or else a row for each object."""
    if not (issubclass(kind, SceneKind) and known and place.is_table):
        return None
    table = _Table(place, known.classes)
    if "path" not in table.roles or (rows := table.rows()) is None:
        return None
    locator, scenes = Locator(place, kind.holds_item), dict[Path, list[list[float]]]()
    for given, objects in rows:
        path = locator.direct(given)
        # `find` writes paths as it was given them.
        path = path if path.is_file() or not Path(given).is_file() else Path(given)
        scenes.setdefault(path, []).extend(objects)
    items = [
        Item(str(path), path, objects=np.array(objects).reshape(-1, 1 + len(POSE)))
        for path, objects in scenes.items()
    ]
    return Collection(place.given, items, account=Account("a table of the objects in scenes"))


class _Table:
    def __init__(self, place: Place, classes: Sequence[str]) -> None:
        table, self.classes = place.listed, classes
        self.path, self.header, self.body = table.path, table.header, table.body
        self.headings = [heading(cell.partition("(")[0]) for cell in self.header]
        self.roles = chosen_columns(table, place.settings, ["path", "label"])

    def rows(self) -> list[Row] | None:
        """None if it is only a list of files, with or without a label for each."""
        counts = [at for at, name in enumerate(self.headings) if name in COUNT]
        if "label" not in self.roles:
            return self._wide(counts)
        if {"x", "y"} <= {*self.headings}:
            poses = zip(*map(self._pose_column, POSE), strict=True)
            rows = zip(self._files(), self._labels(), poses, strict=True)
            return [(file, [] if at is None else [[at, *pose]]) for file, at, pose in rows]
        if not counts:
            return None
        counted = zip(self._files(), self._labels(), self._counts(counts[0]), strict=True)
        return [(file, [] if at is None else _unplaced(at, count)) for file, at, count in counted]

    def _wide(self, counts: list[int]) -> list[Row] | None:
        named = {
            at: self._class(cell) for at, cell in enumerate(self.header) if at != self.roles["path"]
        }
        columns = {at: index for at, index in named.items() if index is not None}
        if not columns and counts and len(self.classes) == 1:
            columns = {counts[0]: 0}
        if not any(named) and not columns:
            return None
        if missing := [name for at, name in enumerate(self.classes) if at not in columns.values()]:
            others = [self.header[at] for at in named.keys() - columns.keys()]
            guess = nearest(missing[0], others)
            raise DataError(
                f"{self.path} has no column of counts for the class {missing[0]!r}."
                + (f" Is it {guess!r}?" if guess else "")
                + "\nGive a column for each class, or the columns path, label, x and y."
            )
        if len(columns) > len(self.classes):
            raise DataError(f"{self.path} has two columns for one class. Keep one.")
        if twice := [file for file, n in Counter(self._files()).items() if n > 1]:
            raise DataError(f"{self.path} counts {twice[0]} twice. Keep one row.")
        cells = zip(self._files(), *map(self._counts, columns), strict=True)
        return [
            (
                file,
                [o for at, n in zip(columns.values(), own, strict=True) for o in _unplaced(at, n)],
            )
            for file, *own in cells
            if label_key(file).rstrip(":") not in ("total", "sum")
        ]

    def _class(self, cell: str) -> int | None:
        for spelled in tidy, label_key, heading:
            names = [*map(spelled, self.classes)]
            if (name := spelled(cell.removeprefix("'"))) and names.count(name) == 1:
                return names.index(name)
        return None

    def _cells(self, at: int) -> Iterator[tuple[int, str]]:
        return zip(self.body.lines.tolist(), self.body.values(at), strict=True)

    def _files(self) -> Iterator[str]:
        for line, cell in self._cells(self.roles["path"]):
            if not cell:
                raise DataError(
                    f"{self.path}, line {line:,}, names no file. Fill it in, or remove it."
                )
            yield cell

    def _labels(self) -> Iterator[int | None]:
        """A row without one stands for a scene with no objects."""
        index_of = cache(self._class)
        for line, cell in self._cells(self.roles["label"]):
            if cell and index_of(cell) is None:
                raise DataError(
                    f"{self.path}, line {line:,}, has the class {cell!r}, which the run does not "
                    f"know. It knows: {', '.join(self.classes)}."
                )
            yield index_of(cell)

    def _numbers(self, at: int) -> Iterator[tuple[int, float]]:
        for line, cell in self._cells(at):
            try:
                value = float("".join(plain_lines(cell)).replace(",", ".").rstrip("°") or "nan")
            except ValueError:
                raise self._wrong(line, at, "a number") from None
            yield line, value

    def _pose_column(self, name: str) -> Iterator[float]:
        if name not in self.headings:
            yield from [math.nan] * len(self.body)
            return
        at = self.headings.index(name)
        for (line, value), label in zip(self._numbers(at), self._labels(), strict=True):
            if label is None and name == "x" and not math.isnan(value):
                raise DataError(f"{self.path}, line {line:,}, has no class. Fill it in.")
            is_left_out = math.isnan(value) and (label is None or name not in "xy")
            if not (is_left_out or (math.isfinite(value) and (name != "scale" or value > 0))):
                raise self._wrong(line, at, "a number" + " above zero" * (name == "scale"))
            yield value

    def _counts(self, at: int) -> Iterator[int]:
        """An empty cell counts none."""
        for line, value in self._numbers(at):
            if not math.isnan(value) and not (0 <= value <= MOST_OBJECTS and value % 1 == 0):
                raise self._wrong(line, at, f"a whole number from 0 to {MOST_OBJECTS:,}")
            yield 0 if math.isnan(value) else int(value)

    def _wrong(self, line: int, at: int, wanted: str) -> DataError:
        return DataError(f"{self.path}, line {line:,}: {self.header[at]!r} must be {wanted}.")


def _unplaced(index: int, count: int) -> list[list[float]]:
    return [[index, *[math.nan] * len(POSE)]] * count
