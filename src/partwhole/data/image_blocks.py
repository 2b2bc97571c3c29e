"""Images at one size, many at a time, with what a survey needs to know of each."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.cache import Decoded, decode_all
from partwhole.data.collection import Array, Collection, Item
from partwhole.data.decoding import read_pixels

THUMBNAIL = (24, 24)
VALUES_PER_BLOCK = 2**21


def resized(block: Array, size: tuple[int, int]) -> Tensor:
    """From [items, height, width, channels] to channels first. Bytes stay bytes."""
    kept = np.require(block, np.uint8 if block.dtype == np.uint8 else np.float32, ["C", "W"])
    images = torch.from_numpy(kept).permute(0, 3, 1, 2)
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=True)


def _described(block: Array) -> Decoded:
    """Each image's channels, size and range, a grey thumbnail over 0 to 255, and its tint."""
    count, height, width, channels = block.shape
    shapes = np.tile([channels, height, width], (count, 1))
    if channels == 3:
        is_grey = (block[..., 0] == block[..., 1]) & (block[..., 1] == block[..., 2])
        shapes[is_grey.all((1, 2)), 0] = 1
    small = resized(block, THUMBNAIL).numpy().astype(np.float32).reshape(count, channels, -1)
    grey = small.mean(1)
    span = np.ptp(grey, axis=1, keepdims=True).clip(1e-30)
    tints = (
        (small.mean(2) - grey.mean(1, keepdims=True)) / span * (np.ptp(grey, axis=1) > 0)[:, None]
    )
    return {
        "shapes": shapes,
        "ranges": np.stack([block.min((1, 2, 3)), block.max((1, 2, 3))], 1).astype(float),
        "thumbnails": ((grey - grey.min(1, keepdims=True)) / span * 255).round().astype(np.uint8),
        "tints": np.ascontiguousarray(tints[:, np.arange(3) % channels], np.float32),
    }


def _block(block: Array, size: tuple[int, int] | None, describe: bool) -> Decoded:
    """`type` is an empty array of the type that the pixels had."""
    native = block.dtype.newbyteorder("=")
    pixels = {} if size is None else {"pixels": resized(block, size).contiguous().numpy()}
    return {
        "type": np.zeros((len(block), 0), native),
        **pixels,
        **(_described(block) if describe else {}),
    }


def _decode(item: Item, size: tuple[int, int], read: Callable[[Any], Array]) -> Decoded:
    return _block(read(item.content)[None], size, describe=True)


def _runs(decoded: Iterator[Decoded], key: str) -> Iterator[Decoded]:
    """Neighbours of one shape and type, joined."""

    def kind(one: Decoded) -> object:
        return one[key].shape, one.get("type", one[key]).dtype

    for _, alike in groupby(decoded, kind):
        for first in alike:
            run = [first, *islice(alike, min(VALUES_PER_BLOCK // first[key].size, 1024))]  # noqa: B031
            yield {name: np.concatenate([one[name] for one in run]) for name in first}


def image_blocks(
    collection: Collection,
    size: tuple[int, int],
    *,
    alpha: bool,
    survey: bool = False,
    white: int | None = None,
    pictures: bool = False,
) -> Iterator[Decoded]:
    """A survey's blocks describe the images, and the others hold their `pixels`.

    Files get both from one decoding, which is cached. Arrays whose values are those of bytes, on a
    scale up to `white`, become bytes, so that they are resized exactly as a file would be.
    """
    read = partial(read_pixels, alpha=alpha, is_picture=pictures)
    if any(isinstance(item.content, Path) for item in collection.items):
        decoder = partial(_decode, size=size, read=read)
        yield from _runs(decode_all(collection, decoder, f"image 1 {size} {alpha}"), "pixels")
        return
    arrays = decode_all(collection, lambda item: {"all": read(item.content)[None]}, "")
    for run in _runs(arrays, "all"):
        block = run["all"] if white is None else _as_bytes(run["all"], white)
        yield _block(block, None if survey else size, survey)


def _as_bytes(block: Array, white: int) -> Array:
    if block.dtype in (np.uint8, np.uint16):
        return block
    scaled = block * np.float32(1 if block.dtype == bool else 1 / white) * 255
    levels = scaled.round().clip(0, 255)
    return levels.astype(np.uint8) if abs(scaled - levels).max() < 1e-3 else block
