"""Pictures to search in: at their own scale, as bytes, and no finer than the search needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, UInt8
from PIL import Image
from torch import Tensor

from partwhole.data.collection import Array, Item
from partwhole.data.readers.images import flattened, image_size, read_pixels, read_reduced_jpeg
from partwhole.errors import Unreadable
from partwhole.ops import Backend, resample


class Scenes(NamedTuple):
    """Pictures of one size. Positions are in the pixels of their files, whatever `pixels` holds."""

    pixels: UInt8[Tensor, "batch rows columns channels"]
    height: float
    width: float
    step: float = 1.0
    """How wide one of `pixels` is."""
    corner: tuple[float, float] = (0, 0)
    """Where the first of them starts."""

    @staticmethod
    def of(images: Float[Tensor, "batch channels height width"], channels: int) -> "Scenes":
        """From images in the range 0 to 1."""
        pixels = (255 * images.detach()).round().clamp(0, 255).byte().movedim(1, 3).cpu().numpy()
        pixels = np.stack([in_channels(each, channels) for each in pixels])
        return Scenes(torch.from_numpy(np.ascontiguousarray(pixels)), *images.shape[2:])

    @staticmethod
    def joined(alike: Sequence["Scenes"]) -> "Scenes":
        pixels = [each.pixels for each in alike]
        return alike[0]._replace(pixels=torch.cat(pixels)) if alike[1:] else alike[0]

    def level(
        self,
        step: float,
        size: tuple[int, int] | None = None,
        corner: tuple[float, float] = (0, 0),
        backend: Backend = "auto",
    ) -> Tensor:
        """[batch, channels, *size] from 0 to 1, in pixels that are `step` wide. By default, all."""
        size = size or (max(round(self.height / step), 1), max(round(self.width / step), 1))
        x, y = ((at - own) / self.step for at, own in zip(corner, self.corner, strict=True))
        return resample(self.pixels, step / self.step, size, (x, y), backend)


def read_scene(item: Item, channels: int, finest: float = 1, *, alpha: bool = False) -> Scenes:
    """In 1 or 3 `channels`, followed by the opacity if `alpha`."""
    try:
        if not alpha and (reduced := _reduced(item.content, channels, finest)):
            return reduced
        pixels = read_pixels(item.content, alpha=alpha)
        if pixels.shape[2] in (2, 4) and not alpha:
            pixels = flattened(pixels, alpha=False)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise Unreadable("The input", {item.name: reason}) from error
    has_opacity = alpha and pixels.shape[2] == 4
    colours = in_channels(_as_bytes(pixels[..., :3] if has_opacity else pixels), channels)
    if alpha:
        opacity = _as_bytes(pixels[..., 3:]) if has_opacity else np.full_like(colours[..., :1], 255)
        colours = np.dstack([colours, opacity])
    return Scenes(_as_batch(colours), *pixels.shape[:2])


def _reduced(content: Path | Array, channels: int, finest: float) -> Scenes | None:
    """A JPEG's decoder can leave out colour and fine detail, which is far faster."""
    found = isinstance(content, Path) and read_reduced_jpeg(content, finest, is_grey=channels == 1)
    return Scenes(_as_batch(in_channels(found[0], channels)), *found[1:]) if found else None


def _as_bytes(pixels: Array) -> Array:
    """Values that are no picture's, such as a 12-bit camera's, are stretched over their range."""
    if pixels.dtype == np.uint8:
        return pixels * np.uint8(255) if pixels.max() == 1 else pixels
    low, high = float(pixels.min()), float(pixels.max())
    if low >= -0.25 and high <= 255:
        low, high = 0, 1 if high <= 1.25 else 255
    scaled = (pixels.astype(np.float32) - low) * (255 / (high - low or 1))
    return scaled.round(out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def in_channels(pixels: Array, channels: int) -> Array:
    if pixels.shape[2] == channels:
        return pixels
    if pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
    grey = pixels if pixels.shape[2] == 1 else pixels.mean(2, np.float32, keepdims=True)
    return grey.astype(np.uint8).repeat(channels, 2)


def _as_batch(pixels: Array) -> Tensor:
    return torch.from_numpy(np.require(pixels, requirements=["C", "W"]))[None]


def require_readable(items: Sequence[Item]) -> None:
    """Name every file whose header is bad, before the slow work starts."""
    problems: dict[str, str] = {}
    for item in items if items[1:] else ():
        try:
            if image_size(item.content) is None:
                read_scene(item, 1)
        except Unreadable as error:
            problems |= error.problems
    if problems:
        raise Unreadable("The input", problems)
