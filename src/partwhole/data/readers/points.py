"""Text that holds a point on each line, as scanners and spreadsheets save it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.readers.tables import TextTable


def read_points(path: Path, names: Sequence[str]) -> Array:
    """The rows from the first line with two numbers. Raises ValueError if it cannot.

    Lines above it are a title or a header. If the header has the first three `names`, the columns
    that it names are returned in that order, and otherwise the leading columns of numbers.
    """
    try:
        rows = TextTable(path, path.read_text("utf-8-sig")).rows_of_numbers()
    except UnicodeDecodeError as error:
        raise ValueError("is not UTF-8 text") from error
    # Half numbers or more, so that a faulty first row is an error rather than a title.
    is_data = rows.count(rows.is_number) >= np.maximum(2, rows.filled / 2)
    is_data &= rows.is_number[rows.starts] | (rows.separator != " ")
    if not is_data.any():
        raise ValueError("has no row of three or more numbers")
    first = int(is_data.argmax())
    above = [c for cell in (rows[first - 1] if first else []) if (c := cell.lstrip("/# ").lower())]
    is_comment = rows.cells.gather(rows.starts).str.contains("^[#/]").to_numpy()
    rows = rows.where(
        (np.arange(len(rows)) > first) & ~is_comment | (rows.lines == rows.lines[first])
    )
    widths = np.maximum.reduceat((rows.places + 1) * rows.is_filled, rows.starts)
    leading = int(np.append(rows.is_number[: widths[0]], False).argmin())
    columns = list(range(max(leading, 3)))
    if len(above) == widths[0] and set(names[:3]) <= set(above):
        columns = [above.index(name) for name in names if name in above]
    width = max(int(np.median(widths).round()), 3)
    is_whole = (widths == width) & (
        rows.count(rows.is_number & np.isin(rows.places, columns)) == len(columns)
    )
    if not is_whole.all():
        line = rows.lines[is_whole.argmin()]
        raise ValueError(f"is cut off or faulty: line {line:,} is not {width} numbers")
    if len(above) == 1 and above[0].isdecimal() and int(above[0]) > len(rows):
        raise ValueError(f"is cut off: it names {int(above[0]):,} rows, and has {len(rows):,}")
    return np.take(rows.numbers.to_numpy(), np.add.outer(rows.starts, columns))
