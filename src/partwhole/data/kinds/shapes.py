"""Bringing 3-D shapes to one number of points, upright and within the unit ball."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from partwhole.data.cache import Decoded, decode_all
from partwhole.data.collection import Array, Collection, Item
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.likeness import in_pieces, nearness
from partwhole.data.leakage.signatures import Signatures, values_key
from partwhole.data.readers.shapes import SUFFIXES, Shape, read_shape
from partwhole.data.source import Preprocessing
from partwhole.errors import DataError, SettingError, listed
from partwhole.geometry.families import uniform
from partwhole.geometry.scenes import rotations
from partwhole.settings import Augment, DataSettings

USUAL_POINTS = 1024
QUANTILES, RADII, MOST_SCANS = 32, (0.002, 0.006), 24
# Where x, y and z are read from. Each is a rotation, so that nothing is mirrored.
AXES = {"x": [1, 2, 0], "y": [2, 0, 1], "z": [0, 1, 2]}


@dataclass(frozen=True)
class CloudFormat(Preprocessing):
    """A shape becomes [points, 3], or [points, 6] with normals. z is up.

    The result depends on the set of points alone, and not on their order in the file.
    """

    noun = "shapes"
    suffixes = SUFFIXES
    options = ("points", "up", "normals", "augment")

    points: int = USUAL_POINTS
    up: str = "z"
    normals: bool = False
    augment: Augment = "none"
    per_point: bool = False
    """Whether the labels are those of points, rather than of shapes."""
    parts: Sequence[str] = ()
    """Where categories reuse a part's name, the classes are CATEGORY/NAME, and these the names."""
    far: bool = field(default=False, compare=False)
    """Whether its shapes lay so far from the origin that float32 would lose their detail."""

    @property
    def item_bytes(self) -> int:
        return self.points * 12 * (1 + self.normals)

    def __str__(self) -> str:
        return f"clouds of {self.points:,} points" + " with normals" * self.normals

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "CloudSurvey":
        if settings.augment not in (None, "none", "warp", "strong"):
            raise SettingError("For shapes, --data.augment is none, warp or strong.")
        chosen = cls(
            settings.points or USUAL_POINTS,
            settings.up or "z",
            settings.normals,
            settings.augment or "warp",
        )
        found = [
            (values_key(cloud["rows"][:, :3]), cloud["profile"], *cloud["vertices"].tolist())
            for cloud in chosen.sampled(collection)
        ]
        keys, profiles, counts, are_far = zip(*found, strict=True)
        chosen = replace(chosen, far=any(are_far))
        return CloudSurvey(chosen, np.array(keys, np.uint64), np.stack(profiles), counts)

    def is_one_item(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2

    def sampled(self, collection: Collection) -> Iterator[Decoded]:
        recipe = f"cloud 2 {self.points} {self.up} {self.normals}"
        return decode_all(collection, partial(_sample, wanted=self), recipe)

    def load(self, collection: Collection) -> Tensor:
        return torch.from_numpy(np.stack([cloud["rows"] for cloud in self.sampled(collection)]))

    def point_labels(self, collection: Collection) -> Iterator[list[str]]:
        """The label of each sampled point of each shape."""
        bare = []
        for item, cloud in zip(collection.items, self.sampled(collection), strict=True):
            labels = (
                cloud.get("labels")
                if item.point_labels is None
                else item.point_labels[cloud["kept"]]
            )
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

    def load_labels(self, collection: Collection, classes: Sequence[str]) -> Tensor | None:
        if not self.per_point or not classes:
            return super().load_labels(collection, classes)
        places = {name: index for index, name in enumerate(classes)}
        if self.parts and not collection.is_labelled:
            raise DataError(
                f"{collection.name} does not name its shapes' categories, whose parts this model "
                "tells apart. Give each category a folder, as in training."
            )
        starts = [f"{item.label}/" * bool(self.parts) for item in collection.items]
        try:
            rows = [
                np.array([places[start + name] for name in names])
                for start, names in zip(starts, list(self.point_labels(collection)), strict=True)
            ]
        except KeyError as error:
            raise DataError(
                f"{collection.name} has the part {error}, which is not in the model's training "
                "data."
            ) from error
        return torch.from_numpy(np.stack(rows))

    def spread(self, item: Item, owners: Array) -> tuple[Array, Array]:
        """All of a cloud's own points, or a mesh's samples, each labelled as its nearest sample."""
        from scipy.spatial import KDTree

        shape = read_shape(item.content)
        cloud = shape if shape.triangles is None else surface_points(shape, self.points)
        sampled = cloud.vertices[_kept(cloud.vertices, self.points)]
        return cloud.vertices, owners[KDTree(sampled).query(cloud.vertices)[1]]

    def vary(self, inputs: Tensor) -> Tensor:
        """Stretch each axis by up to a fifth, and shift. "strong" also turns about the up axis."""
        if self.augment == "none":
            return inputs
        stretch = 1 + uniform(0.2, (len(inputs), 1, 3), None).to(inputs)
        shift = uniform(0.05, (len(inputs), 1, 3), None).to(inputs)
        normals = (
            torch.nn.functional.normalize(inputs[..., 3:] / stretch, dim=2)
            if self.normals
            else inputs[..., 3:]
        )
        varied = torch.cat([inputs[..., :3] * stretch + shift, normals], 2)
        return (
            turned(varied, 2 * math.pi * torch.rand(len(inputs)))
            if self.augment == "strong"
            else varied
        )


def turned(clouds: Tensor, angles: Tensor) -> Tensor:
    """Points and their normals, turned about the up axis by an angle for each cloud, in radians."""
    matrices = rotations(0 * angles, 0 * angles, angles).to(clouds)
    return (torch.unflatten(clouds, 2, (-1, 3)).flatten(1, 2) @ matrices.mT).view(clouds.shape)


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
    return Shape(points, normals=normals[face] / areas[face, None])


def _kept(points: Array, count: int) -> Array:
    """A fixed choice from the sorted points. A smaller cloud has all of them, repeated evenly."""
    order = np.lexsort(points.T[::-1])
    if len(points) > count:
        return order[np.sort(np.random.default_rng(0).choice(len(points), count, replace=False))]
    return order[np.arange(count) * len(points) // count]


def _sample(item: Item, wanted: CloudFormat) -> Decoded:
    shape = read_shape(item.content)
    is_far = abs(shape.vertices).max() > 100 * np.ptp(shape.vertices, axis=0).max()
    size = {"vertices": np.array([len(shape.vertices), is_far])}
    if shape.triangles is not None:
        shape = surface_points(shape, wanted.points)
    kept, axes = _kept(shape.vertices, wanted.points), AXES[wanted.up]
    rows = shape.vertices[kept][:, axes]
    rows = rows - rows.mean(0)
    if not rows.any():
        raise ValueError("has almost all of its points in one place")
    rows /= abs(rows).max()
    rows /= np.linalg.norm(rows, axis=1).max()
    if wanted.normals:
        if (
            shape.normals is None
            or not (abs(np.linalg.norm(shape.normals, axis=1) - 1) < 0.1).all()
        ):
            raise ValueError("has no normals of length 1, which --data.normals needs")
        rows = np.concatenate([rows, shape.normals[kept][:, axes]], 1)
    labels = {} if shape.labels is None else {"labels": shape.labels[kept].astype(float)}
    rows = np.ascontiguousarray(rows, np.float32)
    return {"rows": rows, "kept": kept, "profile": _profile(shape.vertices), **size, **labels}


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


@dataclass(frozen=True)
class CloudSurvey:
    chosen: CloudFormat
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

    def preprocessing(self, train: Sequence[int]) -> CloudFormat:
        return self.chosen
