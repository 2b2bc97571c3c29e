"""Bringing images to one size, one number of channels and the range 0 to 1."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from partwhole.data.cache import Decoded
from partwhole.data.collection import Array, Collection
from partwhole.data.kinds.images.augment import augment_images, suitable_augment
from partwhole.data.kinds.images.blocks import THUMBNAIL, image_blocks
from partwhole.data.kinds.images.whites import WHITE, apparent_whites, whites
from partwhole.data.leakage.copies import RADII, Pictures, descriptors, near_copies
from partwhole.data.leakage.crops import cropped_copies
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.groups import components
from partwhole.data.leakage.likeness import picture_likenesses
from partwhole.data.leakage.signatures import Signatures
from partwhole.data.readers.images import SUFFIXES, holds_image, image_size
from partwhole.data.source import Preprocessing, one_or_many
from partwhole.data.units import Limits, limits_of, require_units
from partwhole.errors import DataError, SettingError, listed
from partwhole.settings import Augment, DataSettings

LARGEST_DEFAULT_AREA = 64 * 64
SIZES_READ = 1000
LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".gif")
FEWEST_PIXELS = 16
"""Smaller images look alike by chance, and are copies only if they are equal."""
COLOURS = {1: "grey", 3: "colour"}


@dataclass(frozen=True)
class ImageFormat(Preprocessing):
    """Images are stretched to size, never cropped, so no part of one is lost."""

    noun = "images"
    suffixes = SUFFIXES
    options = ("size", "augment", "alpha", "ink")
    recognises = staticmethod(holds_image)

    channels: int
    height: int
    width: int
    levels: Sequence[float] | None = None
    """For measurements, the values that become 0 and 1. Pictures have their own black and white."""
    augment: Augment = "none"
    alpha: bool = False
    """Whether opacity is kept, as a fourth channel."""
    multi_label: bool = False
    objects: int | None = None
    ink: bool = False
    """Whether a pixel becomes its distance from the corners' mean, as a share of the largest."""
    white: int | None = field(default=None, compare=False)
    """For pictures that came as floats or wide integers, their white."""
    faintest: float | None = field(default=None, compare=False)
    """The least that a picture of its own data reached, of those that did not come as bytes."""
    limits: Limits | None = field(default=None, compare=False)
    given: Sequence[int] | None = field(default=None, compare=False)
    """The shape of the training images, if they came as arrays of one shape."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def item_bytes(self) -> int:
        return math.prod(self.shape) * (4 if self.levels else 1)

    def __str__(self) -> str:
        colours = COLOURS.get(self.channels, f"{self.channels}-channel")
        return f"{self.height} x {self.width} {colours} images"

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "ImageSurvey":
        return ImageSurvey(collection, settings)

    def for_survey(self, settings: DataSettings) -> DataSettings:
        return replace(settings, size=(self.height, self.width), augment=None)

    def is_one_item(self, shape: Sequence[int]) -> bool:
        """As training had its arrays, or else by the axis that can be channels."""
        for own in filter(None, (self.given, self.shape[1:] * (self.channels == 1))):
            if tuple(own) in (tuple(shape), tuple(shape[1:])):
                return len(own) == len(shape)
        if len(shape) == 2 and shape[1] in (math.prod(self.shape), math.prod(self.given or [0])):
            raise one_or_many(shape, "one image", f"{shape[0]:,} flat ones")
        return len(shape) == 2 or (
            len(shape) == 3 and (shape[2] <= 4 or self.channels in shape[::2])
        )

    def load(self, collection: Collection) -> Tensor:
        """Bytes stay bytes. Anything finer is kept as float32, from 0 to 1."""
        rows, blocks = [], []
        for block in image_blocks(
            collection,
            self.shape[1:],
            alpha=self.alpha,
            whites_of=None if self.levels else self._whites,
            channels=self.channels,
        ):
            if (found := block["pixels"].shape[1]) != self.channels and {found, self.channels} != {
                1,
                3,
            }:
                raise DataError(
                    f"{collection.name} has images of {found} channels, but the model takes {self}."
                )
            rows.append(self._scaled(block))
            blocks.append({name: block[name] for name in ("type", "ranges")})
        self._require_units(blocks, collection)
        if len({some.dtype for some in rows}) > 1:
            rows = [some / 255 if some.dtype == torch.uint8 else some for some in rows]
        return torch.cat(rows)

    def unpack(self, rows: Tensor) -> Tensor:
        images = rows / 255 if rows.dtype == torch.uint8 else rows
        if not self.ink:
            return images
        corners = images[:, :, :: max(self.height - 1, 1), :: max(self.width - 1, 1)]
        ink = (images - corners.mean((2, 3), keepdim=True)).abs()
        return ink / ink.amax((1, 2, 3), keepdim=True).clamp_min(1 / 255)

    def vary(self, inputs: Tensor) -> Tensor:
        return augment_images(inputs, self.augment)

    def _with_channels(self, images: Tensor) -> Tensor:
        if images.shape[1] in (1, self.channels):
            return images.expand(-1, self.channels, -1, -1)
        # Rec. 601 luma, written so that equal channels come through exactly.
        red, green, blue = (images.float() if images.dtype == torch.uint8 else images).split(1, 1)
        grey: Tensor = green + 0.299 * (red - green) + 0.114 * (blue - green)
        return grey.round().byte() if images.dtype == torch.uint8 else grey

    def _scaled(self, block: Decoded) -> Tensor:
        pixels, dtype = torch.from_numpy(block["pixels"]), block["type"].dtype
        if self.levels is not None:
            low, high = self.levels
            return self._with_channels(pixels).sub(low * 1.0).div(high - low).float()
        if dtype == np.uint8:
            return self._with_channels(pixels)
        white = torch.from_numpy(self._whites(dtype, block["ranges"]))
        return (self._with_channels(pixels) / white[:, None, None, None]).float()

    def _whites(self, dtype: np.dtype, ranges: Array) -> Array:
        return whites(dtype, ranges, self.white, self.faintest)

    def _require_units(self, blocks: list[Decoded], collection: Collection) -> None:
        ranges = np.concatenate([block["ranges"] for block in blocks])
        if self.levels is not None:
            require_units(ranges[:, None], self.limits, collection, may_be_faint=True)
            has_bytes = any(block["type"].dtype == np.uint8 for block in blocks)
            if has_bytes and self.levels[1] > 255 and self.limits:
                raise DataError(
                    f"{collection.name} has pictures in bytes, but the model was trained on the "
                    f"range {self.levels[0]:g} to {self.levels[1]:g}. Give it the same units."
                )
            return
        found = np.concatenate([self._whites(b["type"].dtype, b["ranges"]) for b in blocks])
        is_dim = (found == 255) & (ranges[:, 1] < 32) & (ranges[:, 1] % 1 > 0)
        if self.white != 255 and is_dim.mean() > 0.5:  # A dark picture or two may be any run's.
            found[is_dim] = 0
        if lines := [
            f"{collection.items[at].name}: {ranges[at, 0]:g} to {ranges[at, 1]:g}"
            for at in np.flatnonzero(found == 0).tolist()
        ]:
            raise DataError(
                f"{collection.name} has values that are no picture's, but the model was trained on "
                f"pictures:\n{listed(lines, 3)}\n"
                "Give it bytes (uint8), or floats in the range 0 to 1 or 0 to 255."
            )


def _usual_size(collection: Collection) -> tuple[int, int]:
    """The median size in the training split, shrunk in proportion to the largest default area."""
    pool = sorted(
        collection.indices("train") or range(len(collection)), key=collection.digests.__getitem__
    )
    sizes = [size for at in pool[:SIZES_READ] if (size := image_size(collection.items[at].content))]
    typical = np.median(sizes or [THUMBNAIL], axis=0)
    shrink = min(1, math.sqrt(LARGEST_DEFAULT_AREA / typical.prod()))
    height, width = (max(1, round(side * shrink)) for side in typical)
    return height, width


class ImageSurvey:
    """Each image's size, channels, type, range and grey thumbnail."""

    def __init__(self, collection: Collection, settings: DataSettings) -> None:
        self.collection, self.settings = collection, settings
        self.has_layers = all(item.layers for item in collection.items)
        if settings.augment == "place" and not self.has_layers:
            raise SettingError("--data.augment place is only for multimnist and mnist-affine.")
        size = settings.size
        self.size = (size[0], size[-1]) if size else _usual_size(collection)
        self.types: list[np.dtype] = []
        self.shapes, self.ranges = (
            np.empty((len(collection), 3), int),
            np.empty((len(collection), 2)),
        )
        self.thumbnails = np.empty((len(collection), math.prod(THUMBNAIL)), np.uint8)
        self.keys = np.empty(len(collection), np.uint64)
        self.contrasts = np.empty(len(collection), np.float32)
        self.tints = np.empty((len(collection), 3), np.float32)
        for block in image_blocks(collection, self.size, alpha=settings.alpha, survey=True):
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

    def preprocessing(self, train: Sequence[int]) -> ImageFormat:
        channels = set(self.shapes[train, 0].tolist())
        if len(channels) > 1 and channels != {1, 3}:
            counts = " and ".join(map(str, sorted(channels)))
            raise DataError(
                f"{self.collection.name} mixes images of {counts} channels. Give them one number."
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
        return ImageFormat(
            max(channels),
            *self.size,
            levels,
            augment,
            self.settings.alpha,
            white=white,
            ink=self.settings.ink,
            faintest=self._faintest(),
            limits=limits,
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
