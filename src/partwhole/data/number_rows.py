"""Text that holds a row of numbers on each line, as scanners and spreadsheets save it."""

import re
from collections.abc import Sequence

import numpy as np

from partwhole.data.collection import Array

NUMBER = r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf|infinity)"
NUMBERS = re.compile(rf"(?:{NUMBER})(?:[\s,;|]+(?:{NUMBER})){{2}}(?:[\s,;|]|$)", re.IGNORECASE)
PAIR = re.compile(rf"(?:{NUMBER})[\s,;|]+(?:{NUMBER})", re.IGNORECASE)


def read_number_rows(data: bytes, names: Sequence[str] = ()) -> Array:
    """The rows from the first line that starts with three numbers. Raises ValueError if it cannot.

    Lines above it are a title or a header. If the header has the first of `names`, the columns
    that it names are returned in that order. Where commas do not separate, they are decimal.
    """
    try:
        text = data.decode("utf-8-sig").replace('"', "")
    except UnicodeDecodeError as error:
        raise ValueError("is not UTF-8 text") from error
    numbered = [(at, line.strip().rstrip(",;|\t ")) for at, line in enumerate(text.splitlines(), 1)]
    numbered = [(at, line) for at, line in numbered if line]
    first = next((at for at, (_, line) in enumerate(numbered) if NUMBERS.match(line)), None)
    if first is None:
        raise ValueError("has no row of three or more numbers")
    if short := [at for at, line in numbered[:first] if PAIR.fullmatch(line)]:
        raise ValueError(f"is faulty: line {short[0]:,} has only two numbers")
    above = [line for _, line in numbered[:first]]
    places, lines = zip(*(row for row in numbered[first:] if row[1][0] not in "#/"), strict=True)
    separator = next((mark for mark in ";|\t" if mark in lines[0]), None)
    if separator is None and "," in lines[0] and (" " not in lines[0] or ", " in lines[0]):
        separator = ","
    rows = lines if separator == "," else [line.replace(",", ".") for line in lines]
    try:
        table = np.loadtxt(rows, delimiter=separator, ndmin=2)
    except ValueError as error:
        width = len(rows[0].split(separator))
        odd = (
            at for at, row in zip(places, rows, strict=True) if not _holds(row, separator, width)
        )
        line = next(odd, places[0])
        raise ValueError(f"is cut off or faulty: line {line:,} is not {width} numbers") from error
    if above and above[-1].isdecimal() and int(above[-1]) > len(table):
        raise ValueError(f"is cut off: it names {int(above[-1]):,} rows, and has {len(table):,}")
    header = re.split(
        rf"\s*{re.escape(separator)}\s*" if separator else r"\s+",
        "".join(above[-1:]).lstrip("/# ").lower(),
    )
    if names and len(header) == table.shape[1] and set(names[:3]) <= set(header):
        return table[:, [header.index(name) for name in names if name in header]]
    return table


def _holds(row: str, separator: str | None, width: int) -> bool:
    cells = row.split(separator)
    return len(cells) == width and all(
        re.fullmatch(NUMBER, c.strip(), re.IGNORECASE) for c in cells
    )
