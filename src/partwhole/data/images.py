"""Bringing images to one size, one number of channels and the range 0 to 1."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from partwhole.data.augment import augment_images, suitable_augment
from partwhole.data.collection import Array, Collection
from partwhole.data.copies import near_copies
from partwhole.data.decoding import SUFFIXES, holds_image, image_size
from partwhole.data.image_blocks import THUMBNAIL, image_blocks
from partwhole.data.source import Preprocessing
from partwhole.errors import DataError, SettingError
from partwhole.settings import Augment, DataSettings

LARGEST_DEFAULT_AREA = 64 * 64
SIZES_READ = 1000
COLOURS = {1: "grey", 3: "colour"}
WHITE = {np.dtype(bool): 1, np.dtype(np.uint8): 255, np.dtype(np.uint16): 65535}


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
    """For pictures that came as floats or wide integers, their white, which only export needs."""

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

    def is_one_item(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2 or (
            len(shape) == 3 and (shape[2] <= 3 + self.alpha or shape[0] == self.channels)
        )

    def load(self, collection: Collection) -> Tensor:
        """Bytes stay bytes. Anything finer is kept as float32, from 0 to 1."""
        white = None if self.levels else _array_white(collection)
        blocks, exact = [], []
        for block in image_blocks(
            collection,
            self.shape[1:],
            alpha=self.alpha,
            white=white,
            pictures=self.channels in (1, 3),
        ):
            blocks.append(self._with_channels(torch.from_numpy(block["pixels"]), collection.name))
            exact.append(block["type"].dtype)
        if self.levels is not None:
            return self._windowed(blocks, collection.name)
        if all(block.dtype == torch.uint8 for block in blocks):
            return torch.cat(blocks)
        loose = [block for block, dtype in zip(blocks, exact, strict=True) if dtype not in WHITE]
        white = _white_of(loose, collection.name) if loose and not white else white or 1
        return torch.cat([b / WHITE.get(t, white) for b, t in zip(blocks, exact, strict=True)])

    def unpack(self, rows: Tensor) -> Tensor:
        images = rows / 255 if rows.dtype == torch.uint8 else rows
        if not self.ink:
            return images
        corners = images[:, :, :: max(self.height - 1, 1), :: max(self.width - 1, 1)]
        ink = (images - corners.mean((2, 3), keepdim=True)).abs()
        return ink / ink.amax((1, 2, 3), keepdim=True).clamp_min(1 / 255)

    def vary(self, inputs: Tensor) -> Tensor:
        return augment_images(inputs, self.augment)

    def _with_channels(self, images: Tensor, name: str) -> Tensor:
        found = images.shape[1]
        if found == self.channels or (found, self.channels) == (1, 3):
            return images.expand(-1, self.channels, -1, -1)
        if (found, self.channels) != (3, 1):
            raise DataError(f"{name} has images of {found} channels, but the model takes {self}.")
        # Rec. 601 luma, written so that equal channels come through exactly.
        red, green, blue = images.float().split(1, 1)
        grey: Tensor = green + 0.299 * (red - green) + 0.114 * (blue - green)
        return grey.round().byte() if images.dtype == torch.uint8 else grey

    def _windowed(self, blocks: list[Tensor], name: str) -> Tensor:
        assert self.levels is not None
        low, high = self.levels
        values = torch.cat([block.float() for block in blocks])
        scaled = (values - low) / (high - low)
        bytes_for_finer = high > 255 and any(block.dtype == torch.uint8 for block in blocks)
        if bytes_for_finer or scaled.flatten(1).mean(1).abs().median() > 10:
            raise DataError(
                f"{name} has values from {values.min():g} to {values.max():g}, but the model was "
                f"trained on the range {low:g} to {high:g}. Give it images in the same units."
            )
        return scaled


def _picture_white(low: float, high: float) -> int | None:
    """1 or 255 if these values can be a picture's, with room for a resampler's overshoot."""
    if low >= -0.25 and high <= 1.25:
        return 1
    return 255 if low >= -32 and 32 <= high <= 287 else None


def _white_of(blocks: list[Tensor], name: str) -> int:
    low, high = min(float(b.min()) for b in blocks), max(float(b.max()) for b in blocks)
    if (white := _picture_white(low, high)) is None:
        raise DataError(
            f"{name} has values from {low:g} to {high:g}, but the model was trained on pictures. "
            "Give it bytes (uint8), or floats in the range 0 to 1 or 0 to 255."
        )
    return white


def _array_white(collection: Collection) -> int | None:
    """The white of the arrays whose type has none of its own, if they can be pictures."""
    contents = (item.content for item in collection.items)
    loose = [c for c in contents if isinstance(c, np.ndarray) and c.size and c.dtype not in WHITE]
    return _picture_white(min(map(np.min, loose)), max(map(np.max, loose))) if loose else None


def _usual_size(collection: Collection) -> tuple[int, int]:
    """The median size in the training part, shrunk in proportion to the largest default area."""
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
        self.name, self.settings = collection.name, settings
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
        self.tints = np.empty((len(collection), 3), np.float32)
        for block in image_blocks(collection, self.size, alpha=settings.alpha, survey=True):
            start, types = len(self.types), block["type"]
            self.types += [types.dtype] * len(types)
            for name in "shapes", "ranges", "thumbnails", "tints":
                getattr(self, name)[start : len(self.types)] = block[name]

    def copies(self) -> Array:
        return near_copies(self.thumbnails, self.shapes, self.tints)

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
            raise DataError(f"{self.name} mixes images of {counts} channels. Give them one number.")
        augment = self.settings.augment or (
            "place" if self.has_layers else suitable_augment(self.thumbnails, train)
        )
        levels, white = self._levels(train), None
        if levels is None and WHITE.keys().isdisjoint(self.types[index] for index in train):
            white = _picture_white(self.ranges[train, 0].min(), self.ranges[train, 1].max())
        return ImageFormat(
            max(channels),
            *self.size,
            levels,
            augment,
            self.settings.alpha,
            white=white,
            ink=self.settings.ink,
        )

    def _levels(self, train: Sequence[int]) -> tuple[float, float] | None:
        """None for pictures. 16-bit and other measurements use the range that they really span."""
        types = {self.types[index] for index in train}
        low, high = float(self.ranges[train, 0].min()), float(self.ranges[train, 1].max())
        if np.dtype(np.uint8) in types and high > 1 or low == high:  # noqa: RUF021
            return None
        white = _picture_white(low, high)
        is_picture = white and high > white / 2 and np.dtype(np.uint16) not in types
        # Bytes that hold only 0 and 1 are masks, whose white is 1.
        return None if is_picture and np.dtype(np.uint8) not in types else (low, high)
