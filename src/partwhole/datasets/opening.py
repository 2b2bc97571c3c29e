"""Telling what the user gave, and handing it to its layout."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from partwhole.data import Collection, Item, Kind
from partwhole.data.collection import Known
from partwhole.data.file_names import refuse_file_names
from partwhole.data.layouts.arrays import read_arrays, read_dataset, read_npz
from partwhole.data.layouts.folders import read_folder
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.scenes import read_lone_crop, read_scene_table
from partwhole.data.layouts.signal_tables import read_signal_tables
from partwhole.data.layouts.tables import read_table
from partwhole.datasets.named import NAMED
from partwhole.datasets.published import read_published
from partwhole.errors import DataError, nearest
from partwhole.settings import DataSettings

Data: TypeAlias = Any
"""A path, a data set's name, `x`, `(x, y)`, a dict like an .npz file, or a torch Dataset."""
Layout = Callable[[Place, type[Kind], Known | None], list[Item] | None]
"""It lists the items at a path, or gives None if they are not laid out in its way."""

LAYOUTS: list[Layout] = [
    read_signal_tables,
    read_published,
    read_folder,
    read_lone_crop,
    read_scene_table,
    read_table,
    read_npz,
]


def open_data(
    data: Data, kind: type[Kind], settings: DataSettings | None = None, known: Known | None = None
) -> Collection:
    """List a data set, with whatever labels and splits it has. Every command comes this way."""
    if isinstance(data, Collection):
        return data
    settings = settings or DataSettings()
    return kind.opened(list_data(as_place(data, settings), kind, settings, known), settings, known)


def list_data(
    data: Data, kind: type[Kind], settings: DataSettings, known: Known | None
) -> Collection:
    if isinstance(data, Place):
        collection = _list_place(data, kind, known)
    elif isinstance(data, Dataset):
        collection = Collection("The Dataset", read_dataset(data, "the Dataset", kind.from_string))
    elif isinstance(arrays := as_arrays(data), Mapping):
        collection = Collection("The data", read_arrays(arrays, "the data", None, kind.from_string))
    else:
        raise DataError(
            f"Cannot read data from a {type(data).__name__}. "
            "Give a path, a data set's name, arrays (x, y) or a torch Dataset."
        )
    if not collection.items:
        raise DataError(f"{collection.name} is empty.")
    if "text" in kind.columns:
        refuse_file_names(collection, settings, is_training=known is None)
    return collection


def as_place(data: Data, settings: DataSettings) -> Data:
    return Place(os.fspath(data), settings) if isinstance(data, str | os.PathLike) else data


def as_arrays(data: Data) -> Any:
    """`x` or `(x, y)` as a dict like an .npz file. Anything else stays as it is."""
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | Path):
        return {"x": data[0], "y": data[1]}
    return {"x": data} if isinstance(data, list | tuple | np.ndarray | Tensor) else data


def _list_place(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    given, path = place.given, place.path
    if not path.exists():
        if (name := given.lower()) in NAMED:
            return Collection(name, NAMED[name](), name)
        siblings = [str(p) for p in path.parent.iterdir()] if path.parent.is_dir() else []
        guess = nearest(given, [*siblings, *NAMED], cutoff=0.75)
        raise DataError(
            f"{given} does not exist." + (f" Did you mean {guess!r}?" if guess else "") + "\n"
            f"Give a folder, a table, an .npz file, or one of: {', '.join(NAMED)}."
        )
    # A link to a file stays one: its own suffix and folder decide how it is read.
    location = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    for layout in LAYOUTS:
        if (items := layout(place, kind, known)) is not None:
            return Collection(given, items, str(location), settled=place.settled)
    raise DataError(f"{given} is not a data set. Give a folder, a .csv table or an .npz file.")
