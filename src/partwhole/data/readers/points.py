"""Text that holds a point on each line, as scanners and spreadsheets save it."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.readers.delimited import plain_lines, separator_of
from partwhole.data.readers.rows import Rows
from partwhole.data.readers.tables import NUMBER

LABELS = (
    "label",
    "labels",
    "class",
    "classification",
    "part",
    "seg",
    "segment",
    "semantic",
    "category",
)


def label_name(names: Iterable[str]) -> str | None:
    """Of a point's properties in lower case. CloudCompare puts scalar_ in front."""
    bare = {re.sub(r"^scalar_|_?id$", "", name): name for name in names}
    return next((bare[name] for name in LABELS if name in bare), None)


def read_points(path: Path, names: Sequence[str]) -> Array:
    """The rows from the first line with two numbers. Raises ValueError if it cannot.

    Lines above it are a title or a header. If the header has the first three `names`, the columns
    that it names are returned in that order, and otherwise the leading columns of numbers.
    """
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError("is not UTF-8 text") from error
    # Quotes matter only around a number with a decimal comma.
    text = re.sub(r'"([-+]?\d+),(\d[\deE+-]*)"', r"\1.\2", text).replace('"', "")
    lines = [line.strip().rstrip(",;|\t ") for line in plain_lines(text)]
    if (first := next((at for at, line in enumerate(lines) if _is_data(line)), None)) is None:
        raise ValueError("has no row of three or more numbers")
    above = next(filter(None, reversed(lines[:first])), "")
    header = _cells(above.lstrip("/# ").lower(), separator := separator_of(lines[first]))
    cells = _cells(lines[first], separator)
    columns = list(range(max(len([*takewhile(NUMBER.fullmatch, cells)]), 3)))
    if len(header) == len(cells) and set(names[:3]) <= set(header):
        header = ["label" if name == label_name(header) else name for name in header]
        columns = [header.index(name) for name in names if name in header]
    text = re.sub(r"\n[#/].*", "\n", "\n".join(lines[first:]))
    del lines  # A scan may have millions.
    rows = Rows.of(text, separator, path)
    width, places = max(int(np.median(rows.widths).round()), 3), np.add.outer(rows.starts, columns)
    is_whole = (rows.widths == width) & rows.is_number.take(places, mode="clip").all(1)
    if not is_whole.all() or max(columns) >= width:
        line = first + rows.lines[is_whole.argmin()]
        raise ValueError(f"is cut off or faulty: line {line:,} is not {width} numbers")
    if above.isdecimal() and int(above) > len(rows):
        raise ValueError(f"is cut off: it names {int(above):,} rows, and has {len(rows):,}")
    return np.take(rows.numbers.to_numpy(), places)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in line.split(separator.strip(" ") or None)]


def _is_data(line: str) -> bool:
    """Half numbers or more, so that a faulty first row is an error rather than a title."""
    cells = _cells(line, separator := separator_of(line))
    numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells]
    return sum(numbers) >= max(2, len(cells) / 2) and (separator != " " or numbers[0])
