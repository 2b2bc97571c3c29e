"""Telling what the user gave, and handing it to its reader."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from partwhole.data import Collection, Preprocessing, SignalFormat, TextFormat
from partwhole.data.collection import Item, Known, text_content
from partwhole.data.file_names import are_file_names
from partwhole.data.layouts.arrays import read_arrays, read_dataset, read_npz
from partwhole.data.layouts.folders import read_folder
from partwhole.data.layouts.signal_tables import paired_tables, read_signal_set
from partwhole.data.layouts.tables import TABLES, Content, has_column, read_table, read_text
from partwhole.data.leakage.groups import with_patients
from partwhole.datasets.named import NAMED
from partwhole.datasets.published import read_published
from partwhole.errors import DataError, nearest
from partwhole.settings import DataSettings

Data: TypeAlias = Any
"""A path, a data set's name, `x`, `(x, y)`, a dict like an .npz file, or a torch Dataset."""


def open_data(
    data: Data,
    kind: type[Preprocessing],
    settings: DataSettings | None = None,
    known: Known | None = None,
) -> Collection:
    """List a data set, with whatever labels and splits it has. Every command comes this way."""
    if isinstance(data, Collection):
        return data
    texts, settings = kind is TextFormat, settings or DataSettings()
    if isinstance(data, str | os.PathLike):
        collection = _open_path(os.fspath(data), kind, settings, known)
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
    if not texts:
        return replace(collection, items=with_patients(collection.items))
    _refuse_file_names(collection, settings, is_training=known is None)
    return replace(collection, items=with_texts(collection.items, settings))


def as_arrays(data: Data) -> Any:
    """`x` or `(x, y)` as a dict like an .npz file. Anything else stays as it is."""
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | Path):
        return {"x": data[0], "y": data[1]}
    return {"x": data} if isinstance(data, list | tuple | np.ndarray | Tensor) else data


def _open_path(
    given: str, kind: type[Preprocessing], settings: DataSettings, known: Known | None
) -> Collection:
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
    is_table, settled = path.suffix.lower() in TABLES and not path.is_dir(), dict[str, Any]()
    if kind is SignalFormat and (
        not has_column(path, settings, "path")
        if is_table
        else path.is_dir() and paired_tables(path)
    ):
        items, settled = read_signal_set(path, settings, known)
    elif path.is_dir():
        items = read_published(path) or read_folder(path, kind, settings, known)
    elif is_table:
        items = read_table(path, settings, _content(path, kind, settings), known)
    elif path.suffix.lower() == ".npz":
        items = read_npz(path, texts=kind is TextFormat)
    else:
        raise DataError(f"{given} is not a data set. Give a folder, a .csv table or an .npz file.")
    # A link to a file stays one: its own suffix and folder decide how it is read.
    location = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    return Collection(given, items, str(location), settled=settled)


def _content(table: Path, kind: type[Preprocessing], settings: DataSettings) -> Content:
    """A table holds its texts, unless it only has a column of files."""
    if kind is not TextFormat or (settings.path_column and not settings.text_column):
        return "path"
    return (
        "path"
        if has_column(table, settings, "path") > has_column(table, settings, "text")
        else "text"
    )


def _refuse_file_names(
    collection: Collection, settings: DataSettings, *, is_training: bool
) -> None:
    """Strings in a data set are texts, and never open a file. Names would be learned instead."""
    given = [str(i.content) for i in collection.items if not isinstance(i.content, Path)]
    if settings.text_column is None and are_file_names(given):
        raise DataError(
            f"{collection.name} has the names of files, such as {given[0]!r}, in place of texts.\n"
            "To read the files, name their column path, or in Python give pathlib.Path objects."
            + "\nTo classify the names themselves, name their column, or the array x, with "
            "--data.text-column." * is_training
        )


def with_texts(items: Sequence[Item], settings: DataSettings) -> list[Item]:
    return [
        item._replace(content=text_content(read_text(item.content, settings.encoding)))
        if isinstance(item.content, Path)
        else item
        for item in items
    ]
