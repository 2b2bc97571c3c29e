"""Telling what the user gave, and handing it to its reader."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from partwhole.data.arrays import as_content, read_arrays, read_dataset, read_npz
from partwhole.data.collection import Collection, Item
from partwhole.data.folders import list_files, read_folder
from partwhole.data.groups import with_patients
from partwhole.data.named import NAMED
from partwhole.data.published import read_published
from partwhole.data.source import Preprocessing
from partwhole.data.tables import TABLES, read_table
from partwhole.errors import DataError, nearest
from partwhole.settings import DataSettings

Data: TypeAlias = Any
"""A path, a data set's name, `x`, `(x, y)`, a dict like an .npz file, or a torch Dataset."""


def open_data(
    data: Data, kind: type[Preprocessing], settings: DataSettings | None = None
) -> Collection:
    """List a data set, with whatever labels and parts it has."""
    if isinstance(data, str | os.PathLike):
        collection = _open_path(os.fspath(data), kind, settings or DataSettings())
    elif isinstance(data, Dataset):
        collection = Collection("The Dataset", read_dataset(data, "the Dataset"))
    else:
        if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | Path):
            data = {"x": data[0], "y": data[1]}
        elif isinstance(data, list | tuple | np.ndarray | Tensor):
            data = {"x": data}
        if not isinstance(data, Mapping):
            raise DataError(
                f"Cannot read data from a {type(data).__name__}. "
                "Give a path, a data set's name, arrays (x, y) or a torch Dataset."
            )
        collection = Collection("The data", read_arrays(data, "the data"))
    if not collection.items:
        raise DataError(f"{collection.name} is empty.")
    return collection


def _open_path(given: str, kind: type[Preprocessing], settings: DataSettings) -> Collection:
    path = Path(given).expanduser()
    if not path.exists():
        if (name := given.lower()) in NAMED:
            return Collection(name, NAMED[name](), name)
        siblings = [str(p) for p in path.parent.iterdir()] if path.parent.is_dir() else []
        guess = nearest(given, [*siblings, *NAMED], cutoff=0.75)
        raise DataError(
            f"{given} does not exist." + (f" Did you mean {guess!r}?" if guess else "") + "\n"
            f"Give a folder, a table, an .npz file, or one of: {', '.join(NAMED)}."
        )
    if path.is_dir():
        items = read_published(path) or read_folder(path, kind, settings.class_depth)
    elif path.suffix.lower() in TABLES:
        items = read_table(path, settings)
    elif path.suffix.lower() == ".npz":
        items = read_npz(path)
    else:
        raise DataError(f"{given} is not a data set. Give a folder, a .csv table or an .npz file.")
    return Collection(given, with_patients(items), str(path.resolve()))


def open_inputs(
    inputs: Data, preprocessing: Preprocessing, settings: DataSettings | None = None
) -> Collection:
    """List things to run a model on: one item, several, or whole data sets in any layout."""
    if isinstance(inputs, np.ndarray | Tensor) and preprocessing.is_one_item(inputs.shape):
        inputs = [inputs]
    if isinstance(inputs, str | os.PathLike | Image.Image):
        inputs = [inputs]
    if isinstance(inputs, tuple) and (len(inputs) != 2 or np.ndim(inputs[1]) != 1):
        inputs = list(inputs)
    if not isinstance(inputs, list):
        return open_data(inputs, type(preprocessing))
    items: list[Item] = []
    for value in inputs:
        if not isinstance(value, str | os.PathLike):
            items.append(
                Item(len(items), as_content(value, alpha=getattr(preprocessing, "alpha", False)))
            )
        elif (path := Path(value).expanduser()).is_dir():
            items += read_published(path) or [
                Item(str(file), file) for file in list_files(path, type(preprocessing))
            ]
        elif path.is_file() and path.suffix.lower() not in (".npz", ".csv", ".tsv"):
            items.append(Item(os.fspath(value), path))
        elif path.suffix.lower() in TABLES:
            items += read_table(path, settings or DataSettings(), only_files=True)
        else:
            items += open_data(value, type(preprocessing)).items
    if not items:
        raise DataError("There are no inputs.")
    return Collection("The input", items)
