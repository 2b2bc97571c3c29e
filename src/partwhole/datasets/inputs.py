"""Listing what a trained model is run on: one item, several, or whole data sets."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from partwhole.data import Collection, Preprocessing, SignalFormat, TextFormat
from partwhole.data.collection import Item, Known, text_content
from partwhole.data.file_names import names_a_file
from partwhole.data.layouts.arrays import as_content
from partwhole.data.layouts.folders import ABOUT
from partwhole.data.layouts.tables import TABLES, is_table
from partwhole.datasets.opening import Data, open_data, with_texts
from partwhole.errors import DataError
from partwhole.settings import DataSettings

AS_A_TEXT = "To classify these very words, end them with a space."


def open_inputs(
    inputs: Data,
    preprocessing: Preprocessing,
    settings: DataSettings | None = None,
    classes: Sequence[str] = (),
) -> Collection:
    """Data sets are read as in training, by the run's `settings`, but they need no labels."""
    kind, settings = type(preprocessing), settings or DataSettings()
    known = preprocessing.known(classes)._replace(needs_labels=False)
    if isinstance(inputs, np.ndarray | Tensor) and preprocessing.is_one_item(inputs.shape):
        inputs = [str(inputs) if kind is TextFormat else inputs]
    if isinstance(inputs, str | os.PathLike | Image.Image):
        inputs = [inputs]
    if isinstance(inputs, tuple) and not _is_labelled(inputs, preprocessing):
        inputs = list(inputs)
    if not isinstance(inputs, list):
        return open_data(inputs, kind, settings, known)
    items: list[Item] = []
    for value in inputs:
        if kind is TextFormat and isinstance(value, str) and _is_a_text(value):
            items.append(Item(len(items), text_content(value)))
        elif isinstance(value, str | os.PathLike):
            items += _inputs_at(os.fspath(value), kind, settings, known)
        else:
            items.append(
                Item(len(items), as_content(value, alpha=getattr(preprocessing, "alpha", False)))
            )
    if not items:
        raise DataError("There are no inputs.")
    return Collection("The input", with_texts(items, settings) if kind is TextFormat else items)


def _is_labelled(pair: tuple[Data, ...], preprocessing: Preprocessing) -> bool:
    """Whether a tuple is (x, y), rather than two items."""
    if len(pair) != 2 or isinstance(first := pair[0], str | os.PathLike | Image.Image):
        return False
    return not (isinstance(first, np.ndarray | Tensor) and preprocessing.is_one_item(first.shape))


def _is_a_text(words: str) -> bool:
    """A word that a folder happens to share is still a text, unless the folder holds texts."""
    if names_a_file(words):
        if not os.path.exists(os.path.expanduser(words)):  # noqa: PTH110, PTH111
            raise DataError(f"{words} does not exist.\n{AS_A_TEXT}")
        return False
    if re.search(r"\w|^\.$", words) and os.path.isdir(words):  # noqa: PTH112
        files = (file for file in Path(words).rglob("*") if not ABOUT.match(file.name))
        if any(file.suffix.lower() in TextFormat.suffixes for file in files):
            raise DataError(
                f"{words!r} is a text, and a folder of texts too. For the folder, write {words}/\n"
                + AS_A_TEXT
            )
    return True


def _inputs_at(
    given: str, kind: type[Preprocessing], settings: DataSettings, known: Known
) -> Sequence[Item]:
    path = Path(given).expanduser()
    suffix = path.suffix.lower()
    holds_many = not path.is_file() or suffix == ".npz"
    if not holds_many and suffix in TABLES:
        holds_many = kind is SignalFormat or is_table(path, settings, "path")
        holds_many = holds_many or (kind is TextFormat and is_table(path, settings, "text"))
    return open_data(given, kind, settings, known).items if holds_many else [Item(given, path)]
