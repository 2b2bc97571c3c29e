"""A table with a signal on each row: its label first, or in a column that a header names."""

import re
import unicodedata
from itertools import count
from pathlib import Path

import numpy as np

from partwhole.data.collection import Array, Item, Part, label_fields, natural_order
from partwhole.data.number_rows import NUMBER, separator_of
from partwhole.data.quotes import Line, glance, records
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
)
from partwhole.errors import DataError, listed
from partwhole.settings import DataSettings

PAIRED = re.compile(r"(.+)_train", re.IGNORECASE)
SUMMARIES = {"total", "sum", "mean", "average"}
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
    first += _is_header(lines[first][1], settings)
    above = lines[first - 1][1] if first else []
    if not (body := [line for line in lines[first:] if line[1] != above]):
        raise DataError(f"{path} has a header, and no rows.")
    line, (name, *_) = body[-1]
    if heading(name) in SUMMARIES and sum(cells[0] == name for _, cells in body) == 1:
        raise DataError(f"{path}, line {line:,}, is a {name!r} row, not a signal. Remove it.")
    is_title = sum(map(bool, above)) < max(sum(map(bool, body[0][1])) - 2, 3)
    return [] if is_title else above, body


def _steps(header: list[str], body: list[Line], taken: set[int]) -> list[int]:
    """The columns of the signal: those with numbers, in the order that a header numbers them."""
    places = [
        at
        for at in range(max(len(cells) for _, cells in body))
        if at not in taken and any(at < len(cells) and _is_number(cells[at]) for _, cells in body)
    ]
    names = [re.fullmatch(r"(\D*)(\d+)", header[at] if at < len(header) else "") for at in places]
    if all(names) and len({name[1] for name in names if name}) == 1:
        return sorted(places, key=lambda at: natural_order(header[at]))
    return places


def _rows(path: Path, settings: DataSettings, length: int | None) -> list[tuple[Row, Array]]:
    header, body = _header_and_body(path, settings)
    columns = {role: at[0] for role, at in columns_of(header, settings).items()}
    for role in "label", "group":
        if (named := getattr(settings, f"{role}_column")) and role not in columns:
            raise DataError(f"{path} has no column {named!r} in a header.")
    taken = {at for at, cell in enumerate(header) if heading(cell) in NOT_SIGNAL}
    taken = taken - {at for at in taken if at and not header[at]} | set(columns.values())
    if "label" not in columns and len(_steps(header, body, taken)) != length:
        columns["label"] = next(at for at in count() if at not in taken)
        _require_labels(path, body, columns["label"])
    steps = _steps(header, body, taken | set(columns.values()))
    return [
        (
            Row(line, {role: _cell(cells, at) for role, at in columns.items()}),
            _values([cells[at] if at < len(cells) else "" for at in steps], path, line),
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
