"""Finding a table's separator and header, below any title, or that it has no header."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.layouts.columns import COLUMNS, columns_of, heading
from partwhole.data.readers.delimited import NO_SEPARATOR, Delimited
from partwhole.data.readers.rows import Rows
from partwhole.data.readers.tables import NUMBER, Body, Table
from partwhole.errors import DataError
from partwhole.settings import DataSettings

SUMMARIES = {"total", "sum", "mean", "average"}
FILE_NAME = re.compile(r"\w\.[a-z][a-z0-9]{1,4}$|\w[/\\]\w.*\d", re.IGNORECASE)
LONE_NAME = re.compile(r"(image|img|file)?(id|name)s?|[a-z]*texts?")
LONGEST_UNIT = 12
EDGE = 3
"""So many columns at either end of a long table of numbers keep their spelling, as labels must."""


def named_header(
    raw: Delimited, settings: DataSettings, roles: Sequence[str] = tuple(COLUMNS)
) -> tuple[Rows, int] | None:
    """The first rows, and of them the first that names one of the roles, and the most others."""
    headers = []
    for top in raw.tops:
        for at in range(len(top)):
            columns = columns_of(top[at], settings)
            has_items = "path" in columns or "text" in columns
            own = [columns[role][0] for role in roles if role in columns]
            if own and (has_items or top.filled[at] > 1) and not _recurs(top, at, own[0]):
                headers.append(((has_items, len(columns), -top.lines[at], top.widths[at]), top, at))
    return max(headers, key=lambda header: header[0])[1:] if headers else None


def _recurs(top: Rows, at: int, column: int) -> bool:
    """Whether a cell is a value of its column, as a class named "question" is, and not its name."""
    cells = top.column(column)
    others = [row for row, cell in enumerate(cells) if cell == cells[at] and top[row] != top[at]]
    return len(others) > 1 and top.filled[at] > 1


def listed_table(raw: Delimited | Table, settings: DataSettings) -> Table:
    """A table whose cells may be of any kind."""
    if isinstance(raw, Table):
        return raw
    if named := named_header(raw, settings):
        (top, first), has_header = named, True
    else:
        top = _most_even(raw)
        if not len(top):
            raise DataError(f"{raw.path} is empty.")
        first = int((2 * top.filled > np.median(top.filled)).argmax())
        has_header = _are_names(top, first)
    header, width = top[first] * has_header, top.widths[first]
    line = top.lines[first] - (not has_header)
    some = top.below(line, header)
    if header and len(some) > 3 and _is_units(some):
        some = some.below(line := some.lines[0])
    is_numeric = len(some) and are_signals(some).all()
    if is_numeric and (body := _parsed(raw, some, header, settings)):
        return Table(raw.path, header, _without_summary(body, raw))
    rows = raw.rows(top.separator).below(line, header)
    if (beyond := rows.count(rows.is_filled & (rows.places >= width)) > 0).any():
        raise DataError(
            f"{raw.path}, line {rows.lines[beyond.argmax()]:,}, has more cells than the "
            f"{'header' if has_header else 'first row'}. "
            f"Put quotes around a value that holds {top.separator!r}."
        )
    return Table(raw.path, header, _without_summary(rows, raw) if is_numeric else rows)


def _is_units(rows: Rows) -> bool:
    """Whether the first is only short words, and the others are mostly numbers."""
    return bool(
        not rows.count(rows.is_number)[0]
        and rows.filled[0] > 1
        and are_signals(rows)[1:].all()
        and max(map(len, rows[0])) <= LONGEST_UNIT
    )


def _without_summary(body: Body, raw: Delimited) -> Body:
    if heading((firsts := body.column(0))[-1]) in SUMMARIES and firsts.count(firsts[-1]) == 1:
        raise DataError(
            f"{raw.path}, line {body.lines[-1]:,}, is a {firsts[-1]!r} row, not an item. Remove it."
        )
    return body


def _most_even(raw: Delimited) -> Rows:
    """Under the separator that gives most rows one width. A space parts only numbers, or a file
    from its label, as in `cats/1.jpg 0`."""
    spaced = raw.top.rows(" ")
    is_spaced = len(spaced) and all(map(FILE_NAME.search, spaced.column(0)[-3:]))
    is_spaced = is_spaced or (len(spaced) and bool(are_signals(spaced)[-3:].all()))
    choices = [
        *sorted(raw.tops, key=lambda top: "\t;|,".index(top.separator)),
        *[spaced] * is_spaced,
    ]
    for top in filter(len, choices):
        counts = np.bincount(top.widths)
        if counts.argmax() > 1 and counts.max() >= 0.7 * len(top):
            return top
    return raw.top.rows(NO_SEPARATOR)


def _are_names(top: Rows, at: int) -> bool:
    """Short words, of which none comes again in its column."""
    cells = top[at]
    if top.width == 1:
        is_above_numbers = not top.is_number[at] and top.is_number[at + 1 :].all()
        return bool(LONE_NAME.fullmatch(heading(cells[0])) or (len(top) > 2 and is_above_numbers))
    below = top.below(top.lines[at], cells)
    return not any(
        NUMBER.fullmatch(cell)
        or FILE_NAME.search(cell)
        or len(cell) > 60
        or (len(cell.split()) > 3 and not below.is_number.any())
        or cell in below.column(place)
        for place, cell in enumerate(cells[:300])
        if cell
    )


def _parsed(raw: Delimited, top: Rows, header: list[str], settings: DataSettings) -> Body | None:
    named = (at for places in columns_of(header, settings).values() for at in places)
    body = raw.parsed(top, {*range(EDGE), *range(top.width - EDGE, top.width), *named})
    is_sound = body and top.width >= len(header) and not (header and _repeats(body, header))
    return body if is_sound else None


def _repeats(body: Body, header: list[str]) -> bool:
    at = next(at for at, name in enumerate(header) if name)
    return header[at] in body.column(at)


def are_signals(rows: Rows) -> Array:
    return np.asarray(rows.count(rows.is_number) >= np.maximum(2, (rows.filled + 1) / 2))


def holds_numbers(raw: Delimited | Table) -> bool:
    if isinstance(raw, Table):
        return len(raw.head(100).body.numeric) >= max(2, (raw.body.width + 1) / 2)
    return bool(len(raw.top.numbers) and are_signals(raw.top.numbers).any())


def number_table(raw: Delimited | Table, settings: DataSettings) -> Table:
    """A table whose rows are mostly numbers, under a header that may be numbers too."""
    if isinstance(raw, Table):
        return raw
    top = raw.top.numbers if holds_numbers(raw) else raw.numbers
    first = _first_signal(top, raw)
    first += _is_header(top, first, settings)
    above, line = (top[first - 1], top.lines[first - 1]) if first else ([], 0)
    # A row of units may stand between the header and the numbers.
    headers = (top[at] for at in range(max(first - 2, 0), first) if top.widths[at] == len(above))
    header = next((cells for cells in headers if "label" in columns_of(cells, settings)), above)
    if not (some := top.below(line, above, header)):
        raise DataError(f"{raw.path} has a header, and no rows.")
    is_title = sum(map(bool, header)) < max(some.filled[0] - 2, 3)
    names = [] if is_title else header
    body = _parsed(raw, some, names, settings) or raw.numbers.below(line, above, header)
    return Table(raw.path, names, _without_summary(body, raw))


def _first_signal(rows: Rows, raw: Delimited) -> int:
    if not (len(rows) and (found := are_signals(rows)).any()):
        raise DataError(
            f"{raw.path} has no row of numbers. Give a label, then a signal, on each row."
        )
    first = int(found.argmax())
    for at in range(first):  # A title has few numbers.
        pieces = re.split(r"[\s,;|]+", " ".join(rows[at]))
        numbers = sum(bool(NUMBER.fullmatch(piece)) for piece in pieces)
        if numbers >= max(rows.filled[first] - 1, 0.7 * len(pieces), 3):
            raise DataError(
                f"{raw.path}, line {rows.lines[at]:,}, has other separators than line "
                f"{rows.lines[first]:,}. Give all rows the same."
            )
    return first


def _is_header(rows: Rows, at: int, settings: DataSettings) -> bool:
    """A header may number its columns, as in label,0,1,2 or species,400,402, like a row of data."""
    numbers = [*filter(NUMBER.fullmatch, cells := rows[at])]
    counts_up = any(numbers == [str(start + n) for n in range(len(numbers))] for start in (0, 1))
    is_named = {heading(cells[0]), heading(cells[-1])} & {"label", "labels", "class"}
    if is_named or (counts_up and len(numbers) > 5):
        return True
    if not _is_scale(cells):
        return False
    if "label" in columns_of(cells, settings):
        return True
    is_own_name = cells[0] not in {*numbers, *rows.column(0)[at + 1 :]}
    is_own_name |= cells[-1] not in {"", *numbers, *rows.column(len(cells) - 1)[at + 1 :]}
    are_bare = all(re.fullmatch(r"\d+", cell) for cell in cells)
    is_even = are_bare and len({int(b) - int(a) for a, b in pairwise(cells)}) == 1
    is_alone = not all(_is_scale(rows[below]) for below in range(len(rows))[at + 1 : at + 6])
    return (is_own_name or is_even) and len(numbers) > 5 and is_alone


def _is_scale(cells: list[str]) -> bool:
    """Whether its numbers only rise or only fall, as wavelengths and times do."""
    numbers = [float(cell.replace(",", ".")) for cell in filter(NUMBER.fullmatch, cells)]
    return len({np.sign(after - before) for before, after in pairwise(numbers)}) == 1 and (
        numbers[0] != numbers[1]
    )
