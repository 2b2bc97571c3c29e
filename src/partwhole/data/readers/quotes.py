"""The rows of separated text that has quotes. One typed by mistake must not swallow any."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import dropwhile, zip_longest
from pathlib import Path

from partwhole.errors import DataError

Line = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""
Forms = list[set[str]]


def records(text: str, separator: str, path: Path, *, is_guess: bool) -> list[Line]:
    """Every row. A cell may span lines, if its quotes are really meant to hold them.

    Nothing is refused under a separator that `is_guess`.
    """
    lines = io.StringIO(text).readlines()
    usual = csv.field_size_limit(2**31 - 1)
    try:
        if separator == "\t" and _are_quotes_text(lines, path):
            return [(at, _tidied(line.split("\t"))) for at, line in enumerate(lines, 1)]
        return _quoted(lines, separator, path, is_guess=is_guess)
    finally:
        csv.field_size_limit(usual)


def _are_quotes_text(lines: list[str], path: Path) -> bool:
    """A .tsv needs no quotes, so they are text unless all hold cells, as a spreadsheet's do."""
    filled = [line.rstrip("\n") for line in lines if line.strip()]
    tabs = [*dropwhile(lambda count: not count, (line.count("\t") for line in filled))]
    if len({*tabs}) != 1:
        return False
    try:
        _quoted(lines, "\t", path, is_guess=False)
    except DataError:
        return True
    return not _is_closed(filled, "\t")


def _tidied(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _quoted(lines: list[str], separator: str, path: Path, *, is_guess: bool) -> list[Line]:
    rows = list(_spans(lines, separator, path))
    if long := [row for row in rows if row[1] - row[0] > 1 and not is_guess]:
        plain = [cells for start, end, cells in rows if end - start == 1]
        columns = [{*map(_form, column)} for column in zip_longest(*plain, fillvalue="")]
        for start, end, cells in long:
            spanned = [line.rstrip("\n") for line in lines[start:end] if line.strip()]
            at = next((at for at, cell in enumerate(cells) if "\n" in cell), None)
            if not _is_closed(spanned, separator) or (
                at is not None and _are_rows(spanned, separator, columns[:at], columns[at + 1 :])
            ):
                raise _stray_quote(path, start)
    return [(start + 1, cells) for start, _, cells in rows]


def _spans(lines: list[str], separator: str, path: Path) -> Iterator[tuple[int, int, list[str]]]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            yield start, reader.line_num, _tidied(cells)
            start = reader.line_num
    except csv.Error as error:
        raise DataError(f"{path}, line {reader.line_num:,}, is not CSV: {error}.") from error


def _is_closed(lines: list[str], separator: str) -> bool:
    tight = (re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line) for line in lines)
    try:
        list(csv.reader(tight, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _form(cell: str) -> str:
    """What the cells of a column share, if they are labels, numbers or ids."""
    return re.sub(r"\d+", "0", cell.strip())


def _are_rows(lines: list[str], separator: str, before: Forms, after: Forms) -> bool:
    """A later quote may close a stray one. The lines between then begin and end as rows do.

    With only one column, all that tells is a last quote that stands for inches.
    """
    if not before and not after:
        return re.search(r'\d"$', lines[-1]) is not None and len(lines) > 2
    pieces = [line.split(separator) for line in lines]
    ends = [(own, before) for own in pieces[1:] if before]
    ends += [(own[::-1], after[::-1]) for own in pieces[:-1] if after]
    fit = [
        len(own) > len(columns)
        and all(_form(c) in forms for c, forms in zip(own, columns, strict=False))
        for own, columns in ends
    ]
    return sum(fit) >= max(0.7 * len(fit), 1)


def _stray_quote(path: Path, start: int) -> DataError:
    return DataError(
        f'{path}, line {start + 1:,}, opens a quote (") that is not closed where its cell ends, '
        "and would swallow the rows below.\nRemove that quote, or put the whole cell in quotes and "
        "double each one inside it."
    )
