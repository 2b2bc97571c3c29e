"""Tables whose columns have types, as those of Parquet, of Python and of parsed numbers do."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.readers.rows import Rows
from partwhole.data.readers.tables import Body, Table, require_extent
from partwhole.errors import DataError

if TYPE_CHECKING:
    import polars as pl

ClassNames = Mapping[str, Sequence[str]]
"""For each column that holds numbers of classes, their names."""


@dataclass(frozen=True)
class Frame(Body):
    columns: "list[pl.Series | list[Any]]"
    """A list holds pictures, arrays or lists."""
    lines: Array

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def numeric(self) -> list[int]:
        return [at for at in range(self.width) if self._has_number(at)]

    def _has_number(self, at: int) -> bool:
        if isinstance(cells := self.columns[at], list):
            return False
        if cells.dtype.is_numeric():
            return cells.null_count() < len(cells)
        return bool(self._as_rows(at).is_number.any())

    def _as_rows(self, at: int) -> Rows:
        import polars as pl

        cells = self.columns[at]
        if isinstance(cells, list):
            cells = pl.Series([*map(_written, cells)], dtype=pl.String)
        elif cells.dtype == pl.Boolean:
            cells = cells.cast(pl.String).str.to_titlecase()
        cells = cells.cast(pl.String).fill_null("").str.strip_chars()
        return Rows(cells, np.ones(len(self), int), self.lines, "")

    def column(self, at: int) -> list[str]:
        return self._as_rows(at).cells.to_list() if at < self.width else [""] * len(self)

    def objects(self, at: int) -> list[Any] | None:
        return cells if isinstance(cells := self.columns[at], list) else None

    def matrix(self, columns: Sequence[int], path: Path | None) -> Array:
        import polars as pl

        def numbers(at: int) -> "pl.Series":
            if not isinstance(cells := self.columns[at], list) and cells.dtype.is_numeric():
                return cells.cast(pl.Float64)
            return pl.Series(self._as_rows(at).matrix([0], path)[:, 0])

        frame = pl.DataFrame({str(place): numbers(at) for place, at in enumerate(columns)})
        return frame.to_numpy(order="c", writable=True).reshape(len(self), len(columns))

    def head(self, count: int) -> "Frame":
        return Frame([cells[:count] for cells in self.columns], self.lines[:count])


def as_table(columns: Mapping[Any, Any], path: Path, classes: ClassNames) -> Table:
    """From sequences of one length. Rows with nothing in them are dropped."""
    import polars as pl

    typed = [_typed(cells, classes.get(name)) for name, cells in columns.items()]
    if len({*map(len, typed)}) > 1:
        raise DataError(f"{path} has columns of different lengths. Give each a cell for each row.")
    if not (typed and len(typed[0])):
        raise DataError(f"{path} has no rows.")
    lines = 1 + np.arange(len(typed[0]))
    series = [cells for cells in typed if isinstance(cells, pl.Series)]
    if len(series) == len(typed) > 1 and all(cells.null_count() for cells in series):
        is_kept = np.any([cells.is_not_null().to_numpy() for cells in series], 0)
        typed, lines = [cells.filter(is_kept) for cells in series], lines[is_kept]
    return Table(path, [str(name).strip() for name in columns], Frame(typed, lines))


def from_records(records: Sequence[Mapping[Any, Any]], path: Path, classes: ClassNames) -> Table:
    names = dict.fromkeys(name for record in records for name in record)
    require_extent(len(records), len(records) * len(names), path)
    return as_table({name: [own.get(name) for own in records] for name in names}, path, classes)


def _typed(cells: Any, classes: Sequence[str] | None) -> "pl.Series | list[Any]":
    import polars as pl

    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "iuf":
        cells = pl.Series(cells, nan_to_null=True)
    if isinstance(cells, pl.Series):
        if cells.dtype.is_integer() and classes:
            cells = cells.to_list()
        elif cells.dtype in (pl.List, pl.Array) and _holds_measurements(cells):
            return [None if own is None else _as_array(own) for own in cells]
        else:
            is_plain = cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean)
            return cells if is_plain else _typed(cells.to_list(), classes)
    values = [_named(value, classes) if classes else value for value in map(_scalar, cells)]
    types = {*map(type, values)} - {type(None)}
    if any(hasattr(each, "__len__") or hasattr(each, "size") for each in types - {str}):
        return values
    if float in types and types <= {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _holds_measurements(cells: "pl.Series") -> bool:
    inner: Any = cells.dtype
    while hasattr(inner, "inner"):
        inner = inner.inner
    return bool(inner.is_float())


def _as_array(cell: "pl.Series") -> Any:
    return cell.to_list() if cell.dtype.is_nested() else cell.to_numpy()


def _scalar(value: Any) -> Any:
    """Python's own form of a number from NumPy or torch, and None for one that is missing."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    is_missing = type(value).__name__ in ("NAType", "NaTType")
    return None if is_missing or (isinstance(value, float) and math.isnan(value)) else value


def _named(value: Any, classes: Sequence[str]) -> Any:
    """A number that names no class, as -1 does not, is a missing label."""
    if getattr(value, "ndim", 0) or isinstance(value, list):
        return [_named(_scalar(each), classes) for each in value]
    if isinstance(value, int):
        return classes[value] if 0 <= value < len(classes) else None
    return value


def _written(cell: Any) -> str | None:
    """A short list as a spreadsheet's cell would hold it."""
    if isinstance(cell, str) or cell is None:
        return cell
    if getattr(cell, "ndim", 0) == 1 or isinstance(cell, list | tuple | set):
        values = [*map(_scalar, cell)]
        return str(values[0]) if _is_lone(values) else json.dumps(values, default=str)
    return str(cell) if isinstance(cell, int | float) else type(cell).__name__


def _is_lone(values: Sequence[Any]) -> bool:
    return len(values) == 1 and isinstance(values[0], int | float)


def class_names(features: Any) -> ClassNames:
    """From Hugging Face's description of the columns, as objects or as JSON."""

    def names(feature: Any) -> Any:
        if isinstance(feature, list):
            return names(feature[0])
        own = feature if isinstance(feature, Mapping) else getattr(feature, "__dict__", {})
        found = own.get("names", getattr(feature, "names", None))
        return found or (own.get("feature") and names(own["feature"]))

    described = features.items() if isinstance(features, Mapping) else ()
    return {name: [*map(str, found)] for name, own in described if (found := names(own))}
