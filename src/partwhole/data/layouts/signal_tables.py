"""A table with a signal on each row: its label first, or in a column that a header names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from partwhole.data.collection import Array, Item, Known, SplitName, labelled_if_possible
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.columns import MISSING, ROLES, columns_of, described, heading, roles_of
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.signal_columns import Columns, label_cell
from partwhole.data.layouts.tables import find_header
from partwhole.data.readers.tables import NUMBER, TABLES, Rows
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


def holds_signals(place: Place) -> bool:
    return bool(_are_signals(place.table.numbers(only_top=True)).any())


def read_signal_tables(place: Place, kind: type[Kind], known: Known | None) -> list[Item] | None:
    """A table, with its NAME_TEST if it is a NAME_TRAIN, or a folder that holds one such pair.

    It settles the settings that read another table's columns in the same order.
    """
    if "steps" not in kind.columns:
        return None
    if place.path.is_dir() and (tables := paired_tables(place.path)):
        if len(tables) > 1:
            raise DataError(
                f"{place.path} holds several sets. Give one of:\n{listed([*map(str, tables)])}"
            )
        train = replace(place, given=str(tables[0]))
    elif place.is_table and not find_header(place, "path"):
        train = place
    else:
        return None
    files: dict[SplitName, Place] = {"train": train}
    is_alone = train is place and known is not None and not known.needs_labels
    if not is_alone and (test := _test_of(train.path)):
        files["test"] = replace(place, given=str(test))
    items, layouts = list[Item](), []
    for split, file in files.items():
        header, body = _header_and_body(file)
        settings = updated(place.settings, place.settled)
        roles, steps, names = Columns(file.path, header, body, settings, known).layout()
        if names and not settings.step_columns:
            place.settled["step_columns"] = names
        signals = enumerate(_signals(body, steps, file.path), len(items))
        items += [Item(at, values, split=split) for at, values in signals]
        layouts.append((body, roles, file.path))

    def labelled() -> list[Item]:
        cells = defaultdict[str, list[str]](list)
        for body, roles, path in layouts:
            own = roles_of(body, roles, path)
            for role in ROLES:
                cells[role] += map(label_cell, own.get(role, [""] * len(body)))
        return described(items, cells, train, known)

    return labelled_if_possible(labelled, items, known)


def _are_signals(rows: Rows) -> Array:
    return np.asarray(rows.count(rows.is_number) >= np.maximum(2, (rows.filled + 1) / 2))


def _signals(body: Rows, steps: list[int], path: Path) -> Iterator[Array]:
    """Each row's values, without the missing ones at its end."""
    is_step = np.isin(body.places, steps)
    is_odd = is_step & body.is_filled & ~body.is_number
    doubted = np.flatnonzero(is_odd)
    is_odd[doubted] = (
        ~body.cells.gather(doubted).str.contains(f"(?i)^({MISSING.pattern})$").to_numpy()
    )
    if (has_comma := is_step & body.has_comma).any():
        # Beside decimal points, a comma may part thousands, and is refused rather than guessed.
        has_point = is_step & body.cells.str.contains(".", literal=True).to_numpy()
        is_odd |= has_comma & (body.count(has_point) > 0).repeat(body.widths)
    if is_odd.any():
        line, cell = body.lines[body.count(is_odd) > 0][0], body.cells[int(is_odd.argmax())]
        raise DataError(f"{path}, line {line:,}, has {cell!r} where a number should be.")
    numbers, columns = body.numbers.to_numpy(), np.array(steps, int)
    for start, width in zip(body.starts, body.widths, strict=True):
        values = np.where(columns < width, numbers.take(start + columns, mode="clip"), np.nan)
        yield values[: 1 + np.flatnonzero(~np.isnan(values)).max(initial=-1)].copy()


def _header_and_body(place: Place) -> tuple[list[str], Rows]:
    path, settings, rows = place.path, place.settings, place.table.numbers()
    if not (are_signals := _are_signals(rows)).any():
        raise DataError(f"{path} has no row of numbers. Give a label, then a signal, on each row.")
    first = int(are_signals.argmax())
    for at in range(first):  # A title has few numbers.
        pieces = re.split(r"[\s,;|]+", " ".join(rows[at]))
        numbers = sum(bool(NUMBER.fullmatch(piece)) for piece in pieces)
        if numbers >= max(rows.filled[first] - 1, 0.7 * len(pieces), 3):
            raise DataError(
                f"{path}, line {rows.lines[at]:,}, has other separators than line "
                f"{rows.lines[first]:,}. Give all rows the same."
            )
    first += _is_header(rows, first, settings)
    above = rows[first - 1] if first else []
    # A row of units may stand between the header and the numbers.
    headers = (rows[at] for at in range(max(first - 2, 0), first) if rows.widths[at] == len(above))
    header = next((cells for cells in headers if "label" in columns_of(cells, settings)), above)
    if not (body := rows.below(rows.lines[first - 1] if first else 0, above, header)):
        raise DataError(f"{path} has a header, and no rows.")
    if heading(name := body[-1][0]) in SUMMARIES and body.column(0).count(name) == 1:
        raise DataError(
            f"{path}, line {body.lines[-1]:,}, is a {name!r} row, not a signal. Remove it."
        )
    is_title = sum(map(bool, header)) < max(body.filled[0] - 2, 3)
    return [] if is_title else header, body


def _is_header(rows: Rows, at: int, settings: DataSettings) -> bool:
    """A header may number its columns, as in label,0,1,2 or species,400,402, like a row of data."""
    numbers = [*filter(NUMBER.fullmatch, cells := rows[at])]
    counts_up = any(numbers == [str(start + n) for n in range(len(numbers))] for start in (0, 1))
    if heading(cells[0]) in ("label", "labels", "class") or (counts_up and len(numbers) > 5):
        return True
    if not _is_scale(cells):
        return False
    if "label" in columns_of(cells, settings):
        return True
    is_own_name = cells[0] not in {*numbers, *rows.column(0)[at + 1 :]}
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
