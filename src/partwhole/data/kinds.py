"""Telling what kind of item some data holds, where the model does not settle it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from partwhole.data.clouds import CloudFormat
from partwhole.data.collection import Array, Collection
from partwhole.data.file_names import names_a_file
from partwhole.data.folders import walk
from partwhole.data.images import ImageFormat
from partwhole.data.named import MODELNET
from partwhole.data.number_rows import read_number_rows
from partwhole.data.opening import Data, as_arrays, open_data
from partwhole.data.points import PointSetFormat
from partwhole.data.signal_tables import holds_signals, paired_tables
from partwhole.data.signals import SignalFormat
from partwhole.data.source import Preprocessing
from partwhole.data.tables import TABLES, has_column
from partwhole.data.texts import TextFormat
from partwhole.errors import DataError, SettingError
from partwhole.settings import DataSettings

Kind = type[Preprocessing]
KINDS: dict[str, Kind] = {
    "images": ImageFormat,
    "signals": SignalFormat,
    "texts": TextFormat,
    "shapes": CloudFormat,
}
EVERY_KIND: Sequence[Kind] = (*KINDS.values(), PointSetFormat)
FILES_LOOKED_AT, MOST_CHANNELS = 2000, 16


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
    if isinstance(contents[0], np.ndarray):
        return collection, first_of(_by_shape(contents[0]), kind)
    return collection, first_of(
        [k for k in _by_files([*map(Path, map(str, contents))]) if k is not TextFormat], kind
    )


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
    if suffixes.count(".npy") > len(files) / 2:
        with suppress(OSError, ValueError, EOFError):
            return _by_shape(np.load(files[suffixes.index(".npy")], "r", allow_pickle=False))
    if not images and texts > len(files) / 2:
        middle = [f for f, s in zip(files, suffixes, strict=True) if s in TextFormat.suffixes][
            texts // 2
        ]
        try:
            read_number_rows(middle.read_bytes(), "xyz")
        except (OSError, ValueError, DataError):
            return [TextFormat]
    return [CloudFormat if shapes - suffixes.count(".txt") * bool(images) > images else ImageFormat]


def _by_shape(item: Array) -> list[Kind]:
    """Floats with one short axis and one that is four times as long or more are a signal."""
    if item.dtype.kind == "U":
        return [TextFormat]
    if item.ndim != 2:
        return [SignalFormat if item.ndim == 1 else ImageFormat]
    likely: list[Kind] = []
    if item.shape[1] in (2, 3, 6) and len(item) > item.shape[1]:
        is_flat = item.shape[1] == 2 or np.isin(item[:, 2], (0, 1)).all()
        likely.append(PointSetFormat if is_flat else CloudFormat)
    short, long = sorted(item.shape)
    is_thin = short <= MOST_CHANNELS and long >= 4 * short and item.dtype not in (np.uint8, bool)
    return [*likely, SignalFormat if is_thin else ImageFormat]
