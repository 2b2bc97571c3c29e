"""Text that holds a row of numbers on each line, as scanners and spreadsheets save it."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from partwhole.data.collection import Array

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


def read_number_rows(data: bytes, names: Sequence[str]) -> Array:
    """The rows from the first line with two numbers. Raises ValueError if it cannot.

    Lines above it are a title or a header. If the header has the first three `names`, the columns
    that it names are returned in that order, and otherwise the leading columns of numbers.
    """
    try:
        text = unicodedata.normalize("NFKC", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError("is not UTF-8 text") from error
    lines = (
        line.strip().rstrip(",;|\t ")
        for line in text.replace('"', "").replace("−", "-").splitlines()
    )
    numbered = [(at, line) for at, line in enumerate(lines, 1) if line]
    first = next((at for at, (_, line) in enumerate(numbered) if _is_data(line)), None)
    if first is None:
        raise ValueError("has no row of three or more numbers")
    places, rows = zip(
        *(row for row in numbered[first:] if row[1][0] not in "#/" or row is numbered[first]),
        strict=True,
    )
    separator, above = separator_of(rows[0]), numbered[first - 1][1] if first else ""
    header = _cells(above.lstrip("/# ").lower(), separator)
    cells = _cells(rows[0], separator)
    columns = list(range(max(len(list(takewhile(NUMBER.fullmatch, cells))), 3)))
    if len(header) == len(cells) and set(names[:3]) <= set(header):
        columns = [header.index(name) for name in names if name in header]
    # Where commas do not separate, they are decimal.
    plain = rows if separator == "," else [row.replace(",", ".") for row in rows]
    widths = [len(row.split(separator)) for row in rows]
    try:
        if len(set(widths)) > 1:
            raise ValueError
        table = np.loadtxt(plain, delimiter=separator, usecols=columns, ndmin=2, comments=None)
    except ValueError as error:
        width = max(int(np.median(widths).round()), 3)
        odd = (
            at
            for at, row in zip(places, plain, strict=True)
            if not _holds(_cells(row, separator), columns, width)
        )
        raise ValueError(
            f"is cut off or faulty: line {next(odd, places[0]):,} is not {width} numbers"
        ) from error
    if above.isdecimal() and int(above) > len(table):
        raise ValueError(f"is cut off: it names {int(above):,} rows, and has {len(table):,}")
    return table


def separator_of(line: str) -> str | None:
    """None for spaces."""
    has_commas = "," in line and (not re.search(r"\d +[-+.\d]", line) or ", " in line)
    return next((mark for mark in ";|\t" if mark in line), "," if has_commas else None)


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip() for cell in line.split(separator)]


def _is_data(line: str) -> bool:
    """Half numbers or more, so that a faulty first row is an error rather than a title."""
    cells = _cells(line, separator := separator_of(line))
    numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells]
    is_sentence = separator is None and not numbers[0]
    return sum(numbers) >= max(2, len(cells) / 2) and not is_sentence


def _holds(cells: list[str], columns: list[int], width: int) -> bool:
    return len(cells) == width > max(columns) and all(NUMBER.fullmatch(cells[at]) for at in columns)
