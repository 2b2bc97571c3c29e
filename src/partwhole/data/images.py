"""Bringing images to one size, one number of channels and the range 0 to 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.augment import augment_images, suitable_augment
from partwhole.data.collection import Array, Collection
from partwhole.data.copies import near_copies
from partwhole.data.decoding import SUFFIXES, decoded_blocks
from partwhole.data.source import Preprocessing
from partwhole.errors import DataError
from partwhole.settings import Augment, DataSettings

LARGEST_DEFAULT_AREA = 64 * 64
THUMBNAIL = (24, 24)
WHITE = {np.dtype(bool): 1, np.dtype(np.uint8): 255, np.dtype(np.uint16): 65535}


@dataclass(frozen=True)
class ImageFormat(Preprocessing):
    """Images are stretched to size, never cropped, so no part of one is lost."""

    noun = "images"
    suffixes = SUFFIXES
    options = ("size", "augment")

    channels: int
    height: int
    width: int
    levels: Sequence[float] | None = None
    """For measurements, the values that become 0 and 1. Pictures have their own black and white."""
    augment: Augment = "none"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    def __str__(self) -> str:
        colours = {1: "grey", 3: "colour"}.get(self.channels, f"{self.channels}-channel")
        return f"{self.height} x {self.width} {colours} images"

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "ImageSurvey":
        return ImageSurvey(collection, settings)

    def is_one_item(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2 or (len(shape) == 3 and (shape[2] <= 3 or shape[0] == self.channels))

    def load(self, collection: Collection) -> Tensor:
        """Bytes stay bytes. Anything finer is kept as float32, from 0 to 1."""
        blocks, exact = [], []
        for block in decoded_blocks(collection):
            blocks.append(self._with_channels(_resized(block, self.shape[1:]), collection.name))
            exact.append(block.dtype)
        if self.levels is not None:
            return self._windowed(blocks, collection.name)
        if all(block.dtype == torch.uint8 for block in blocks):
            return torch.cat(blocks)
        loose = [block for block, dtype in zip(blocks, exact, strict=True) if dtype not in WHITE]
        white = _white_of(loose, collection.name) if loose else 1
        return torch.cat([b / WHITE.get(t, white) for b, t in zip(blocks, exact, strict=True)])

    def unpack(self, rows: Tensor) -> Tensor:
        return rows / 255 if rows.dtype == torch.uint8 else rows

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


def _resized(block: Array, size: tuple[int, int]) -> Tensor:
    kept = block if block.dtype == np.uint8 else block.astype(np.float32)
    images = torch.from_numpy(kept).permute(0, 3, 1, 2)
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=True)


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


class ImageSurvey:
    """Each image's size, channels, type, range and grey thumbnail."""

    def __init__(self, collection: Collection, settings: DataSettings) -> None:
        self.name, self.settings = collection.name, settings
        self.types: list[np.dtype] = []
        shapes, ranges, thumbnails = [], [], []
        for block in decoded_blocks(collection):
            count, height, width, channels = block.shape
            shape = np.tile([channels, height, width], (count, 1))
            if channels == 3:
                shape[(block[..., 1:] == block[..., :1]).all((1, 2, 3)), 0] = 1
            shapes.append(shape)
            self.types += [block.dtype] * count
            ranges.append(np.stack([block.min((1, 2, 3)), block.max((1, 2, 3))], 1).astype(float))
            thumbnails.append(_resized(block, THUMBNAIL).float().mean(1))
        self.shapes, self.ranges = np.concatenate(shapes), np.concatenate(ranges)
        self.thumbnails = torch.cat(thumbnails)

    def copies(self) -> Array:
        return near_copies(self.thumbnails.flatten(1))

    def preprocessing(self, train: Sequence[int]) -> ImageFormat:
        settings = self.settings
        channels, heights, widths = self.shapes[train].T
        if len(set(channels)) > 1 and set(channels) != {1, 3}:
            counts = " and ".join(map(str, sorted(set(channels))))
            raise DataError(f"{self.name} mixes images of {counts} channels. Give them one number.")
        if settings.size:
            height, width = settings.size[0], settings.size[-1]
        else:
            typical = np.median(heights), np.median(widths)
            shrink = min(1, math.sqrt(LARGEST_DEFAULT_AREA / (typical[0] * typical[1])))
            height, width = (max(1, round(side * shrink)) for side in typical)
        augment = settings.augment or suitable_augment(self.thumbnails[list(train)])
        return ImageFormat(int(channels.max()), height, width, self._levels(train), augment)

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
