"""The cells of separated text. Labels, texts, signals and rows of points all come this way."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.readers.quotes import records
from partwhole.data.readers.tables import MISSING, Body, require_extent
from partwhole.errors import DataError

if TYPE_CHECKING:
    import polars as pl

NO_NUMBER = f"(?i)^({MISSING.pattern}|na|\\?)$"


@dataclass(frozen=True)
class Rows(Body):
    """Rows of any widths, laid end to end. None is blank, and no cell has spaces around it."""

    cells: "pl.Series"
    widths: Array
    lines: Array
    separator: str

    @classmethod
    def of(cls, text: str, separator: str, path: Path, *, is_guess: bool = False) -> "Rows":
        import polars as pl

        require_extent(count := text.count("\n"), count + text.count(separator), path)
        if '"' in text:
            starts, quoted = zip(*records(text, separator, path, is_guess=is_guess), strict=True)
            cells = pl.Series([cell for row in quoted for cell in row or [""]], dtype=pl.String)
            widths, lines = np.array([len(row) or 1 for row in quoted]), np.array(starts)
        else:
            rows = pl.Series([text]).str.split("\n").explode()
            if separator == " ":
                rows = rows.str.strip_chars().str.replace_all(r"\s\s+|\t", " ")
            cells = (rows := rows.str.split(separator)).explode().str.strip_chars()
            widths, lines = rows.list.len().to_numpy().astype(int), 1 + np.arange(len(rows))
        found = cls(cells, widths, lines, separator)
        if "```" not in text:
            return found.where(found.filled > 0)
        # A table that was copied from a chat or a README has a fence.
        is_fence = found.cells.gather(found.starts).str.contains(r"^```\w*$").to_numpy()
        return found.where(found.filled > is_fence)

    @property
    def width(self) -> int:
        return int(self.widths.max(initial=0))

    @property
    def numeric(self) -> list[int]:
        return list(np.flatnonzero(np.bincount(self.places[self.is_number])).tolist())

    def __getitem__(self, at: int) -> list[str]:
        return self.cells.slice(int(self.starts[at]), int(self.widths[at])).to_list()

    @cached_property
    def starts(self) -> Array:
        return np.append(0, self.widths.cumsum())[:-1]

    @cached_property
    def places(self) -> Array:
        """The column of each cell."""
        return np.asarray(np.arange(len(self.cells)) - self.starts.repeat(self.widths))

    @cached_property
    def is_filled(self) -> Array:
        return (self.cells != "").to_numpy()

    @property
    def filled(self) -> Array:
        return self.count(self.is_filled)

    @cached_property
    def has_comma(self) -> Array:
        return self.cells.str.contains(",", literal=True).to_numpy()

    @cached_property
    def numbers(self) -> "pl.Series":
        """Null for a cell that is no number. A comma may be the decimal mark."""
        cells = (
            self.cells.str.replace(",", ".", literal=True) if self.has_comma.any() else self.cells
        )
        return cells.cast(float, strict=False)

    @cached_property
    def is_number(self) -> Array:
        return self.numbers.is_not_null().to_numpy()

    def count(self, marks: Array) -> Array:
        """How many of each row's cells are marked."""
        return np.add.reduceat(marks, self.starts, dtype=int)

    def column(self, at: int) -> list[str]:
        cells = self.cells.gather(self.starts + np.minimum(at, self.widths - 1))
        return cells.scatter(np.flatnonzero(self.widths <= at), "").to_list()

    def matrix(self, columns: Sequence[int], path: Path | None) -> Array:
        if path:
            self._require_numbers(np.isin(self.places, columns), path)
            require_extent(len(self), len(self) * len(columns), path)
        numbers, at = self.numbers.to_numpy(), np.array(columns, int)
        found = numbers.take(self.starts[:, None] + at, mode="clip")
        return np.where(at < self.widths[:, None], found, np.nan)

    def _require_numbers(self, is_due: Array, path: Path) -> None:
        is_odd = is_due & self.is_filled & ~self.is_number
        doubted = np.flatnonzero(is_odd)
        is_odd[doubted] = ~self.cells.gather(doubted).str.contains(NO_NUMBER).to_numpy()
        if (has_comma := is_due & self.has_comma).any():
            # Beside decimal points, a comma may part thousands, and is refused rather than guessed.
            has_point = is_due & self.cells.str.contains(".", literal=True).to_numpy()
            is_odd |= has_comma & (self.count(has_point) > 0).repeat(self.widths)
        if is_odd.any():
            line, cell = self.lines[self.count(is_odd) > 0][0], self.cells[int(is_odd.argmax())]
            raise DataError(
                f"{path}, line {line:,}, has {cell!r} where a number should be. Correct it."
            )

    def head(self, count: int) -> "Rows":
        return self.where(np.arange(len(self)) < count)

    def where(self, is_kept: Array) -> "Rows":
        if is_kept.all():
            return self
        cells = self.cells.filter(is_kept.repeat(self.widths))
        return Rows(cells, self.widths[is_kept], self.lines[is_kept], self.separator)

    def below(self, line: int, *headers: list[str]) -> "Rows":
        """The rows after a line, but for those that repeat a header."""
        is_kept = self.lines > line
        for header in filter(None, headers):
            alike = np.flatnonzero((self.cells.gather(self.starts) == header[0]).to_numpy())
            is_kept[[at for at in alike.tolist() if self[at] == header]] = False
        return self.where(is_kept)
