"""Bringing 3-D shapes to one number of points, upright and within the unit ball."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.cache import Decoded, decode_all
from partwhole.data.collection import Array, Collection, Item
from partwhole.data.drawing import draw_clouds
from partwhole.data.kinds.base import Claim, Kind, Survey
from partwhole.data.kinds.exporting import Example, Interface, floats, numbers
from partwhole.data.kinds.rows import claim_points
from partwhole.data.kinds.shapes.movements import DISTURBANCES, tumbled, turned
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.likeness import in_pieces, nearness
from partwhole.data.leakage.signatures import Signatures, values_key
from partwhole.data.readers.images import has_pictures
from partwhole.data.readers.shapes import SUFFIXES, Shape, are_normals, read_shape
from partwhole.errors import DataError, SettingError, listed
from partwhole.geometry.families import uniform
from partwhole.geometry.space import normalised
from partwhole.settings import Augment, DataSettings

Thinning = Literal["radius", "axes"]

USUAL_POINTS = 1024
QUANTILES, RADII, MOST_SCANS = 32, (0.002, 0.006), 24
# Where x, y and z are read from. Each is a rotation, so that nothing is mirrored.
AXES = {"x": [1, 2, 0], "y": [2, 0, 1], "z": [0, 1, 2]}
SKETCHED_RANKS = 32


@dataclass(frozen=True)
class ShapeKind(Kind):
    """A shape becomes [points, 3], or [points, 6] with normals. z is up.

    The result depends on the set of points alone, and not on their order in the file.
    """

    noun = "shapes"
    suffixes = SUFFIXES
    options = ("points", "up", "normals", "augment")
    disturbances = DISTURBANCES

    points: int = USUAL_POINTS
    up: str = "z"
    normals: bool = False
    augment: Augment = "none"
    thinning: Thinning = "radius"
    """The order in which points are dropped or repeated. No turn changes that of the radius."""
    far: bool = field(default=False, compare=False)
    """Whether its shapes lay so far from the origin that float32 would lose their detail."""

    @property
    def item_bytes(self) -> int:
        return self.points * 12 * (1 + self.normals)

    def __str__(self) -> str:
        return f"clouds of {self.points:,} points" + " with normals" * self.normals

    @classmethod
    def claim_files(cls, files: Sequence[Path]) -> int:
        """Beside pictures, text files are only about the data."""
        suffixes = cls.suffixes - {".txt"} if has_pictures(files) else cls.suffixes
        return sum(path.suffix.lower() in suffixes for path in files)

    @classmethod
    def claim_arrays(cls, arrays: Sequence[Array]) -> Claim:
        return claim_points(arrays, flat=False)

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "ShapeSurvey":
        if settings.augment not in (None, "none", "warp", "strong", "turn"):
            raise SettingError("For shapes, --data.augment is none, warp, strong or turn.")
        chosen = cls(
            settings.points or USUAL_POINTS,
            settings.up or "z",
            settings.normals,
            settings.augment or "warp",
        )
        found = [
            (cloud["key"][0], cloud["profile"], *cloud["vertices"].tolist())
            for cloud in chosen.sampled(collection, keep=True)
        ]
        keys, profiles, counts, are_far = zip(*found, strict=True)
        chosen = replace(chosen, far=any(are_far))
        return ShapeSurvey(
            collection, settings, chosen, np.array(keys, np.uint64), np.stack(profiles), counts
        )

    def is_one_item(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2

    def sampled(self, collection: Collection, *, keep: bool = False) -> Iterator[Decoded]:
        recipe = f"cloud 4 {self.points} {self.up} {self.normals} {self.thinning}"
        return decode_all(collection, partial(_sample, wanted=self), recipe, keep=keep)

    def load(self, collection: Collection) -> Tensor:
        return torch.from_numpy(np.stack([cloud["rows"] for cloud in self.sampled(collection)]))

    def point_labels(self, collection: Collection) -> Iterator[list[str]]:
        """The label of each sampled point of each shape."""
        bare = []
        for item, cloud in zip(collection.items, self.sampled(collection), strict=True):
            labels, own = cloud.get("labels"), item.point_labels
            if own is not None and len(own) == cloud["vertices"][0]:
                labels = own[cloud["kept"]]
            if labels is None or (labels.dtype.kind == "f" and (labels != labels.round()).any()):
                bare.append(item.name)
            else:
                yield list(
                    map(str, (labels.astype(int) if labels.dtype.kind == "f" else labels).tolist())
                )
        if bare:
            raise DataError(
                "Segmentation needs a whole number or a name for each point, and "
                f"{collection.name} has shapes without:\n{listed(bare, 3)}\n"
                "Give y as [shapes, points], a last column in each file, or a folder in the "
                "ShapeNet-Part layout."
            )

    def spread(self, item: Item, owners: Array) -> tuple[Array, Array]:
        """All of a cloud's own points, or a mesh's samples, each labelled as its nearest sample."""
        from scipy.spatial import KDTree

        shape = read_shape(item.content)
        cloud = shape if shape.triangles is None else surface_points(shape, self.points)
        sampled = cloud.vertices[_kept(cloud.vertices, self.points, self.thinning)]
        return cloud.vertices, owners[KDTree(sampled).query(cloud.vertices)[1]]

    def in_file_axes(self, rotations: Tensor) -> Tensor:
        """Rotations of loaded clouds, as they act on the coordinates in the files."""
        back = [AXES[self.up].index(axis) for axis in range(3)]
        return rotations[:, back][:, :, back]

    def sketch(self, inputs: Tensor) -> Tensor:
        """How far the points lie from the centre, and along each principal axis."""
        points = (clouds := inputs[..., :3].cpu()) - clouds.mean(1, keepdim=True)
        along = points @ torch.linalg.eigh(points.mT @ points).eigenvectors
        lengths = torch.cat([along.abs(), points.norm(dim=2, keepdim=True)], 2).sort(1).values
        ranks = torch.linspace(0, points.shape[1] - 1, SKETCHED_RANKS).long()
        return lengths[:, ranks].flatten(1)

    def drawn(self, inputs: Tensor) -> Tensor:
        return draw_clouds(inputs)

    def exported(self) -> Interface:
        columns = [3 * at + axis for at in range(1 + self.normals) for axis in AXES[self.up]]
        dtype, name = floats(self.far)

        def prepare(given: Tensor) -> Tensor:
            return normalised(given[..., columns].double()).float()

        def example(count: int) -> Example:
            points, normals = torch.randn(2, count, self.points, 3).double()
            # In the order that loading gives them, so that the labels of points can be compared.
            points = points.take_along_dim(points[..., :1].argsort(1), 1)
            vectors = [points + 1e6 * self.far, F.normalize(normals, dim=2)]
            return numbers(torch.cat(vectors[: 1 + self.normals], 2), dtype)

        named = "x, y, z" + ", and the normal" * self.normals
        return Interface(
            f"[batch, {self.points}, {3 + 3 * self.normals}] of {name}: {named}, with {self.up} up",
            prepare,
            example,
        )

    def vary(self, inputs: Tensor) -> Tensor:
        """Stretch and shift. "strong" also turns about the up axis, and "turn" about any."""
        varied = self.stretched(inputs)
        if self.augment == "strong":
            return turned(varied, 2 * math.pi * torch.rand(len(inputs)))
        return tumbled(varied) if self.augment == "turn" else varied

    def stretched(self, inputs: Tensor) -> Tensor:
        """Each axis by up to a fifth, with a shift, unless nothing is to be varied."""
        if self.augment == "none":
            return inputs
        stretch = 1 + uniform(0.2, (len(inputs), 1, 3), None).to(inputs)
        shift = uniform(0.05, (len(inputs), 1, 3), None).to(inputs)
        normals = F.normalize(inputs[..., 3:] / stretch, dim=2) if self.normals else inputs[..., 3:]
        return torch.cat([inputs[..., :3] * stretch + shift, normals], 2)


def surface_points(mesh: Shape, count: int) -> Shape:
    """Points spread uniformly by area, with the normals of their faces. Always the same ones."""
    assert mesh.triangles is not None
    a, b, c = mesh.vertices[mesh.triangles].transpose(1, 0, 2)
    size = np.ptp(mesh.vertices, axis=0).max()
    normals = np.cross((b - a) / size, (c - a) / size)
    areas = np.linalg.norm(normals, axis=1)
    if not areas.any():
        raise ValueError("has faces, but none with any area")
    jitter, u, v = np.random.default_rng(0).random((3, count))
    # One draw in each equal share of the area, which is more even than independent draws.
    total = areas.cumsum()
    face = np.searchsorted(total, (np.arange(count) + jitter) / count * total[-1], "right")
    u, v = np.where(u + v > 1, [1 - u, 1 - v], [u, v])[..., None]
    points = a[face] + u * (b - a)[face] + v * (c - a)[face]
    labels = None if mesh.face_labels is None else mesh.face_labels[face]
    if mesh.labels is not None:  # That of the nearest corner.
        labels = mesh.labels[mesh.triangles[face, np.hstack([1 - u - v, u, v]).argmax(1)]]
    return Shape(points, None, normals[face] / areas[face, None], labels)


def _kept(points: Array, count: int, thinning: Thinning) -> Array:
    """A fixed choice of the points, sorted. A smaller cloud has all of them, repeated evenly."""
    order = np.lexsort(points.T[::-1])
    if len(points) > count:
        chosen = np.random.default_rng(0).choice(len(points), count, replace=False)
    else:
        chosen = np.arange(count) * len(points) // count
    if thinning == "radius" and count % len(points):
        centred = points[order] - points[order].mean(0)
        chosen = np.square(centred / abs(centred).max()).sum(1).argsort(kind="stable")[chosen]
    return order[np.sort(chosen)]


def _in_unit_ball(points: Array) -> Array:
    rows = points - points.mean(0)
    if not rows.any():
        raise ValueError("has almost all of its points in one place")
    rows /= abs(rows).max()
    return np.ascontiguousarray(rows / np.linalg.norm(rows, axis=1).max(), np.float32)


def _sample(item: Item, wanted: ShapeKind) -> Decoded:
    shape = read_shape(item.content)
    is_far = abs(shape.vertices).max() > 100 * np.ptp(shape.vertices, axis=0).max()
    facts = {"vertices": np.array([len(shape.vertices), is_far])}
    if shape.triangles is not None:
        shape = surface_points(shape, wanted.points)
    kept, axes = _kept(shape.vertices, wanted.points, wanted.thinning), AXES[wanted.up]
    rows = known_by = _in_unit_ball(shape.vertices[kept][:, axes])
    if wanted.points % len(shape.vertices):  # Runs know a shape by one key, however they thin it.
        known_by = _in_unit_ball(shape.vertices[_kept(shape.vertices, len(rows), "axes")][:, axes])
    if wanted.normals:
        if shape.normals is None or not are_normals(shape.normals):
            raise ValueError("has no normals of length 1, which --data.normals needs")
        rows = np.concatenate([rows, shape.normals[kept][:, axes]], 1, dtype=np.float32)
    if shape.labels is not None:
        facts["labels"] = shape.labels[kept].astype(float)
    key = np.array([values_key(known_by)], np.uint64)
    return {"rows": rows, "kept": kept, "key": key, "profile": _profile(shape.vertices), **facts}


def _profile(points: Array) -> Array:
    """What no turn, scale or order changes: the spread of the points' distances from their centre,
    as they are and with the longest axes counting most."""
    centred = points - points.mean(0)
    centred /= abs(centred).max()
    centred /= np.sqrt(np.square(centred).sum(1).mean())
    spread = centred.T @ centred / len(centred)
    distances = np.sort([np.linalg.norm(each, axis=1) for each in (centred, centred @ spread)])
    places = ((np.arange(QUANTILES) + 0.5) / QUANTILES * len(points)).astype(int)
    return np.append(distances[:, places], np.linalg.eigvalsh(spread)).astype(np.float32)


@dataclass
class ShapeSurvey(Survey):
    chosen: ShapeKind
    keys: Array
    profiles: Array
    counts: Sequence[int]

    def facts(self) -> dict[str, str]:
        return {"sizes": f"{min(self.counts):,} to {max(self.counts):,} points or vertices"}

    @cached_property
    def signatures(self) -> Signatures:
        return Signatures.of(self.keys, self.profiles.__getitem__, RADII)

    def copies(self) -> Array:
        """The same points in any file, order, units, place and orientation."""
        near = self.signatures.near(RADII[-1])
        gaps = np.linalg.norm(np.subtract(*self.profiles[near.T]), axis=1)
        return np.concatenate([self.signatures.same(), near[gaps < RADII[0]]])

    def likenesses(self) -> list[Likeness]:
        measure = in_pieces(lambda a, b: nearness(self.profiles[a], self.profiles[b]))
        return [Likeness(measure, most_members=MOST_SCANS)]

    def fitted(self, train: Sequence[int]) -> ShapeKind:
        return self.chosen
