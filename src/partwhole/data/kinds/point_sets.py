"""Small sets of points in the plane."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.cache import read_each
from partwhole.data.collection import Array, Collection
from partwhole.data.drawing import draw_clouds
from partwhole.data.kinds.base import Claim, Kind, Survey
from partwhole.data.kinds.exporting import Example, Interface, floats, numbers
from partwhole.data.kinds.rows import claim_points
from partwhole.data.leakage.signatures import Signatures, key_of
from partwhole.data.units import Limits, limits_of, need_doubles, require_units
from partwhole.errors import DataError
from partwhole.settings import DataSettings

MOST_POINTS = 256


@dataclass(frozen=True)
class PointSetKind(Kind):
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
    def claim_arrays(cls, arrays: Sequence[Array]) -> Claim:
        return claim_points(arrays, flat=True)

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "PointSurvey":
        return PointSurvey(collection, settings, _read_sets(collection))

    def is_one_item(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2

    def load(self, collection: Collection) -> Tensor:
        sets = _read_sets(collection)
        require_units(_ranges(sets, self.centre), self.limits, collection)
        # In float64 until centred, for coordinates that lie far from the origin.
        sets[..., :2] = (sets[..., :2] - self.centre) / self.radius * sets[..., 2:]
        return torch.from_numpy(sets).float()

    def drawn(self, inputs: Tensor) -> Tensor:
        return draw_clouds(inputs)

    def exported(self) -> Interface:
        middle = np.array(self.centre)
        dtype, name = floats(need_doubles(middle - self.radius, middle + self.radius))
        centre = torch.from_numpy(middle).to(dtype)

        def prepare(given: Tensor) -> Tensor:
            present = given[..., 2:]
            return torch.cat(
                [(given[..., :2] - centre) / self.radius * present, present], 2
            ).float()

        def example(count: int) -> Example:
            points = centre + self.radius * (2 * torch.rand(count, count + 4, 2).double() - 1)
            return numbers(F.pad(points, (0, 1), value=1.0), dtype)

        return Interface(
            f"[batch, points, 3] of {name}: x, y, and 1 if present or 0 if not",
            prepare,
            example,
            {0: "batch", 1: "points"},
        )


def _ranges(sets: Array, centre: Sequence[float]) -> Array:
    """Of x and of y. A set with no points lies at the centre."""
    points, present = sets[..., :2], sets[..., 2:] > 0
    ends = [
        points.min(1, where=present, initial=np.inf),
        points.max(1, where=present, initial=-np.inf),
    ]
    return np.where(present.any(1, keepdims=True), np.stack(ends, 2), np.array(centre)[:, None])


def _read_set(points: Array) -> Array:
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise ValueError(f"has shape {points.shape}, not [points, 2] or [points, 3]")
    if len(points) > MOST_POINTS:
        raise ValueError(f"has {len(points):,} points, and the limit is {MOST_POINTS}")
    rows = np.empty((len(points), 3))
    rows[:, 2], rows[:, : points.shape[1]] = 1, points
    if not math.isfinite(sum(values := rows.ravel().tolist())):
        rows[np.isnan(rows[:, :2]).all(1)] = 0
        if not all(map(math.isfinite, values := rows.ravel().tolist())):
            raise ValueError("has a coordinate that is not finite")
    if not {0, 1}.issuperset(values[2::3]):
        raise ValueError("has a third column that is not 0 or 1")
    return rows


def _read_sets(collection: Collection) -> Array:
    read = read_each(collection, _read_set, "Give each set as rows of x, y, or of x, y, present.")
    sets = np.zeros((len(read), max(1, *map(len, read)), 3))
    for row, points in zip(sets, read, strict=True):
        row[: len(points)] = points
    return sets


@dataclass
class PointSurvey(Survey):
    sets: Array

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

    def facts(self) -> dict[str, str]:
        counts = self.sets[..., 2].sum(1)
        return {"sizes": f"{counts.min():.0f} to {counts.max():.0f} points"}

    def fitted(self, train: Sequence[int]) -> PointSetKind:
        sets = self.sets[list(train)]
        points = sets[sets[..., 2] > 0][:, :2]
        if len(points) == 0 or (radius := np.ptp(points, axis=0).max() / 2) == 0:
            raise DataError("The training sets hold no two different points.")
        centre = ((points.min(0) + points.max(0)) / 2).tolist()
        limits = (
            None
            if self.settings.any_units
            else limits_of(_ranges(self.sets, centre), self.collection)
        )
        return PointSetKind(centre, float(radius), limits)
