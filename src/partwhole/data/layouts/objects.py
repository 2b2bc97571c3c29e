"""Python's data sets: arrays, frames, Datasets and lists of pairs or dicts. None is imported."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from partwhole.data.layouts.archives import is_archive, unpacked
from partwhole.data.layouts.array_names import array_role
from partwhole.data.layouts.arrays import Arrays
from partwhole.data.layouts.place import Place
from partwhole.data.readers.frames import ClassNames, as_table, class_names, from_records
from partwhole.data.readers.tables import Table
from partwhole.data.split_names import SplitName, split_in, splits_of
from partwhole.errors import DataError, leave_out
from partwhole.settings import DataSettings


class Splits(dict[str, "tuple[SplitName, Given]"]):
    """A data set for each split, by its key."""


Given: TypeAlias = Place | Arrays | Splits
IN_MEMORY = Path("the data")


def as_given(data: Any, settings: DataSettings) -> Given:
    """Each item of a Dataset is fetched here, once."""
    if isinstance(data, Place | Arrays | Splits):
        return data
    if isinstance(data, str | os.PathLike):
        place = Place(os.fspath(data), settings)
        return unpacked(place) if is_archive(place.path) else place
    if isinstance(data, Mapping):
        return _of_mapping(data, settings)
    if isinstance(data, np.ndarray | Tensor) or hasattr(data, "to_frame"):
        return Arrays({"x": data})
    if hasattr(data, "columns") and hasattr(data, "to_numpy"):
        columns = {name: _column(data[name]) for name in data.columns}
        return _held(as_table(columns, IN_MEMORY, {}), settings)
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | Path):
        if all(isinstance(own, tuple) and len(own) == 2 and np.ndim(own[1]) for own in data):
            return _of_mapping({"train": data[0], "test": data[1]}, settings)
        return Arrays({"x": data[0], "y": data[1]})
    return _of_rows(data.dataset if isinstance(data, DataLoader) else data, settings)


def _held(table: Table, settings: DataSettings) -> Place:
    return Place(str(IN_MEMORY), settings, held=table)


def _column(series: Any) -> Any:
    if getattr(series, "ndim", 1) != 1:
        raise DataError("The frame has two columns of one name. Rename one.")
    return series.to_numpy() if hasattr(series, "iloc") else series


def _of_mapping(data: Mapping[Any, Any], settings: DataSettings) -> Given:
    """Its keys name arrays, or else splits, as those of a DatasetDict do."""
    names = [*map(str, data)]
    if any(map(array_role, names)) or not (splits := splits_of(names)):
        return Arrays({str(key): own for key, own in data.items()})
    exact = {split for name, split in splits.items() if not split_in(name)[1]}
    kept = {n: split for n, split in splits.items() if split not in exact or not split_in(n)[1]}
    leave_out([name for name in names if name not in kept], "splits of the data:")
    ordered = sorted(kept, key=lambda name: ("train", "validation", "test").index(kept[name]))
    return Splits({name: (kept[name], as_given(data[name], settings)) for name in ordered})


def is_record(row: Any) -> bool:
    """Whether it is an item with its label, and no item."""
    if isinstance(row, Mapping):
        return True
    if not isinstance(row, tuple | list) or len(row) not in (2, 3):
        return False
    if isinstance(row[0], str | os.PathLike | Image.Image):
        return isinstance(row, tuple) or not isinstance(row[1], Image.Image)
    return _size(row[0]) > 1 and _size(row[1]) != _size(row[0])


def _size(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return int(np.prod(getattr(value, "shape", ())))


def _of_rows(data: Any, settings: DataSettings) -> Given:
    is_list, rows = isinstance(data, list | tuple), _fetched(data)
    # A Subset keeps its class names on the Dataset that it wraps.
    classes = getattr(getattr(data, "dataset", data), "classes", None)
    names = None if classes is None else [*map(str, classes)]
    if rows and all(isinstance(row, Mapping) for row in rows):
        lone = [k for k, v in rows[0].items() if array_role(str(k)) == "y" and _size(v) == 1]
        named: ClassNames = dict.fromkeys(lone, names) if names else {}
        named = {**named, **class_names(getattr(data, "features", None))}
        return _held(from_records(rows, IN_MEMORY, named), settings)
    if is_list and not (rows and all(map(is_record, rows))):
        return Arrays({"x": rows})
    rows = [row if isinstance(row, tuple | list) else (row,) for row in rows]
    arrays = {"x": [row[0] for row in rows]}
    if rows and all(len(row) > 1 for row in rows):
        arrays["y"] = [row[1] for row in rows]
    return Arrays(arrays, "the data" if is_list else "the Dataset", names)


def _fetched(data: Any) -> Sequence[Any]:
    if isinstance(data, Iterable) and not isinstance(data, bytes | set):
        return [*data]
    if hasattr(data, "__getitem__") and not isinstance(data, bytes):
        return [data[at] for at in range(len(data))] if hasattr(data, "__len__") else [*data]
    raise DataError(
        f"Cannot read data from the type {type(data).__name__}. "
        "Give a path, a data set's name, arrays (x, y), a frame or a Dataset."
    )
