"""A table with a signal on each row: its label first, or in a column that a header names."""

import re
import unicodedata
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from partwhole.data.collection import Array, Item, Known, SplitName, labelled_if_possible
from partwhole.data.layouts.signal_columns import Columns, label_cell
from partwhole.data.layouts.tables import (
    MISSING,
    ROWS_ABOVE_HEADER,
    TABLES,
    Row,
    columns_of,
    described,
    heading,
    read_text,
)
from partwhole.data.readers.points import NUMBER, separator_of
from partwhole.data.readers.quotes import Line, glance, records
from partwhole.errors import DataError, listed
from partwhole.settings import DataSettings, updated

PAIRED = re.compile(r"(.+)_train", re.IGNORECASE)
SUMMARIES = {"total", "sum", "mean", "average"}


def paired_tables(folder: Path) -> list[Path]:
    """The files NAME_TRAIN that have a NAME_TEST beside them, as the UCR archive names its sets."""
    found = {path.stem: path for path in sorted(folder.iterdir()) if _test_of(path)}
    return list(found.values())


def _test_of(path: Path) -> Path | None:
    if path.suffix.lower() not in TABLES or not (match := PAIRED.fullmatch(path.stem)):
        return None
    wanted = f"{match[1]}_test{path.suffix}".casefold()
    return next((other for other in path.parent.iterdir() if other.name.casefold() == wanted), None)


def read_signal_set(
    path: Path, settings: DataSettings, known: Known | None
) -> tuple[list[Item], dict[str, Any]]:
    """A table, with its NAME_TEST if it is a NAME_TRAIN, or a folder that holds one such pair.

    With the items come the settings that read another table's columns in the same order.
    """
    is_alone = path.is_file() and known is not None and not known.needs_labels
    if path.is_dir():
        if len(tables := paired_tables(path)) > 1:
            raise DataError(
                f"{path} holds several sets. Give one of:\n{listed([*map(str, tables)])}"
            )
        (path,) = tables
    files: dict[Path, SplitName] = {path: "train"}
    if not is_alone and (test := _test_of(path)):
        files[test] = "test"
    items, rows, settled = list[Item](), [], dict[str, Any]()
    for file, split in files.items():
        header, body = _header_and_body(file, settings)
        roles, steps, names = Columns(
            file, header, body, updated(settings, settled), known
        ).layout()
        settled = settled or (
            {"step_columns": names} if names and not settings.step_columns else {}
        )
        for line, cells in body:
            values = _values([cells[at] if at < len(cells) else "" for at in steps], file, line)
            items.append(Item(len(items), values, split=split))
            rows.append(
                Row(file, line, {role: label_cell(cells, at) for role, at in roles.items()})
            )
    labelled = labelled_if_possible(lambda: described(items, rows, settings, known), items, known)
    return labelled, settled


def holds_signals(path: Path, settings: DataSettings) -> bool:
    top = read_text(path, settings.encoding).splitlines()[:ROWS_ABOVE_HEADER]
    return any(_is_signal(cells) for _, cells in glance(*_plain(top), path))


def _is_signal(cells: list[str]) -> bool:
    return sum(map(_is_number, cells)) >= max(2, (sum(map(bool, cells)) + 1) / 2)


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _plain(lines: list[str]) -> tuple[str, str]:
    """The text with ordinary digits and signs, and its separator."""
    plain = [unicodedata.normalize("NFKC", line).replace("−", "-").strip(" ") for line in lines]
    fullest = max(
        plain[:ROWS_ABOVE_HEADER], key=lambda line: sum(map(str.isdigit, line)), default=""
    )
    return "\n".join(plain), separator_of(fullest) or " "


def _header_and_body(path: Path, settings: DataSettings) -> tuple[list[str], list[Line]]:
    rows = records(*_plain(read_text(path, settings.encoding).splitlines()), path)
    lines = [(line, cells) for line, cells in rows if any(cells)]
    first = next((at for at, (_, cells) in enumerate(lines) if _is_signal(cells)), None)
    if first is None:
        raise DataError(f"{path} has no row of numbers. Give a label, then a signal, on each row.")
    first += _is_header(lines[first][1], lines[first + 1 :], settings)
    above = lines[first - 1][1] if first else []
    # A row of units may stand between the header and the numbers.
    headers = (cells for _, cells in lines[max(first - 2, 0) : first] if len(cells) == len(above))
    header = next((cells for cells in headers if "label" in columns_of(cells, settings)), above)
    if not (body := [line for line in lines[first:] if line[1] not in (above, header)]):
        raise DataError(f"{path} has a header, and no rows.")
    line, (name, *_) = body[-1]
    if heading(name) in SUMMARIES and sum(cells[0] == name for _, cells in body) == 1:
        raise DataError(f"{path}, line {line:,}, is a {name!r} row, not a signal. Remove it.")
    is_title = sum(map(bool, header)) < max(sum(map(bool, body[0][1])) - 2, 3)
    return [] if is_title else header, body


def _is_header(cells: list[str], below: list[Line], settings: DataSettings) -> bool:
    """A header may number its columns, as in label,0,1,2 or species,400,402, like a row of data."""
    numbers = [cell for cell in cells if _is_number(cell)]
    counts_up = any(numbers == [str(start + n) for n in range(len(numbers))] for start in (0, 1))
    if heading(cells[0]) in ("label", "labels", "class") or (counts_up and len(numbers) > 5):
        return True
    if not _is_scale(cells):
        return False
    if "label" in columns_of(cells, settings):
        return True
    is_own_name = cells[0] not in {*numbers, *(row[0] for _, row in below)}
    are_bare = all(re.fullmatch(r"\d+", cell) for cell in cells)
    is_even = are_bare and len({int(b) - int(a) for a, b in pairwise(cells)}) == 1
    is_alone = not all(_is_scale(row) for _, row in below[:5])
    return (is_own_name or is_even) and len(numbers) > 5 and is_alone


def _is_scale(cells: list[str]) -> bool:
    """Whether its numbers only rise or only fall, as wavelengths and times do."""
    numbers = [float(cell.replace(",", ".")) for cell in cells if _is_number(cell)]
    return len({np.sign(after - before) for before, after in pairwise(numbers)}) == 1 and (
        numbers[0] != numbers[1]
    )


def _values(cells: list[str], path: Path, line: int) -> Array:
    # Beside decimal points, a comma may part thousands, and is refused rather than guessed.
    decimal = "." if any("." in cell for cell in cells) else ","
    plain = ["nan" if not c or MISSING.fullmatch(c) else c.replace(decimal, ".") for c in cells]
    try:
        values = np.array(plain, float)
    except ValueError as error:
        odd = next(
            cell
            for cell, text in zip(cells, plain, strict=True)
            if "," in text or not _is_number(text)
        )
        raise DataError(f"{path}, line {line:,}, has {odd!r} where a number should be.") from error
    return values[: 1 + np.flatnonzero(~np.isnan(values)).max(initial=-1)]
