"""Labels and groups from arrays and Python's lists, in any form that a label takes."""

import math
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from partwhole.data.collection import Array, label_fields
from partwhole.data.layouts.labels import label_key
from partwhole.errors import DataError


def plain(values: Any) -> Any:
    """An array for a tensor, or for a frame or series of pandas or Polars. Lists stay lists."""
    if isinstance(values, Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    return values.to_numpy() if hasattr(values, "to_numpy") else values


def label_names(labels: Any, name: str, classes: Sequence[str] | None = None) -> list[str | None]:
    """Labels as text, from numbers, names or one-hot rows. `classes` names the numbers."""
    try:
        y = np.asarray(plain(labels))
    except ValueError as error:
        raise DataError(f"{name} must hold one label for each item: {error}") from error
    if y.ndim > 1 and y.size == len(y):
        y = y.reshape(-1)
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) <= 1).all():
        y = np.where(y.any(1), y.argmax(1), np.nan)
    if y.ndim != 1:
        raise DataError(f"{name} must hold one label for each item, but has shape {y.shape}.")
    if y.dtype.kind == "f" and (odd := np.isinf(y) | (np.nan_to_num(y) % 1 != 0)).any():
        row = odd.argmax()
        raise DataError(f"{name} must hold whole numbers or names, but row {row} is {y[row]}.")
    if not classes or y.dtype.kind not in "iuf":
        return [*map(_name, y.tolist())]
    if (odd := (y < -1) | (y >= len(classes))).any():
        raise DataError(f"{name} has the label {y[odd][0]}, but only {len(classes)} classes.")
    return [str(classes[int(at)]) if at >= 0 else None for at in y.tolist()]


def group_names(groups: Any, count: int, name: str) -> list[str | None]:
    if (names := np.asarray(plain(groups), object)).shape not in ((count,), (count, 1)):
        raise DataError(f"{name} must name a group for each of {count:,} items.")
    return [label_key(_name(group) or "") or None for group in names.ravel()]


def _name(value: Any) -> str | None:
    """None, NaN and an empty string name nothing."""
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else str(int(value) if value % 1 == 0 else value)
    if isinstance(value, Enum):
        return value.name
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return None if value is None or text.strip() in ("", "nan", "<NA>") else text


def has_point_labels(rows: Sequence[Path | Array], y: Any) -> bool:
    return len(y) == len(rows) and all(
        not isinstance(row, Path)
        and row.shape[1:] in ((2,), (3,), (6,))
        and np.shape(each) == row.shape[:1]
        for row, each in zip(rows, y, strict=True)
    )


def label_fields_of(
    y: Any, rows: Sequence[Path | Array], name: str, classes: Sequence[str] | None
) -> list[dict[str, Any]]:
    """The label fields of each item. Rows of points may have a label for each point."""
    if not hasattr(y, "__len__") or getattr(y, "ndim", 1) == 0:
        raise DataError(f"{name} is one value. Expected a label for each item.")
    if not isinstance(y := plain(y), np.ndarray) or y.dtype == object:
        y = [own.tolist() if isinstance(own, Tensor | np.generic) else own for own in y]
    if has_point_labels(rows, y):
        return [{"point_labels": np.asarray(each)} for each in y]
    if isinstance(y, list) and y and all(_is_names(row) or row is None for row in y):
        return [{} if row is None else label_fields(row) for row in y]
    if (marks := _marks(y)) is not None:
        names = classes or [str(index) for index in range(marks.shape[1])]
        return [label_fields(names[at] for at in np.flatnonzero(row).tolist()) for row in marks]
    if isinstance(y, list) and all(isinstance(r, list) for r in y) and len({*map(len, y)}) > 1:
        return [label_fields(filter(None, label_names(row, name, classes))) for row in y]
    return [{"label": label} for label in label_names(y, name, classes)]


def _is_names(row: Any) -> bool:
    return isinstance(row, list | tuple | set) and all(isinstance(name, str) for name in row)


def _marks(y: Any) -> Array | None:
    """Rows of zeros and ones, some with several ones, if that is what `y` is."""
    if len(y) == 0 or np.ndim(y[0]) != 1 or len({np.shape(row) for row in y}) != 1:
        return None
    marks = np.asarray(y)
    return marks if np.isin(marks, (0, 1)).all() and (marks.sum(1) > 1).any() else None
