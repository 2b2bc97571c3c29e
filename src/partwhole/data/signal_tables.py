"""A table with a signal on each row: its label first, or in a column that a header names."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from partwhole.data.collection import Array, Item, Part, label_fields
from partwhole.data.number_rows import NUMBER, separator_of
from partwhole.data.tables import (
    MISSING,
    ROWS_ABOVE_HEADER,
    TABLES,
    Row,
    columns_of,
    heading,
    label_key,
    labels_of,
    part_of,
    read_text,
    records,
)
from partwhole.errors import DataError, listed
from partwhole.settings import DataSettings

Line = tuple[int, list[str]]
PAIRED = re.compile(r"(.+)_train", re.IGNORECASE)
NOT_SIGNAL = {"", "id", "index", "unnamed0", "name", "row"}


def paired_tables(folder: Path) -> list[Path]:
    """The files NAME_TRAIN that have a NAME_TEST beside them, as the UCR archive names its sets."""
    found = {path.stem: path for path in sorted(folder.iterdir()) if _test_of(path)}
    return list(found.values())


def _test_of(path: Path) -> Path | None:
    if path.suffix.lower() not in TABLES or not (match := PAIRED.fullmatch(path.stem)):
        return None
    wanted = f"{match[1]}_test{path.suffix}".casefold()
    return next((other for other in path.parent.iterdir() if other.name.casefold() == wanted), None)


def read_signal_set(path: Path, settings: DataSettings) -> list[Item]:
    """A table, with its NAME_TEST if it is a NAME_TRAIN, or a folder that holds one such pair."""
    if path.is_dir():
        if len(tables := paired_tables(path)) > 1:
            raise DataError(
                f"{path} holds several sets. Give one of:\n{listed([*map(str, tables)])}"
            )
        (path,) = tables
    files: dict[Path, Part] = {path: "train"}
    if test := _test_of(path):
        files[test] = "test"
    rows = [(file, *row) for file in files for row in _rows(file, settings, None)]
    labels = labels_of([row.cells.get("label", "") for _, row, _ in rows])
    return [
        Item(
            at,
            values,
            part=part_of(row, file) if "split" in row.cells else files[file],
            group=label_key(row.cells.get("group", "")) or None,
            **(label_fields(classes) if classes else {}),
        )
        for at, ((file, row, values), classes) in enumerate(zip(rows, labels, strict=True))
    ]


def read_signal_inputs(path: Path, settings: DataSettings, length: int) -> list[Item]:
    """Rows of exactly the model's `length` need no label in front."""
    return [Item(at, values) for at, (_, values) in enumerate(_rows(path, settings, length))]


def holds_signals(path: Path, settings: DataSettings) -> bool:
    top = read_text(path, settings.encoding).splitlines()[:ROWS_ABOVE_HEADER]
    return any(_is_signal(cells) for _, cells in _lines(top, path))


def _is_signal(cells: list[str]) -> bool:
    return sum(map(_is_number, cells)) >= max(2, (sum(map(bool, cells)) + 1) / 2)


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _lines(lines: list[str], path: Path) -> list[Line]:
    top = [line.replace("−", "-").strip(" ") for line in lines[:ROWS_ABOVE_HEADER]]
    separator = separator_of(max(top, key=lambda line: sum(map(str.isdigit, line)), default=""))
    text = "\n".join(line.replace("−", "-").replace("\xa0", " ").strip(" ") for line in lines)
    return [line for line in records(text, separator or " ", path) if any(line[1])]


def _rows(path: Path, settings: DataSettings, length: int | None) -> list[tuple[Row, Array]]:
    lines = _lines(read_text(path, settings.encoding).splitlines(), path)
    first = next((at for at, (_, cells) in enumerate(lines) if _is_signal(cells)), None)
    if first is None:
        raise DataError(f"{path} has no row of numbers. Give a label, then a signal, on each row.")
    if _is_header(lines[first][1], settings):
        first += 1
    header = lines[first - 1][1] if first else []
    body = [line for line in lines[first:] if line[1] != header]
    if not body:
        raise DataError(f"{path} has a header, and no rows.")
    if len(header) < len(body[0][1]) - 1 or len(header) < 3:  # A title.
        header = []
    columns = {role: at[0] for role, at in columns_of(header, settings).items()}
    for role in "label", "group":
        if (named := getattr(settings, f"{role}_column")) and role not in columns:
            raise DataError(f"{path} has no column {named!r} in a header.")
    skipped = {at for at, cell in enumerate(header[:2]) if heading(cell) in NOT_SIGNAL}
    width = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    if "label" not in columns and width - len(skipped) - len(columns) != length:
        at = min(set(range(width)) - skipped - set(columns.values()), default=0)
        _require_labels(path, body, at)
        columns["label"] = at
    skipped |= set(columns.values())
    return [
        (
            Row(line, {role: _cell(cells, at) for role, at in columns.items()}),
            _values([cell for at, cell in enumerate(cells) if at not in skipped], path, line),
        )
        for line, cells in body
    ]


def _is_header(cells: list[str], settings: DataSettings) -> bool:
    """A header may number its columns, as in label,0,1,2, and so look like a row of data."""
    numbers = [cell for cell in cells if _is_number(cell)]
    counts_up = any(numbers == [str(start + n) for n in range(len(numbers))] for start in (0, 1))
    return (
        (counts_up and len(numbers) > 5)
        or heading(cells[0]) in ("label", "labels", "class")
        or (counts_up and "label" in columns_of(cells, settings))
    )


def _cell(cells: list[str], at: int) -> str:
    """A label such as 2.0000000e+00 is 2."""
    cell = cells[at] if at < len(cells) and not MISSING.fullmatch(cells[at]) else ""
    number = cell.replace(",", ".")
    is_whole = (
        re.fullmatch(r"[-+]?\d+\.\d+(e[-+]?\d+)?", number, re.IGNORECASE)
        and float(number).is_integer()
    )
    return str(int(float(number))) if is_whole else cell


def _require_labels(path: Path, body: list[Line], at: int) -> None:
    for line, cells in body:
        if re.fullmatch(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", cell := _cell(cells, at), re.IGNORECASE):
            raise DataError(
                f"{path}, line {line:,}, starts with {cell}, which is not a label.\n"
                "Put each row's label first, or name its column label in a header."
            )


def _values(cells: list[str], path: Path, line: int) -> Array:
    plain = [
        "nan" if not cell or MISSING.fullmatch(cell) else cell.replace(",", ".") for cell in cells
    ]
    try:
        values = np.array(plain, float)
    except ValueError as error:
        odd = next(cell for cell, text in zip(cells, plain, strict=True) if not _is_number(text))
        raise DataError(f"{path}, line {line:,}, has {odd!r} where a number should be.") from error
    return values[: 1 + np.flatnonzero(~np.isnan(values)).max(initial=-1)]
