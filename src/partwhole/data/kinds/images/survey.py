"""What one pass over some images finds, and the preprocessing that suits them."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from partwhole.data.collection import Array, Collection
from partwhole.data.kinds.base import Kind, Survey
from partwhole.data.kinds.images.augment import suitable_augment
from partwhole.data.kinds.images.blocks import THUMBNAIL, image_blocks
from partwhole.data.kinds.images.whites import WHITE, apparent_whites
from partwhole.data.leakage.copies import RADII, Pictures, descriptors, near_copies
from partwhole.data.leakage.crops import cropped_copies
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.groups import components
from partwhole.data.leakage.likeness import picture_likenesses
from partwhole.data.leakage.signatures import Signatures
from partwhole.data.readers.images import image_depth, image_size
from partwhole.data.units import limits_of
from partwhole.errors import DataError, SettingError
from partwhole.settings import DataSettings

LARGEST_DEFAULT_AREA = 64 * 64
SIZES_READ = 1000
LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".gif", ".avif", ".jp2")
FEWEST_PIXELS = 16
"""Smaller images look alike by chance, and are copies only if they are equal."""
COLOURS = {1: "grey", 3: "colour"}


def _some(collection: Collection) -> list[Path | Array]:
    pool = collection.indices("train") or range(len(collection))
    some = heapq.nsmallest(SIZES_READ, pool, key=collection.digests.__getitem__)
    return [collection.items[at].content for at in some]


def usual_depth(collection: Collection) -> int:
    """The commonest number of bits in the training split."""
    depths = Counter(filter(None, map(image_depth, _some(collection))))
    return max(depths, key=lambda depth: (depths[depth], depth), default=16)


def usual_size(collection: Collection, area: int = LARGEST_DEFAULT_AREA) -> tuple[int, int]:
    """The median size in the training split, shrunk in proportion to at most this area."""
    sizes = [*filter(None, map(image_size, _some(collection)))]
    typical = np.median(sizes or [THUMBNAIL], axis=0)
    shrink = min(1, math.sqrt(area / typical.prod()))
    height, width = (max(1, round(side * shrink)) for side in typical)
    return height, width


class ImageSurvey(Survey):
    """Each image's size, channels, type, range and grey thumbnail."""

    def __init__(
        self, collection: Collection, settings: DataSettings, kind: Callable[..., Kind]
    ) -> None:
        super().__init__(collection, settings)
        self.kind = kind
        self.has_layers = all(item.layers for item in collection.items)
        if settings.augment == "place" and not self.has_layers:
            raise SettingError("--data.augment place is only for multimnist and mnist-affine.")
        size = settings.size
        self.size = (size[0], size[-1]) if size else usual_size(collection)
        self.types: list[np.dtype] = []
        self.shapes = np.empty((len(collection), 3), int)
        self.ranges = np.empty((len(collection), 2))
        self.thumbnails = np.empty((len(collection), math.prod(THUMBNAIL)), np.uint8)
        self.keys = np.empty(len(collection), np.uint64)
        self.contrasts = np.empty(len(collection), np.float32)
        self.tints = np.empty((len(collection), 3), np.float32)
        self.depth = usual_depth(collection) if collection.has_files else None
        for block in image_blocks(
            collection, self.size, alpha=settings.alpha, survey=True, depth=self.depth
        ):
            start, types = len(self.types), block["type"]
            self.types += [types.dtype] * len(types)
            for name in "shapes", "ranges", "keys", "thumbnails", "tints", "contrasts":
                getattr(self, name)[start : len(self.types)] = block[name]

    @cached_property
    def signatures(self) -> Signatures:
        has_detail = self.shapes[:, 1:].prod(1, keepdims=True) >= FEWEST_PIXELS
        return Signatures.of(
            self.keys, lambda some: descriptors(self.thumbnails[some]) * has_detail[some], RADII
        )

    def copies(self) -> Array:
        items, classes = self.collection.items, self.collection.class_numbers
        are_lossy = np.array([item.name.lower().endswith(LOSSY) for item in items])
        pictures = Pictures(
            self.thumbnails, self.shapes, self.tints, self.contrasts, are_lossy, classes
        )
        near = near_copies(self.signatures, pictures)
        whole = np.concatenate([self.signatures.same(), near])
        copies = components(len(self.collection), whole)
        return np.concatenate([whole, cropped_copies(pictures, self.collection, copies)])

    def likenesses(self) -> list[Likeness]:
        return picture_likenesses(self.thumbnails, self.tints)

    def facts(self) -> dict[str, str]:
        areas = self.shapes[:, 1:].prod(1).argsort(stable=True)
        least, middle, most = (
            " x ".join(map(str, self.shapes[areas[at], 1:])) for at in (0, len(areas) // 2, -1)
        )
        kinds = Counter(
            f"{COLOURS.get(channels, f'{channels}-channel')} {dtype}"
            for channels, dtype in zip(self.shapes[:, 0].tolist(), self.types, strict=True)
        )
        return {
            "sizes": least if least == most else f"{least} to {most}, typically {middle}",
            "pixels": ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common()),
        }

    def fitted(self, train: Sequence[int]) -> Kind:
        channels = set(self.shapes[train, 0].tolist())
        if len(channels) > 1 and channels != {1, 3}:
            counts = " and ".join(map(str, sorted(channels)))
            raise DataError(
                f"{self.collection.name} mixes images of {counts} channels. Give them one number."
                + " Or keep every fourth band: pass --data.alpha" * (max(channels) == 4)
            )
        augment = self.settings.augment or (
            "place" if self.has_layers else suitable_augment(self.thumbnails, train)
        )
        levels, white = self._levels(train), None
        if levels is None and WHITE.keys().isdisjoint(self.types[index] for index in train):
            white = self._white(train)
        limits = None
        if levels and not self.settings.any_units:
            limits = limits_of(self.ranges[:, None], self.collection)
        shapes = {getattr(self.collection.items[at].content, "shape", None) for at in train}
        return self.kind(
            max(channels),
            *self.size,
            levels,
            augment,
            self.settings.alpha,
            white=white,
            ink=self.settings.ink,
            faintest=self._faintest(),
            limits=limits,
            depth=self.depth,
            given=shapes.pop() if len(shapes) == 1 else None,
        )

    def _white(self, train: Sequence[int]) -> int | None:
        return (
            int(apparent_whites(self.ranges[train, 0].min(), self.ranges[train, 1].max())) or None
        )

    def _faintest(self) -> float | None:
        """A held-out split that is faint throughout is on another scale, and has no say."""
        reach, faintest = abs(self.ranges).max(1), math.inf
        is_fine = np.array([dtype not in (np.uint8, bool) for dtype in self.types]) & (reach > 0)
        for split in "train", "validation", "test":
            own = [at for at in self.collection.indices(split) if is_fine[at]]
            if own and (split == "train" or np.median(reach[own]) >= faintest / 2):
                faintest = min(faintest, float(reach[own].min()))
        return faintest if faintest < math.inf else None

    def _levels(self, train: Sequence[int]) -> tuple[float, float] | None:
        """None for pictures. 16-bit and other measurements use the range that they really span."""
        types = {self.types[index] for index in train}
        low, high = float(self.ranges[train, 0].min()), float(self.ranges[train, 1].max())
        if np.dtype(np.uint8) in types and high > 1 or low == high:  # noqa: RUF021
            return None
        white = self._white(train)
        is_picture = white and high > white / 2 and np.dtype(np.uint16) not in types
        # Bytes that hold only 0 and 1 are masks, whose white is 1.
        return None if is_picture and np.dtype(np.uint8) not in types else (low, high)
