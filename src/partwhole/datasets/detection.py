"""Telling what kind of item some data holds, where the model does not settle it."""

import logging
import os
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from partwhole.data import (
    CloudFormat,
    Collection,
    ImageFormat,
    PointSetFormat,
    Preprocessing,
    SignalFormat,
    TextFormat,
)
from partwhole.data.collection import Array
from partwhole.data.file_names import names_a_file
from partwhole.data.kinds.signals import MOST_CHANNELS
from partwhole.data.layouts.folders import walk
from partwhole.data.layouts.signal_tables import holds_signals, paired_tables
from partwhole.data.layouts.tables import TABLES, has_column
from partwhole.data.readers.points import read_number_rows
from partwhole.datasets.named import MODELNET
from partwhole.datasets.opening import Data, as_arrays, open_data
from partwhole.errors import DataError, SettingError
from partwhole.settings import DataSettings

log = logging.getLogger("partwhole")

Kind = type[Preprocessing]
KINDS: dict[str, Kind] = {
    "images": ImageFormat,
    "signals": SignalFormat,
    "texts": TextFormat,
    "shapes": CloudFormat,
    "points": PointSetFormat,
}
EVERY_KIND: Sequence[Kind] = tuple(KINDS.values())
FILES_LOOKED_AT, ARRAYS_LOOKED_AT = 2000, 16


def open_as_one_of(
    data: Data, kinds: Sequence[Kind], settings: DataSettings
) -> tuple[Collection, Kind]:
    """The data as the one of `kinds` that it looks like, or else as the first."""
    if settings.kind:
        if KINDS[settings.kind] not in kinds:
            nouns = " or ".join(kind.noun for kind in kinds)
            raise SettingError(
                f"This model reads {nouns}, not {settings.kind}. Leave out --data.kind."
            )
        kinds = [KINDS[settings.kind]]

    def first_of(likely: Sequence[Kind], otherwise: Kind) -> Kind:
        return next((kind for kind in likely if kind in kinds), otherwise)

    if len(kinds) == 1:
        return open_data(data, kinds[0], settings), kinds[0]
    kind = first_of(_by_layout(data, settings), kinds[0])
    collection = open_data(data, kind, settings)
    contents = [item.content for item in collection.items[:FILES_LOOKED_AT]]
    if kind is TextFormat or not (arrays := _arrays(contents)):
        files = [content for content in contents if isinstance(content, Path)]
        return collection, first_of(
            [k for k in _by_files(files) if k is not TextFormat and files], kind
        )
    likeliest, *others = _by_shape(arrays)
    kind = first_of([likeliest, *others], kind)
    if others and kind is others[0] and likeliest in (CloudFormat, PointSetFormat):
        raise DataError(
            f"{collection.name} has items of shape {arrays[0].shape} whose rows are in no order, "
            f"as those of {likeliest.noun} are.\nTo read them as {kind.noun}, pass --data.kind "
            f"{kind.noun}. Or choose a model of {likeliest.noun}."
        )
    if others and others[0] in kinds and kind is SignalFormat:
        name = next(name for name, other in KINDS.items() if other is others[0])
        log.warning("Read as signals. If they are %s, pass --data.kind %s.", others[0].noun, name)
    return collection, kind


def _arrays(contents: Sequence[Path | Array]) -> list[Array]:
    """A few of the items, if most are arrays or .npy files."""
    found = [c for c in contents if isinstance(c, np.ndarray) or c.suffix.lower() == ".npy"]
    if 2 * len(found) > len(contents):
        with suppress(OSError, ValueError, EOFError):
            some = random.Random(0).sample(found, min(len(found), ARRAYS_LOOKED_AT))
            return [np.load(c, "r", allow_pickle=False) if isinstance(c, Path) else c for c in some]
    return []


def _by_layout(data: Data, settings: DataSettings) -> list[Kind]:
    if not isinstance(data, str | os.PathLike):
        arrays = as_arrays(data)
        rows = (arrays[k] for k in arrays if k[:1] in "xX") if isinstance(arrays, Mapping) else ()
        with suppress(TypeError, StopIteration):
            first: object = next(iter(next(iter(rows))))
            if isinstance(first, str | Path) and names_a_file(str(first)):
                return _by_files([Path(first)])
            if isinstance(first, str):
                return [TextFormat]
        return []
    path = Path(data).expanduser()
    if path.is_dir():
        files = list(islice(walk(path), FILES_LOOKED_AT))
        found = _by_files(files)
        is_pair = found[0] is not ImageFormat or not any(
            f.suffix.lower() in ImageFormat.suffixes for f in files
        )
        return [SignalFormat] * bool(is_pair and paired_tables(path)) + found
    if not path.exists():
        return [CloudFormat] * (str(data).lower() in MODELNET)
    if path.suffix.lower() not in TABLES or has_column(path, settings, "path"):
        return []
    return (
        [TextFormat]
        if has_column(path, settings, "text")
        else [SignalFormat] * holds_signals(path, settings)
    )


def _by_files(files: list[Path]) -> list[Kind]:
    """By the commonest suffix. Beside images, text files are only about the data."""
    suffixes = [path.suffix.lower() for path in files]
    images, shapes, texts = (
        sum(s in k.suffixes for s in suffixes) for k in (ImageFormat, CloudFormat, TextFormat)
    )
    if arrays := _arrays(files):
        return _by_shape(arrays)
    if not images and texts > len(files) / 2:
        middle = [f for f, s in zip(files, suffixes, strict=True) if s in TextFormat.suffixes][
            texts // 2
        ]
        try:
            read_number_rows(middle.read_bytes(), "xyz")
        except (OSError, ValueError, DataError):
            return [TextFormat]
    return [CloudFormat if shapes - suffixes.count(".txt") * bool(images) > images else ImageFormat]


def _by_shape(items: Sequence[Array]) -> list[Kind]:
    """What arrays can be, the likeliest first, whichever model asks.

    Floats with one short axis and one that is four times as long or more can be a signal.
    """
    item = items[0]
    if item.dtype.kind == "U":
        return [TextFormat]
    if item.ndim != 2:
        return [SignalFormat if item.ndim == 1 else ImageFormat]
    if item.dtype in (np.uint8, bool):
        return [ImageFormat]
    short, long = sorted(item.shape)
    grid: Kind = SignalFormat if short <= MOST_CHANNELS and long >= 4 * short else ImageFormat
    if item.shape[1] not in (2, 3, 6) or len(item) <= item.shape[1]:
        return [grid]
    is_flat = item.shape[1] == 2 or np.isin(item[:, 2], (0, 1)).all()
    points: Kind = PointSetFormat if is_flat else CloudFormat
    if grid is ImageFormat or _are_shapes([i for i in items if i.shape[1:] == item.shape[1:]]):
        return [points, grid]
    return [grid, points]


def _are_shapes(items: Sequence[Array]) -> bool:
    """Rows that do not follow one another, and whose proportions differ from item to item."""
    following, proportions = [], []
    for item in items:
        rows = np.nan_to_num(item[:4096, :3].astype(float))
        rows -= rows.mean(0)
        following.append(abs((rows[1:] * rows[:-1]).sum()) / max(np.square(rows).sum(), 1e-300))
        spreads = np.linalg.svdvals(rows)
        proportions.append(np.log(spreads / max(spreads[0], 1e-300) + 1e-3))
    chance = 6 / np.sqrt(min(len(items[0]), 4096))
    return bool(np.median(following) < 0.3 and np.ptp(proportions, axis=0).max() > chance)
