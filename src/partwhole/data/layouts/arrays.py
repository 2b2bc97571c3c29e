"""Items from arrays, .npz files and torch Datasets."""

import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from partwhole.data.collection import SPLIT_NAMES, Array, Item, Known, SplitName, label_fields
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.labels import label_key
from partwhole.data.layouts.place import Place
from partwhole.data.readers.arrays import as_content
from partwhole.errors import DataError, log
from partwhole.machine import require_room

GROUPS = [who + end for who in ("group", "patient", "subject") for end in ("s", "", "_id", "_ids")]
ARRAY = re.compile(rf"(x|y|{'|'.join(GROUPS)})(_({'|'.join(SPLIT_NAMES)}))?", re.IGNORECASE)
FromString = Callable[[str], Path | Array]


def label_names(labels: Any, name: str, classes: Sequence[str] | None = None) -> list[str | None]:
    """Labels as text, from numbers, names or one-hot rows. `classes` names the numbers."""
    try:
        y = np.asarray(labels.numpy(force=True) if isinstance(labels, Tensor) else labels)
    except ValueError as error:
        raise DataError(f"{name} must hold one label for each item: {error}") from error
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        y = y.argmax(1)
    if y.ndim != 1:
        raise DataError(f"{name} must hold one label for each item, but has shape {y.shape}.")
    if y.dtype.kind == "f":
        if (odd := ~np.isfinite(y) | (y != y.round())).any():
            row = odd.argmax()
            raise DataError(f"{name} must hold whole numbers or names, but row {row} is {y[row]}.")
        y = y.astype(np.int64)
    if classes and y.dtype.kind in "iu":
        if (odd := (y < 0) | (y >= len(classes))).any():
            raise DataError(f"{name} has the label {y[odd][0]}, but only {len(classes)} classes.")
        return [str(classes[index]) for index in y.tolist()]
    return [_name(value) if value != "nan" else None for value in y.tolist()]


def read_arrays(
    arrays: Mapping[str, Any],
    name: str,
    classes: Sequence[str] | None = None,
    from_string: FromString = Path,
) -> list[Item]:
    """Items from `x` and `y`, or from `x_train`, `y_train`, `x_val`, ... Rows count through all.

    `from_string` tells what a string stands for.
    """
    keys = {key.lower(): key for key in arrays}
    endings: dict[str, SplitName] = {
        "": "train",
        **{f"_{n}": split for n, split in SPLIT_NAMES.items()},
    }
    present = [ending for ending in endings if f"x{ending}" in keys]
    if not present or len({endings[ending] for ending in present}) < len(present):
        raise DataError(
            f"{name} holds the arrays {', '.join(arrays) or '(none)'}.\n"
            "Expected either x and y, or x_train, y_train, x_test and y_test."
        )
    read = {f"{start}{ending}" for start in ("x", "y", *GROUPS) for ending in present}
    if unread := [key for key in arrays if key.lower() not in read]:
        log.warning("Left out of %s, as not x, y or groups: %s.", name, ", ".join(unread))
    items: list[Item] = []
    for ending in present:
        x = arrays[keys[f"x{ending}"]]
        if getattr(x, "ndim", 1) == 0:
            raise DataError(f"x{ending} in {name} is one value. Expected a row for each item.")
        rows = [from_string(row) if isinstance(row, str) else as_content(row) for row in x]
        y = arrays[keys[f"y{ending}"]] if f"y{ending}" in keys else None
        labels = (
            [{}] * len(rows) if y is None else _labels(y, rows, f"y{ending} in {name}", classes)
        )
        if len(labels) != len(rows):
            raise DataError(
                f"{name} has {len(rows):,} items in x{ending}, "
                f"but {len(labels):,} labels in y{ending}."
            )
        key = next((keys[key] for start in GROUPS if (key := start + ending) in keys), None)
        groups = _groups(arrays[key], len(rows), f"{key} in {name}") if key else [None] * len(rows)
        for row, label, group in zip(rows, labels, groups, strict=True):
            shown = str(row) if isinstance(row, Path) else len(items)
            items.append(Item(shown, row, split=endings[ending], group=group, **label))
    return items


def _groups(groups: Any, count: int, name: str) -> list[str | None]:
    names = np.asarray(groups.numpy(force=True) if isinstance(groups, Tensor) else groups, object)
    if names.shape != (count,):
        raise DataError(f"{name} must name a group for each of {count:,} items.")
    return [label_key(_name(group) or "") or None for group in names]


def _name(value: Any) -> str | None:
    """None, NaN and an empty string name nothing."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)) or None


def _labels(
    y: Any, rows: list[Path | Array], name: str, classes: Sequence[str] | None
) -> list[dict[str, Any]]:
    """The label fields of each item. Rows of points may have a label for each point."""
    if not hasattr(y, "__len__") or getattr(y, "ndim", 1) == 0:
        raise DataError(f"{name} is one value. Expected a label for each item.")
    if len(y) == len(rows) and all(
        not isinstance(row, Path)
        and row.shape[1:] in ((2,), (3,), (6,))
        and np.shape(each) == row.shape[:1]
        for row, each in zip(rows, y, strict=True)
    ):
        return [{"point_labels": np.asarray(each)} for each in y]
    if isinstance(y, list | tuple) and y and all(_is_names(row) for row in y):
        return [label_fields(row) for row in y]
    if (marks := _marks(y)) is not None:
        names = classes or [str(index) for index in range(marks.shape[1])]
        return [label_fields(names[at] for at in np.flatnonzero(row).tolist()) for row in marks]
    return [{"label": label} for label in label_names(y, name, classes)]


def _is_names(row: Any) -> bool:
    return isinstance(row, list | tuple | set) and all(isinstance(name, str) for name in row)


def _marks(y: Any) -> Array | None:
    """Rows of zeros and ones, some with several ones, if that is what `y` is."""
    if len(y) == 0 or np.ndim(y[0]) != 1 or len({len(row) for row in y}) != 1:
        return None
    marks = np.asarray(y.numpy(force=True) if isinstance(y, Tensor) else y)
    return marks if np.isin(marks, (0, 1)).all() and (marks.sum(1) > 1).any() else None


def read_npz(place: Place, kind: type[Kind], known: Known | None) -> list[Item] | None:
    return npz_items(place.path, kind.from_string) if place.path.suffix.lower() == ".npz" else None


def npz_items(path: Path, from_string: FromString = Path) -> list[Item]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip is not None
            require_room(
                sum(member.file_size for member in archive.zip.infolist()), f"{path}, unpacked,"
            )
            arrays = {key: archive[key] if ARRAY.fullmatch(key) else None for key in archive}
    except DataError:
        raise
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"Cannot read {path}: {error}.\n"
            "Save it with numpy.savez, from arrays of numbers or strings rather than of objects."
        ) from error
    allowed = "buif" if isinstance(from_string(""), Path) else "buifU"  # It may name no file.
    for key, array in arrays.items():
        if key[:1] in "xX" and array is not None and array.dtype.kind not in allowed:
            raise DataError(f"{key} in {path} must hold numbers.")
    return read_arrays(arrays, str(path), None, from_string)


def read_dataset(dataset: Any, name: str, from_string: FromString) -> list[Item]:
    """Items from a torch Dataset of inputs, or of (input, label). Each is fetched once."""
    indexed = hasattr(dataset, "__len__") and not hasattr(dataset, "__iter__")
    fetched: Iterable[Any] = (dataset[i] for i in range(len(dataset))) if indexed else dataset
    rows = [row if isinstance(row, tuple | list) else (row,) for row in fetched]
    arrays = {"x": [row[0] for row in rows]}
    if rows and all(len(row) > 1 for row in rows):
        arrays["y"] = [row[1].tolist() if isinstance(row[1], Tensor) else row[1] for row in rows]
    # A Subset keeps its class names on the Dataset that it wraps.
    classes = getattr(getattr(dataset, "dataset", dataset), "classes", None)
    return read_arrays(arrays, name, None if classes is None else list(classes), from_string)
