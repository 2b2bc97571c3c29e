"""Small sets of points in the plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from partwhole.data.collection import Array, Collection, Item
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.signatures import Signatures, key_of
from partwhole.data.source import Preprocessing
from partwhole.data.units import Limits, limits_of, need_doubles, require_units
from partwhole.errors import DataError, Unreadable
from partwhole.settings import DataSettings

MOST_POINTS = 256


@dataclass(frozen=True)
class PointSetFormat(Preprocessing):
    """A set is rows of (x, y), or of (x, y, present). A row of NaN is absent too.

    It becomes [points, 3]: x and y from -1 to 1, then presence. Absent points pad shorter sets.
    """

    noun = "point sets"
    suffixes = frozenset({".npy"})

    centre: Sequence[float]
    radius: float
    """One for both axes, so that shapes are not stretched."""
    limits: Limits | None = None

    def __str__(self) -> str:
        return "sets of 2-D points"

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "PointSurvey":
        return PointSurvey(collection, _read_sets(collection), settings.any_units)

    def is_one_item(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2

    def load(self, collection: Collection) -> Tensor:
        sets = _read_sets(collection)
        require_units(_ranges(sets, self.centre), self.limits, collection)
        # In float64 until centred, for coordinates that lie far from the origin.
        sets[..., :2] = (sets[..., :2] - self.centre) / self.radius * sets[..., 2:]
        return torch.from_numpy(sets).float()

    def load_labels(self, collection: Collection, classes: Sequence[str]) -> Tensor | None:
        """Each point's shape, numbered within its set, and -1 for an absent point."""
        if any(item.point_labels is None for item in collection.items):
            return None
        present = _read_sets(collection)[..., 2] > 0
        labels = np.full(present.shape, -1)
        for row, here, item in zip(labels, present, collection.items, strict=True):
            assert item.point_labels is not None
            given = item.point_labels[here[: len(item.point_labels)]]
            row[here] = np.unique(given, return_inverse=True)[1]
        return torch.from_numpy(labels)


def _ranges(sets: Array, centre: Sequence[float]) -> Array:
    """Of x and of y. A set with no points lies at the centre."""
    points, present = sets[..., :2], sets[..., 2:] > 0
    ends = [
        points.min(1, where=present, initial=np.inf),
        points.max(1, where=present, initial=-np.inf),
    ]
    return np.where(present.any(1, keepdims=True), np.stack(ends, 2), np.array(centre)[:, None])


def _read_set(item: Item) -> Array:
    points = item.content
    if isinstance(points, Path):
        with points.open("rb") as file:
            points = np.lib.format.read_array(file, allow_pickle=False)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise ValueError(f"has shape {points.shape}, not [points, 2] or [points, 3]")
    if len(points) > MOST_POINTS:
        raise ValueError(f"has {len(points):,} points, and the limit is {MOST_POINTS}")
    rows = np.ones((len(points), 3))
    rows[:, : points.shape[1]] = points
    return rows


def _read_sets(collection: Collection) -> Array:
    read, problems = [], {}
    for index, item in enumerate(collection.items):
        try:
            read.append(_read_set(item))
        except (OSError, ValueError, EOFError) as error:
            problems[index] = str(error)
            read.append(np.zeros((0, 3)))
    sets = np.zeros((len(read), max(1, *map(len, read)), 3))
    for row, points in zip(sets, read, strict=True):
        row[: len(points)] = points
    sets[np.isnan(sets[..., :2]).all(-1)] = 0
    faults = {
        "has a coordinate that is not finite": ~np.isfinite(sets).all((1, 2)),
        "has a third column that is not 0 or 1": ~np.isin(sets[..., 2], (0, 1)).all(1),
    }
    for fault, found in faults.items():
        problems |= dict.fromkeys(np.flatnonzero(found).tolist(), fault)
    if problems:
        raise Unreadable(
            collection.name,
            {collection.items[at].name: problems[at] for at in sorted(problems)},
            "Give each set as rows of x, y, or of x, y, present.",
        )
    return sets


@dataclass(frozen=True)
class PointSurvey:
    collection: Collection
    sets: Array
    any_units: bool

    @cached_property
    def signatures(self) -> Signatures:
        """Of the rows in sorted order, without those that only pad."""
        ordered = np.take_along_axis(self.sets, np.lexsort(self.sets.T, axis=0).T[..., None], 1)
        keys = [key_of(rows[rows.any(1)].tobytes()) for rows in ordered.astype(self._type)]
        return Signatures(np.array(keys, np.uint64))

    @property
    def _type(self) -> str:
        points = self.sets[self.sets[..., 2] > 0][:, :2]
        return "<f8" if len(points) and need_doubles(points.min(0), points.max(0)) else "<f4"

    def copies(self) -> Array:
        return self.signatures.same()

    def likenesses(self) -> list[Likeness]:
        return []

    def facts(self) -> dict[str, str]:
        counts = self.sets[..., 2].sum(1)
        return {"sizes": f"{counts.min():.0f} to {counts.max():.0f} points"}

    def preprocessing(self, train: Sequence[int]) -> PointSetFormat:
        sets = self.sets[list(train)]
        points = sets[sets[..., 2] > 0][:, :2]
        if len(points) == 0 or (radius := np.ptp(points, axis=0).max() / 2) == 0:
            raise DataError("The training sets hold no two different points.")
        centre = ((points.min(0) + points.max(0)) / 2).tolist()
        limits = None if self.any_units else limits_of(_ranges(self.sets, centre), self.collection)
        return PointSetFormat(centre, float(radius), limits)
