"""Arrays on disk: an .npz, HDF5 or MATLAB file, or a folder of files such as x_train.npy."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from partwhole.data.collection import Array, Collection, Known
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.array_names import PREFIXED, parsed
from partwhole.data.layouts.arrays import Arrays, read_arrays
from partwhole.data.layouts.headers import holds_numbers
from partwhole.data.layouts.labels import plain_number
from partwhole.data.layouts.place import SEPARATED, Place, suffix_of
from partwhole.data.layouts.signal_columns import Columns
from partwhole.data.readers.arrays import read_npy
from partwhole.errors import DataError, UserError
from partwhole.extras import require_extra
from partwhole.machine import require_room

CONTAINERS = (".npz", ".h5", ".hdf5", ".mat")
Loaders = dict[str, Callable[[], Array]]


class _Lazy(Mapping[str, Array]):
    def __init__(self, loaders: Loaders) -> None:
        self._loaders = {key: cache(load) for key, load in loaders.items()}

    def __getitem__(self, key: str) -> Array:
        return self._loaders[key]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)


def read_array_files(place: Place, kind: type[Kind], known: Known | None) -> Collection | None:
    if not (files := array_files(place)):
        return None
    try:
        with ExitStack() as stack:
            loaders = Loaders()
            for start, path in files.items():
                loaders |= {
                    f"{start}/{k}".strip("/"): v for k, v in _in(path, place, stack).items()
                }
            arrays = _Lazy({key: partial(_sound, key, load, kind) for key, load in loaders.items()})
            found = read_arrays(
                Arrays(arrays, place.given), kind.from_string, place.settings, known
            )
    except UserError:
        raise
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"Cannot read {place.path}: {error}.\n"
            "Save it with numpy.savez, from arrays of numbers or strings rather than of objects."
        ) from error
    told = " ".join(found.account.columns.values())
    used = [str(path) for start, path in files.items() if start in told]
    return replace(found, account=found.account._replace(files=used))


def array_files(place: Place) -> dict[str, Path]:
    """By their paths within a folder. It needs items and labels, or items for each split."""
    if not place.is_folder:
        is_one = place.held is None and place.path.suffix.lower() in (*CONTAINERS, ".npy")
        return {"": place.path} if is_one else {}
    near = place.beside
    if len(place.files) - len(near) > 100 or len(near) > 200 or place.settings.layout == "folders":
        return {}
    files = {path.relative_to(place.path).as_posix(): path for path in near}
    packs = {key: path for key, path in files.items() if path.suffix.lower() in CONTAINERS}
    if packs and all(suffix_of(path) in (*CONTAINERS, ".txt", ".json", ".md", "") for path in near):
        return packs if len(near) == len(place.files) else {}
    names = {key: parsed(key) for key in files}
    for suffixes in (".npy",), SEPARATED:
        own = [key for key in files if suffix_of(files[key]) in suffixes and names[key].role]
        own = own if suffixes == (".npy",) else [k for k in own if names[k].rank < PREFIXED]
        roles = {names[key].role for key in own}
        if {"x", "y"} <= roles or ("x" in roles and suffixes == (".npy",) and names[own[0]].split):
            first = place.within(files[next(key for key in own if names[key].role == "x")])
            if suffixes == (".npy",) or _is_long_row(first):
                return {key: files[key] for key in own if names[key].role != "classes"}
    return {}


def _is_long_row(place: Place) -> bool:
    return holds_numbers(place.raw) and len(place.numbers.body.numeric) > 7


def _sound(key: str, load: Callable[[], Array], kind: type[Kind]) -> Array:
    """A string in a file of arrays may be a text, and never names another file."""
    array = np.asarray(load())
    if parsed(key).role == "x" or array.ndim > 1:
        is_text = not isinstance(kind.from_string(""), Path)
        if array.dtype.kind in "SO" and is_text:
            return np.array([own.decode() if isinstance(own, bytes) else own for own in array])
        if array.dtype.kind not in "buif" and not is_text and parsed(key).role == "x":
            raise DataError(f"The array {key} must hold numbers.")
    return array


def _in(path: Path, place: Place, stack: ExitStack) -> Loaders:
    if (suffix := suffix_of(path)) == ".npy":
        require_room(path.stat().st_size, str(path))
        return {"" if place.is_folder else "x": partial(read_npy, path)}
    if suffix in SEPARATED:
        return {"": partial(_from_text, place.within(path))}
    if suffix == ".npz":
        archive = np.lib.npyio.NpzFile(stack.enter_context(path.open("rb")), allow_pickle=False)
        assert archive.zip is not None
        require_room(sum(own.file_size for own in archive.zip.infolist()), f"{path}, unpacked,")
        return {key: partial(archive.__getitem__, key) for key in archive}
    if suffix == ".mat":
        return _in_matlab(path)
    h5py, found = require_extra("h5py", "hdf5", "Reading HDF5"), dict[str, Any]()
    stack.enter_context(h5py.File(path)).visititems(lambda key, own: found.update({key: own}))
    # An array may be kept in any other file, which is not for a data set to open.
    found = {
        key: own
        for key, own in found.items()
        if isinstance(own, h5py.Dataset) and not own.external and not own.is_virtual
    }
    require_room(sum(own.nbytes for own in found.values()), f"{path}, unpacked,")
    return {key: partial(own.__getitem__, ()) for key, own in found.items()}


def _in_matlab(path: Path) -> Loaders:
    """It keeps a vector as a matrix of one row or column."""
    from scipy.io import matlab

    def load(key: str) -> Array:
        array = np.ascontiguousarray(matlab.loadmat(path, variable_names=[key])[key])
        return array.ravel() if array.ndim == 2 and 1 in array.shape else array

    try:
        shapes = {key: shape for key, shape, _ in matlab.whosmat(path)}
    except (matlab.MatReadError, NotImplementedError) as error:
        raise DataError(
            f"Cannot read {path}: {error}.\nSave it with MATLAB's option -v7."
        ) from error
    require_room(8 * sum(map(math.prod, shapes.values())), f"{path}, unpacked,")
    return {key: partial(load, key) for key in shapes}


def _from_text(place: Place) -> Array:
    """Rows of numbers, or a label or group on each row. Ids beside labels must be in order."""
    if parsed(place.path.name).role == "x":
        settings = replace(place.settings, label_column="none")
        steps = Columns(table := place.numbers, settings, None).layout().steps
        return table.body.matrix(steps, table.path)
    body = place.listed.body
    if body.width > 1 and (np.diff(body.matrix([0], None)[:, 0]) != 1).any():
        raise DataError(
            f"{place.path} has several columns, and its rows may be in another order than the "
            "items'.\nKeep only the labels, or put them in the items' table as the column label."
        )
    return np.array([*map(plain_number, body.values(body.width - 1))])
