"""The rows of separated text. A quote that was typed by mistake must not swallow any."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from partwhole.errors import DataError

Line = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""


def records(text: str, separator: str, path: Path) -> list[Line]:
    """Every row. A cell may span lines, if its quotes are really meant to hold them."""
    lines = io.StringIO(text, newline=None).readlines()
    rows = list(_spans(lines, separator, path))
    if long := [(start, end) for start, end, _ in rows if end - start > 1]:
        counts = Counter(cell for start, end, cells in rows if end - start == 1 for cell in cells)
        for start, end in long:
            spanned = [line for line in lines[start:end] if line.strip()]
            if not _is_closed(spanned, separator) or _are_rows(spanned, separator, counts):
                raise _stray_quote(path, start)
    return _numbered(rows)


def glance(text: str, separator: str, path: Path) -> list[Line]:
    """The rows as they would be with this separator, which may be the wrong one."""
    return _numbered(list(_spans(io.StringIO(text, newline=None).readlines(), separator, path)))


def _numbered(rows: list[tuple[int, int, list[str]]]) -> list[Line]:
    """Without the fence of a table that was copied from a chat or a README."""
    return [(at + 1, cells) for at, _, cells in rows if not re.fullmatch(r"```\w*", "".join(cells))]


def _spans(lines: list[str], separator: str, path: Path) -> Iterator[tuple[int, int, list[str]]]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            yield start, reader.line_num, [cell.strip() for cell in cells]
            start = reader.line_num
    except csv.Error as error:
        if reader.line_num - start > 1:
            raise _stray_quote(path, start) from error
        raise DataError(f"{path}, line {reader.line_num:,}, is not CSV: {error}.") from error


def _is_closed(lines: list[str], separator: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _are_rows(lines: list[str], separator: str, counts: Counter[str]) -> bool:
    """A later quote may close a stray one. Each line between then has a label, as rows do."""
    return len(lines) > 1 and all(
        separator in line
        and any(counts[cell] > 1 for piece in line.split(separator) if (cell := piece.strip()))
        for line in lines
    )


def _stray_quote(path: Path, start: int) -> DataError:
    return DataError(
        f'{path}, line {start + 1:,}, opens a quote (") that is not closed where its cell ends, '
        "and would swallow the rows below.\nRemove that quote, or put the whole cell in quotes and "
        "double each one inside it."
    )
