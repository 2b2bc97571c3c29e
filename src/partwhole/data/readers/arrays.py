"""Arrays from Python's objects, and from .npy files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from partwhole.data.collection import Array
from partwhole.data.readers.images import pixels_of
from partwhole.errors import DataError


def as_content(value: Any, *, alpha: bool = False) -> Path | Array:
    """A path, or an array of numbers."""
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if isinstance(value, Image.Image):
        return pixels_of(value, alpha=alpha)
    if isinstance(value, Tensor):
        value = (value.float() if value.is_floating_point() else value).numpy(force=True)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"An item is not a regular array of numbers: {error}") from error
    if array.dtype.kind not in "buif":
        raise DataError(f"Expected a path or an array of numbers, but got {type(value).__name__}.")
    return array


def read_npy(path: Path) -> Array:
    """Raises ValueError or OSError, with the reason, if it cannot."""
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise ValueError(f"is cut off, or not an array of numbers ({error})") from error
