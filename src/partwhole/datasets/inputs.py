"""Listing what a trained model is run on: one item, several, or whole data sets."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from partwhole.data import Collection, Item, Kind
from partwhole.data.layouts.archives import is_archive
from partwhole.data.layouts.array_files import CONTAINERS
from partwhole.data.layouts.objects import as_given, is_record
from partwhole.data.layouts.place import TABLES, Place, suffix_of
from partwhole.data.layouts.tables import holds_many
from partwhole.datasets.opening import Data, list_data, open_data, opened
from partwhole.errors import DataError
from partwhole.settings import DataSettings


def open_inputs(
    inputs: Data, kind: Kind, settings: DataSettings | None = None, classes: Sequence[str] = ()
) -> Collection:
    """Data sets are read as in training, by the run's `settings`, but they need no labels."""
    settings, known = settings or DataSettings(), kind.known(classes)._replace(needs_labels=False)
    if _is_one_item(inputs, kind):
        inputs = [inputs.item() if getattr(inputs, "ndim", 1) == 0 else inputs]
    elif isinstance(inputs, tuple) and (len(inputs) != 2 or _is_one_item(inputs[0], kind)):
        inputs = list(inputs)  # Any other tuple is (x, y).
    if not isinstance(inputs, list) or (inputs and all(map(is_record, inputs))):
        return open_data(inputs, type(kind), settings, known)
    items: list[Item] = []
    for value in inputs:
        if not isinstance(content := kind.content(value), Path):
            items.append(Item(len(items), content))
        elif _is_data_set(place := Place(os.fspath(value), settings), kind):
            given = as_given(place.given, settings) if is_archive(place.path) else place
            items += list_data(given, type(kind), settings, known).items
        else:
            items.append(Item(place.given, place.path))
    if not items:
        raise DataError("There are no inputs.")
    return opened(Collection("The input", items), type(kind), settings, known)


def _is_one_item(inputs: Data, kind: Kind) -> bool:
    if isinstance(inputs, np.ndarray | Tensor):
        return kind.is_one_item(inputs.shape)
    return isinstance(inputs, str | os.PathLike | Image.Image)


def _is_data_set(place: Place, kind: Kind) -> bool:
    if (suffix := suffix_of(place.path)) == ".txt" and place.is_table:
        return "steps" in kind.columns or any(holds_many(place, role) for role in kind.columns)
    return not place.path.is_file() or suffix in (*CONTAINERS, *TABLES) or is_archive(place.path)
