"""What every table is read into: a header, and a body of rows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from partwhole.data.collection import Array
from partwhole.errors import DataError
from partwhole.machine import require_room

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
MISSING = re.compile(r"nan|#?n/a|null|<na>|#[a-z/0]+[!?]", re.IGNORECASE)
MOST_ROWS, BYTES_IN_A_CELL = 20_000_000, 16


class Body(ABC):
    lines: Array
    """The line or row of the file that each row starts on, from 1."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def numeric(self) -> Sequence[int]:
        """The columns that have a number."""

    @abstractmethod
    def column(self, at: int) -> list[str]:
        """With no spaces around a cell. It is empty where a row has no such cell."""

    @abstractmethod
    def matrix(self, columns: Sequence[int], path: Path | None) -> Array:
        """[rows, columns], NaN where one is missing. With a `path` to name, words are an error."""

    @abstractmethod
    def head(self, count: int) -> "Body": ...

    def objects(self, at: int) -> Sequence[Any] | None:
        """The cells of a column that holds more than words and numbers."""
        return None

    def values(self, at: int) -> list[str]:
        """The column, with every spelling of a missing value made empty."""
        cells = self.column(at)
        missing = {*filter(MISSING.fullmatch, {*cells})}
        return ["" if cell in missing else cell for cell in cells] if missing else cells


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    """Empty if it has none."""
    body: Body

    @cached_property
    def names(self) -> list[str]:
        """A column without a header goes by its number, from 1."""
        return self.header + [str(at + 1) for at in range(len(self.header), self.body.width)]

    def head(self, count: int) -> "Table":
        return Table(self.path, self.header, self.body.head(count))


def require_extent(rows: int, cells: int, path: Path) -> None:
    if rows > MOST_ROWS:
        raise DataError(f"{path} has {rows:,} rows, and the limit is {MOST_ROWS:,}. Give fewer.")
    require_room(cells * BYTES_IN_A_CELL, f"{path}, with {cells:,} cells,")
