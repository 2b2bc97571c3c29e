"""Telling what the user gave, and handing it to its reader."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from partwhole.data.arrays import as_content, read_arrays, read_dataset, read_npz
from partwhole.data.collection import Collection, Item, text_content
from partwhole.data.folders import list_files, read_folder
from partwhole.data.groups import with_patients
from partwhole.data.named import NAMED
from partwhole.data.published import read_published
from partwhole.data.signal_tables import paired_tables, read_signal_inputs, read_signal_set
from partwhole.data.signals import SignalFormat
from partwhole.data.source import Preprocessing
from partwhole.data.tables import TABLES, Content, has_column, read_table, read_text
from partwhole.data.texts import TextFormat
from partwhole.errors import DataError, nearest
from partwhole.settings import DataSettings

Data: TypeAlias = Any
"""A path, a data set's name, `x`, `(x, y)`, a dict like an .npz file, or a torch Dataset."""


def open_data(
    data: Data, kind: type[Preprocessing], settings: DataSettings | None = None
) -> Collection:
    """List a data set, with whatever labels and parts it has."""
    if isinstance(data, Collection):
        return data
    texts = kind is TextFormat
    if isinstance(data, str | os.PathLike):
        collection = _open_path(os.fspath(data), kind, settings or DataSettings())
    elif isinstance(data, Dataset):
        collection = Collection("The Dataset", read_dataset(data, "the Dataset", texts=texts))
    else:
        if not isinstance(arrays := as_arrays(data), Mapping):
            raise DataError(
                f"Cannot read data from a {type(data).__name__}. "
                "Give a path, a data set's name, arrays (x, y) or a torch Dataset."
            )
        collection = Collection("The data", read_arrays(arrays, "the data", texts=texts))
    if not collection.items:
        raise DataError(f"{collection.name} is empty.")
    return collection


def as_arrays(data: Data) -> Any:
    """`x` or `(x, y)` as a dict like an .npz file. Anything else stays as it is."""
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | Path):
        return {"x": data[0], "y": data[1]}
    return {"x": data} if isinstance(data, list | tuple | np.ndarray | Tensor) else data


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
    is_table = path.suffix.lower() in TABLES and not path.is_dir()
    if kind is SignalFormat and (
        not has_column(path, settings, "path")
        if is_table
        else path.is_dir() and paired_tables(path)
    ):
        items = read_signal_set(path, settings)
    elif path.is_dir():
        items = read_published(path) or read_folder(path, kind, settings.class_depth)
    elif is_table:
        items = read_table(path, settings, _content(path, kind, settings))
    elif path.suffix.lower() == ".npz":
        items = read_npz(path, texts=kind is TextFormat)
    else:
        raise DataError(f"{given} is not a data set. Give a folder, a .csv table or an .npz file.")
    items = _with_texts(items, settings) if kind is TextFormat else with_patients(items)
    return Collection(given, items, str(path.resolve()))


def _content(table: Path, kind: type[Preprocessing], settings: DataSettings) -> Content:
    """A table holds its texts, unless it only has a column of files."""
    if kind is not TextFormat:
        return "path"
    return (
        "path"
        if has_column(table, settings, "path") > has_column(table, settings, "text")
        else "text"
    )


def _with_texts(items: list[Item], settings: DataSettings) -> list[Item]:
    return [
        item._replace(content=text_content(read_text(item.content, settings.encoding)))
        if isinstance(item.content, Path)
        else item
        for item in items
    ]


def open_inputs(
    inputs: Data, preprocessing: Preprocessing, settings: DataSettings | None = None
) -> Collection:
    """List things to run a model on: one item, several, or whole data sets in any layout."""
    kind, settings = type(preprocessing), settings or DataSettings()
    if isinstance(inputs, np.ndarray | Tensor) and preprocessing.is_one_item(inputs.shape):
        inputs = [inputs]
    if isinstance(inputs, str | os.PathLike | Image.Image):
        inputs = [inputs]
    if isinstance(inputs, tuple) and (len(inputs) != 2 or np.ndim(inputs[1]) != 1):
        inputs = list(inputs)
    if not isinstance(inputs, list):
        return open_data(inputs, kind)
    items: list[Item] = []
    for value in inputs:
        if kind is TextFormat and isinstance(value, str) and not _names_a_file(value):
            items.append(Item(len(items), text_content(value)))
        elif isinstance(value, str | os.PathLike):
            items += _inputs_at(os.fspath(value), preprocessing, settings)
        else:
            alpha = getattr(preprocessing, "alpha", False)
            items.append(Item(len(items), as_content(value, alpha=alpha)))
    if not items:
        raise DataError("There are no inputs.")
    return Collection("The input", _with_texts(items, settings) if kind is TextFormat else items)


def _names_a_file(text: str) -> bool:
    """A word that a folder happens to share is still a text. A mistyped file name is not one."""
    has_suffix = text.lower().endswith((*TABLES, *TextFormat.suffixes, ".npz"))
    exists = os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111
    return (has_suffix and (exists or " " not in text)) or (
        exists and bool({"/", os.sep} & set(text))
    )


def _inputs_at(given: str, preprocessing: Preprocessing, settings: DataSettings) -> Sequence[Item]:
    path, kind = Path(given).expanduser(), type(preprocessing)
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_published(path) or [Item(str(file), file) for file in list_files(path, kind)]
    if (
        isinstance(preprocessing, SignalFormat)
        and suffix in TABLES
        and not has_column(path, settings, "path")
    ):
        return read_signal_inputs(path, settings, preprocessing.length)
    if path.is_file() and suffix not in (".npz", ".csv", ".tsv"):
        return [Item(given, path)]
    if suffix in TABLES:
        return read_table(path, settings, _content(path, kind, settings), only_content=True)
    return open_data(given, kind).items
