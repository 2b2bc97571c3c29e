"""A table with a square picture on each row, a pixel to a column."""

import math
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from partwhole.data.collection import Array, Collection, Known
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.columns import columns_of
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.signal_columns import Columns
from partwhole.data.layouts.signal_tables import read_rows
from partwhole.data.readers.tables import Table
from partwhole.errors import DataError, offered, taken_warnings
from partwhole.settings import DataSettings

PIXEL = re.compile(r"(pixel|pix|px)[\W_]?\d+|\d+x\d+", re.IGNORECASE)
SMALLEST_SIDE = 8


def read_pixel_table(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    def pictures(rows: Array, names: list[str]) -> list[Array]:
        if (found := as_pictures(rows)) is None:
            raise DataError(
                f"{place.path} has {rows.shape[1]:,} numbers on each row, which make no square "
                "picture.\nSave other pictures as files, or as the array x of an .npz file."
            )
        if not (known or place.settings.kind or holds_pixels(place.first_numbers, place.settings)):
            raise DataError(
                f"{place.path} has rows of {rows.shape[1]:,} numbers, which look like no pictures. "
                f"If they are, pass:\n{offered('kind', ['images'])}"
            )
        return [*found]

    if (settings := _for_pixels(place.numbers, place.settings)) != place.settings:
        place = replace(place, settings=settings, held=place.numbers)
    return read_rows(place, known, "a table of pixels", pictures)


def _for_pixels(table: Table, settings: DataSettings) -> DataSettings:
    """Where the numbers alone make a picture, none of them is a label."""
    has_only_pixels = as_pictures(np.zeros((1, table.body.width))) is not None
    is_bare = has_only_pixels and len(table.head(100).body.numeric) == table.body.width
    is_named = "label" in columns_of(table.header, settings)
    return replace(settings, label_column="none") if is_bare and not is_named else settings


def as_pictures(rows: Array) -> Array | None:
    """Row by row. Colour may come a pixel at a time or a plane at a time: the smoother is meant."""
    count, size = rows.shape
    if are_bytes(rows):
        rows = rows.astype(np.uint8)
    if (side := math.isqrt(size)) ** 2 == size > 1:
        return rows.reshape(count, side, side)
    if 3 * (side := math.isqrt(size // 3)) ** 2 != size or side < 2:
        return None
    choices = rows.reshape(-1, side, side, 3), np.moveaxis(rows.reshape(-1, 3, side, side), 1, 3)
    return min(choices, key=lambda own: sum(_roughness(own[:200], axis) for axis in (1, 2)))


def are_bytes(rows: Array) -> bool:
    if not (rows.size and rows.min() >= 0 and rows.max() <= 255):
        return False
    return rows.dtype.kind in "iu" or bool((rows.astype(np.uint8) == rows).all())


def _roughness(pictures: Array, axis: int, step: int = 1) -> float:
    values = np.moveaxis(pictures.astype(float), axis, 0)
    return float(np.nan_to_num(abs(values[step:] - values[:-step])).mean())


def look_like_pictures(rows: Array) -> bool:
    """A pixel is more like the one below it than like the one half a row on. In a signal, what is
    further is less alike, unless it repeats."""
    pictures = as_pictures(rows[:100])
    if pictures is None or (side := pictures.shape[1]) < SMALLEST_SIDE:
        return False
    if not (pictures.dtype == np.uint8 or (pictures.min() >= 0 and pictures.max() <= 1)):
        return False
    flat = pictures.reshape(len(pictures), side**2, -1)
    return _roughness(flat, 1, side) < 0.8 * _roughness(flat, 1, side // 2)


def holds_pixels(first_rows: Table | None, settings: DataSettings) -> bool:
    with suppress(DataError), taken_warnings():
        if first_rows and first_rows.body.width >= SMALLEST_SIDE**2:
            steps = Columns(first_rows, _for_pixels(first_rows, settings), None).layout().steps
            rows = first_rows.body.matrix(steps, None)
            is_named = all(PIXEL.fullmatch(first_rows.names[at]) for at in steps)
            return (is_named and as_pictures(rows) is not None) or look_like_pictures(rows)
    return False
