"""A table whose cells hold the items themselves: image files, arrays, or rows of numbers."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from partwhole.data.collection import Array, Collection, Item, Known
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.annotations import annotate
from partwhole.data.layouts.array_labels import has_point_labels
from partwhole.data.layouts.array_names import array_role
from partwhole.data.layouts.columns import columns_of, heading, offered_columns, place_of
from partwhole.data.layouts.label_columns import LIKELY
from partwhole.data.layouts.listed_items import filled_rows
from partwhole.data.layouts.pixel_tables import as_pictures, look_like_pictures
from partwhole.data.layouts.place import Place
from partwhole.data.readers.arrays import as_content
from partwhole.data.readers.tables import NUMBER, Table
from partwhole.data.unpacking import filled_once
from partwhole.errors import DataError
from partwhole.settings import DataSettings

BETWEEN, FEWEST_NUMBERS = re.compile(r"[\s,;\[\]()]+"), 8
NO_ITEM = re.compile(r".*(mask|annotation|object|segmentation|box|embedding|normal|meta)\w*")


def item_column(table: Table, settings: DataSettings) -> int | None:
    """Of several, the one with a usual name."""
    if settings.path_column:
        at = place_of(settings.path_column, table.names)
        return at if at is not None and _first_item(table, at) is not None else None
    labels = columns_of(table.header, settings).get("label", ())
    names, table = [*map(heading, table.names[:100])], table.head(20)
    found = [
        at
        for at, name in enumerate(names)
        if at not in labels and not LIKELY.fullmatch(name) and _first_item(table, at) is not None
    ]
    found = [at for at in found if array_role(names[at]) == "x"] or found
    found = [at for at in found if not NO_ITEM.fullmatch(names[at])] or found
    if len(found) > 1:
        raise DataError(
            f"{table.path} has items in several columns. Choose one:\n"
            + offered_columns("path", found, table.names)
        )
    return found[0] if found else None


def _first_item(table: Table, at: int) -> Any:
    some = table.body.head(20)
    if (objects := some.objects(at)) is None:
        cell = next(filter(None, some.column(at)), "")
        pieces = BETWEEN.split(cell[:200].strip("[( "))[:-1]
        is_packed = len(pieces) >= FEWEST_NUMBERS - 1 and all(map(NUMBER.fullmatch, pieces))
        return cell if is_packed else None
    first = next((own for own in objects if own is not None), None)
    if isinstance(first, Mapping):
        return first if {"bytes", "array", "path"} & {*first} else None
    is_words = isinstance(first, list | tuple) and (not first or isinstance(first[0], str | dict))
    return None if is_words or isinstance(first, str) else first


def embedded_as(table: Table, at: int) -> list[str]:
    """What the items may be, if they are flat rows of numbers."""
    cells = table.body.head(100).objects(at) or table.body.head(100).column(at)
    if isinstance(first := _first_item(table, at), bytes | Mapping) and "array" not in _keys(first):
        return []
    rows = [_content(cell, table) for cell in cells if not _is_empty(cell)]
    if not all(isinstance(row, np.ndarray) and row.ndim == 1 for row in rows):
        return []
    is_named = re.match("pixel|image|img", heading(table.names[at]))
    if (flat := _stacked(rows)) is not None and as_pictures(flat) is not None:
        return ["pixels", "steps"] if is_named or look_like_pictures(flat) else ["steps", "pixels"]
    return ["steps"]


def read_embedded(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    table, settings = place.listed, place.settings
    at = item_column(table, settings)
    assert at is not None
    cells = table.body.objects(at) or table.body.column(at)
    are_filled = [not _is_empty(cell) for cell in cells]
    rows, account = filled_rows(table, are_filled, "a table that holds its items", "items", at)
    contents = _as_files([_content(cells[row], table) for row in rows])
    if "pixels" in kind.columns and (flat := _stacked(contents)) is not None:
        contents = contents if (pictures := as_pictures(flat)) is None else [*pictures]
    items, taken = [*map(Item, rows, contents)], {at}
    for other in {*range(table.body.width)} - taken:
        labels = table.body.objects(other)
        is_label = array_role(table.names[other]) == "y"
        if labels and is_label and has_point_labels(contents, own := [labels[r] for r in rows]):
            items = [
                i._replace(point_labels=np.asarray(y)) for i, y in zip(items, own, strict=True)
            ]
        if labels and (items[0].point_labels is not None or _is_too_deep(labels[0])):
            taken.add(other)
    notes = annotate(table, taken, settings, known)
    items, account = notes.on(items, rows, table, account)
    return Collection(place.given, items, account=account)


def _is_too_deep(cell: Any) -> bool:
    return not isinstance(cell, list | tuple | set) and getattr(cell, "ndim", 2) > 1


def _keys(cell: Any) -> set[str]:
    return {key for key in cell if cell[key] is not None} if isinstance(cell, Mapping) else set()


def _is_empty(cell: Any) -> bool:
    if isinstance(cell, Mapping):
        return not _keys(cell)
    return cell is None or (isinstance(cell, str | bytes) and not cell)


def _content(cell: Any, table: Table) -> Any:
    """Hugging Face keeps a file as its bytes or its path, and sound as an array."""
    if isinstance(cell, Mapping):
        key = next((key for key in ("bytes", "array", "path") if key in _keys(cell)), None)
        cell = table.path.parent / cell[key] if key == "path" else cell.get(key)
    if isinstance(cell, bytes):
        return cell
    if not isinstance(cell, str):
        return as_content(cell)
    try:
        return np.array(BETWEEN.sub(" ", cell).split(), float)
    except ValueError as error:
        raise DataError(f"{table.path} has a cell that is not all numbers: {error}.") from error


def _stacked(rows: Sequence[Any]) -> Array | None:
    shapes = {getattr(row, "shape", ()) for row in rows}
    return np.stack(rows) if len(shapes) == 1 and len(shapes.pop()) == 1 else None


def _as_files(contents: list[Any]) -> list[Any]:
    """Image files go to the cache, where they are read as any others are, a batch at a time."""
    digests = {own: hashlib.sha256(own).hexdigest()[:32] for own in contents if type(own) is bytes}
    if not digests:
        return contents

    def write(folder: Path) -> None:
        for own, name in digests.items():
            (folder / name).write_bytes(own)

    folder = filled_once("".join(digests.values()), "", write)
    return [folder / digests[own] if type(own) is bytes else own for own in contents]
