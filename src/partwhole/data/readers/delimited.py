"""Separated text that has been read. Its header tells its separator, or else its numbers do."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from partwhole.data.readers.compression import read_whole
from partwhole.data.readers.frames import Frame
from partwhole.data.readers.rows import Rows
from partwhole.data.readers.tables import require_extent
from partwhole.errors import DataError, SettingError, offered
from partwhole.machine import require_room

LINES_SNIFFED, MOST_COLUMNS = 100, 1_000_000
ENDED_ROWS = re.compile(rb"(([^;,\n]*,){2,}[^;,\n]+;\n){2}")
"""Some loggers end each row with a semicolon."""
NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Delimited:
    path: Path
    data: bytes
    """In UTF-8, with plain line ends."""
    separator: str | None = None
    """If it is known, as it is for a workbook's cells."""
    is_guess: bool = False
    """Whether its quotes are taken as they come, as those of a few first lines must be."""

    @classmethod
    def read(cls, path: Path, encoding: str | None) -> "Delimited":
        data = read_whole(path)
        if encoding or not data.isascii():
            data = decoded(data, path, encoding).encode()
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if ENDED_ROWS.match(data[:10_000]):
            data = data.replace(b";\n", b"\n").removesuffix(b";")
        first = io.BytesIO(data).readline()
        if (cells := 1 + max(map(first.count, b",;\t|"))) > MOST_COLUMNS:
            raise DataError(
                f"{path} has {cells:,} columns, and the limit is {MOST_COLUMNS:,}. "
                "Give each item a row of its own."
            )
        return cls(path, data)

    @property
    def text(self) -> str:
        """It is held several times over while it is cut into cells."""
        require_room(2 * len(self.data), f"{self.path}, as cells,")
        return self.data.decode()

    def head(self, count: int) -> "Delimited":
        end = self._start_of(count + 1)
        return replace(self, data=self.data[:end], is_guess=True)

    def _start_of(self, line: int) -> int:
        start = 0
        for _ in range(line - 1):
            if not (start := self.data.find(b"\n", start) + 1):
                return len(self.data)
        return start

    @cached_property
    def top(self) -> "Delimited":
        is_short = self.is_guess and self._start_of(LINES_SNIFFED + 1) == len(self.data)
        return self if is_short else self.head(LINES_SNIFFED)

    @cached_property
    def tops(self) -> list[Rows]:
        """The first rows, under each separator that a header may have."""
        marks = [mark for mark in ",;\t|" if mark.encode() in self.top.data or mark == ","]
        return [self.top.rows(mark) for mark in self.separator or marks]

    def rows(self, separator: str) -> Rows:
        return Rows.of(self.text, separator, self.path, is_guess=self.is_guess)

    @cached_property
    def numbers(self) -> Rows:
        """Under the commonest separator of the lines that have the most digits."""
        lines = plain_lines(self.text)
        digits = Counter({own: sum(map(own.count, "0123456789")) for own in lines[:LINES_SNIFFED]})
        most = max(digits.values(), default=0)
        marks = Counter(separator_of(own) for own, n in digits.most_common(9) if 2 * n >= most)
        separator = self.separator or max(marks, key=marks.__getitem__, default=",")
        return Rows.of("\n".join(lines), separator, self.path, is_guess=self.is_guess)

    def parsed(self, top: Rows, words: Collection[int]) -> Frame | None:
        """A long table of numbers, all at once, or None if its rows are not all as its `top` ones.

        The columns of `words` stay as they are written.
        """
        import polars as pl

        is_even = len({*top.widths}) == 1 and b"```" not in self.top.data
        has_commas = bool(top.has_comma[top.is_number].any())
        if self.top.data == self.data or not is_even or (has_commas and b"." in self.top.data):
            return None
        first, width, mark = int(top.lines[0]), top.width, top.separator
        are_numbers = np.all((top.is_number | ~top.is_filled).reshape(-1, width), axis=0).tolist()
        types = [
            pl.Float64 if are_numbers[at] and at not in words else pl.String for at in range(width)
        ]
        rows = len(self.data) * LINES_SNIFFED // len(self.top.data)
        require_extent(0, rows * width // 2, self.path)
        try:
            frame = pl.read_csv(
                self.data,
                has_header=False,
                separator=mark,
                skip_lines=first - 1,
                schema={str(at): own for at, own in enumerate(types)},
                decimal_comma=has_commas and mark != ",",
            )
        except pl.exceptions.PolarsError:
            return None
        require_extent(len(frame), 0, self.path)
        if b'"' in self.data and len(frame) != self.data.count(b"\n", 0, -1) + 2 - first:
            return None
        plain = pl.col(pl.String).str.normalize("NFKC").str.replace_all("−", "-", literal=True)
        frame = frame.with_columns(plain.str.strip_chars().replace("", None))
        lines = first + np.arange(len(frame))
        if frame.to_series(width // 2).null_count():
            is_kept = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            frame, lines = frame.filter(is_kept), lines[is_kept.to_numpy()]
        return Frame([*frame], lines)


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
    return decoded(read_whole(path), path, encoding)


def decoded(data: bytes, path: Path, encoding: str | None) -> str:
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise SettingError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        likely = ["utf-16"] if b"\0" in data[:1000] else ["cp1252", "latin-1"]
        raise DataError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding:\n"
            + offered("encoding", [name for name in likely if name != encoding] or ["utf-8"])
        ) from error
