"""Bringing images to one size, one number of channels and the range 0 to 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.cache import Decoded
from partwhole.data.collection import Array, Collection, Known
from partwhole.data.kinds.base import Claim, GridKind, Survey, one_or_many
from partwhole.data.kinds.exporting import Example, Interface, floats, numbers
from partwhole.data.kinds.images.augment import augment_images
from partwhole.data.kinds.images.blocks import image_blocks
from partwhole.data.kinds.images.masks import without_masks
from partwhole.data.kinds.images.movements import DISTURBANCES, SMALL_MOVEMENTS, rearranged
from partwhole.data.kinds.images.survey import COLOURS, ImageSurvey
from partwhole.data.kinds.images.whites import whites
from partwhole.data.kinds.rows import is_thin
from partwhole.data.leakage.groups import with_patients
from partwhole.data.readers.arrays import as_content
from partwhole.data.readers.images import SUFFIXES, holds_image
from partwhole.data.units import Limits, need_doubles, require_units
from partwhole.errors import DataError, SettingError, listed
from partwhole.settings import Augment, DataSettings

SKETCHED_VALUES = 1024


@dataclass(frozen=True)
class ImageKind(GridKind):
    """Images are stretched to size, never cropped, so no part of one is lost."""

    noun = "images"
    suffixes = SUFFIXES
    columns = ("path", "pixels")
    options = ("size", "augment", "alpha", "ink")
    shows_objects = has_hidden_copies = True
    movements = SMALL_MOVEMENTS
    disturbances = DISTURBANCES

    channels: int
    height: int
    width: int
    levels: Sequence[float] | None = None
    """For measurements, the values that become 0 and 1. Pictures have their own black and white."""
    augment: Augment = "none"
    alpha: bool = False
    """Whether opacity is kept, as a fourth channel."""
    ink: bool = False
    """Whether a pixel becomes its distance from the corners' mean, as a share of the largest."""
    white: int | None = field(default=None, compare=False)
    """For pictures that came as floats or wide integers, their white."""
    faintest: float | None = field(default=None, compare=False)
    """The least that a picture of its own data reached, of those that did not come as bytes."""
    limits: Limits | None = field(default=None, compare=False)
    given: Sequence[int] | None = field(default=None, compare=False)
    """The shape of the training images, if they came as arrays of one shape."""
    depth: int | None = field(default=None, compare=False)
    """The number of bits that a DICOM file is brought to, unless its values have units."""

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def item_bytes(self) -> int:
        return math.prod(self.image_shape) * (4 if self.levels else 1)

    def __str__(self) -> str:
        colours = COLOURS.get(self.channels, f"{self.channels}-channel")
        return f"{self.height} x {self.width} {colours} images"

    @property
    def ways_to_shrink(self) -> list[str]:
        side = max(self.height, self.width)
        return [f"--data.size {min(side // 2, 64)}"] * (side > 32)

    def too_small(self, side: int) -> SettingError:
        return SettingError(
            f"Images of {self.height} x {self.width} are too small for this network, which needs "
            f"{side} x {side}.\nPass --data.size {side} or more, or use the default preset."
        )

    @classmethod
    def claim_arrays(cls, arrays: Sequence[Array]) -> Claim:
        is_grid = arrays[0].ndim > 1 and arrays[0].dtype.kind != "U" and not is_thin(arrays[0])
        return Claim.LIKELY if is_grid else Claim.NONE

    @classmethod
    def own_files(cls, files: list[Path], root: Path, settings: DataSettings) -> list[Path]:
        found = super().own_files(files, root, settings)
        return found if settings.keep_masks else without_masks(found, root)

    @classmethod
    def holds_item(cls, path: Path) -> bool:
        return super().holds_item(path) or holds_image(path)

    @staticmethod
    def from_flat_row(size: int) -> tuple[int, ...] | None:
        """A square of 8 x 8 or more."""
        return (side, side) if (side := math.isqrt(size)) >= 8 and side**2 == size else None

    @classmethod
    def opened(
        cls, collection: Collection, settings: DataSettings, known: Known | None
    ) -> Collection:
        return replace(collection, items=with_patients(collection.items))

    def known(self, classes: Sequence[str]) -> Known:
        return Known(classes, math.prod(self.given) if self.given else None)

    def content(self, value: Any) -> Path | Array:
        return as_content(value, alpha=self.alpha)

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> Survey:
        if settings.augment == "turn":
            raise SettingError("--data.augment turn is for 3-D shapes. For images, try strong.")
        return ImageSurvey(collection, settings, cls)

    def for_survey(self, settings: DataSettings) -> DataSettings:
        return replace(settings, size=(self.height, self.width), augment=None)

    def is_one_item(self, shape: Sequence[int]) -> bool:
        """As training had its arrays, or else by the axis that can be channels."""
        for own in filter(None, (self.given, self.image_shape[1:] * (self.channels == 1))):
            if tuple(own) in (tuple(shape), tuple(shape[1:])):
                return len(own) == len(shape)
        if len(shape) == 2 and shape[1] in (
            math.prod(self.image_shape),
            math.prod(self.given or [0]),
        ):
            raise one_or_many(shape, "one image", f"{shape[0]:,} flat ones")
        return len(shape) == 2 or (
            len(shape) == 3 and (shape[2] <= 4 or self.channels in shape[::2])
        )

    def load(self, collection: Collection) -> Tensor:
        """Bytes stay bytes. Anything finer is kept as float32, from 0 to 1."""
        rows, blocks = [], []
        for block in image_blocks(
            collection,
            self.image_shape[1:],
            alpha=self.alpha,
            whites_of=None if self.levels else self._whites,
            channels=self.channels,
            depth=self.depth,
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

    def vary_for_probe(self, inputs: Tensor) -> Tensor:
        return augment_images(inputs, "photo")

    def rearranged(self, inputs: Tensor) -> Tensor:
        return rearranged(inputs)

    def sketch(self, inputs: Tensor) -> Tensor:
        """The pixels, averaged down."""
        shrink = min(math.sqrt(SKETCHED_VALUES / inputs[0].numel()), 1)
        height, width = (max(int(side * shrink), 1) for side in inputs.shape[2:])
        return F.adaptive_avg_pool2d(inputs.cpu(), (height, width)).flatten(1)

    def drawn(self, inputs: Tensor) -> Tensor:
        return inputs

    def exported(self) -> Interface:
        low, high = self.levels or (0, self.white or 255)
        dtype, name = floats(need_doubles(low, high))
        are_bytes = self.levels is None and self.white is None

        def prepare(given: Tensor) -> Tensor:
            images = ((given.movedim(-1, 1).to(dtype) - low) / (high - low)).float()
            if self.alpha and self.channels == 4:  # Black where nothing shows.
                images = images * (given[:, None, ..., 3] > 0)
            return self.unpack(images)

        def example(count: int) -> Example:
            coarse = 1.5 * torch.rand(count, self.channels, 6, 6).double() - 0.25
            shares = F.interpolate(coarse, self.image_shape[1:], mode="bilinear").clamp(0, 1)
            values = (low + (high - low) * shares).movedim(1, -1)
            return numbers(values, torch.uint8 if are_bytes else dtype)

        values = "uint8" if are_bytes else f"{name} from {low:g} to {high:g}"
        return Interface(
            f"[batch, {self.height}, {self.width}, {self.channels}] of {values}", prepare, example
        )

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
