"""The cells of separated text. Labels, texts, signals and rows of points all come this way."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.readers.quotes import records
from partwhole.errors import DataError, SettingError

if TYPE_CHECKING:
    import polars as pl

TABLES = (".csv", ".tsv", ".txt")
LINES_SNIFFED = 100
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


@dataclass(frozen=True)
class Rows:
    """Rows of any widths, laid end to end. None is blank, and no cell has spaces around it."""

    cells: "pl.Series"
    widths: Array
    lines: Array
    """The line of the file that each starts on, from 1."""
    separator: str

    @classmethod
    def of(cls, text: str, separator: str, path: Path, *, is_guess: bool = False) -> "Rows":
        import polars as pl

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

    def __len__(self) -> int:
        return len(self.widths)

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
        """Empty where a row is too short."""
        cells = self.cells.gather(self.starts + np.minimum(at, self.widths - 1))
        return cells.scatter(np.flatnonzero(self.widths <= at), "").to_list()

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


@dataclass(frozen=True)
class TextTable:
    """A file that has been read. Its header tells its separator, or else its numbers do."""

    path: Path
    text: str

    @classmethod
    def read(cls, path: Path, encoding: str | None) -> "TextTable":
        return cls(path, read_text(path, encoding).replace("\r\n", "\n").replace("\r", "\n"))

    @cached_property
    def tops(self) -> list[Rows]:
        """The first rows, under each separator that a header may have."""
        top = "\n".join(self.text.split("\n", LINES_SNIFFED)[:LINES_SNIFFED])
        marks = [mark for mark in ",;\t|" if mark in top or mark == ","]
        return [Rows.of(top, mark, self.path, is_guess=True) for mark in marks]

    def rows(self, separator: str) -> Rows:
        return Rows.of(self.text, separator, self.path)

    def numbers(self, *, only_top: bool = False) -> Rows:
        """Under the separator of the line that has the most digits."""
        lines = plain_lines(self.text)
        fullest = max(
            lines[:LINES_SNIFFED], key=lambda line: len(re.sub(r"\D", "", line)), default=""
        )
        text = "\n".join(lines[:LINES_SNIFFED] if only_top else lines)
        return Rows.of(text, separator_of(fullest), self.path, is_guess=only_top)


def plain_lines(text: str) -> list[str]:
    """With ordinary digits and signs."""
    return [
        line.strip(" ")
        for line in unicodedata.normalize("NFKC", text).replace("−", "-").splitlines()
    ]


def separator_of(numbers: str) -> str:
    """Of a line of them. Where spaces separate, commas are decimal."""
    has_commas = "," in numbers and (not re.search(r"\d +[-+.\d]", numbers) or ", " in numbers)
    return next((mark for mark in ";|\t" if mark in numbers), "," if has_commas else " ")


def read_text(path: Path, encoding: str | None) -> str:
    try:
        return path.read_bytes().decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise SettingError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
            "encoding, such as --data.encoding cp1252 or --data.encoding utf-16."
        ) from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
