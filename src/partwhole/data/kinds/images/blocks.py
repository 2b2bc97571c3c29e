"""Images at one size, many at a time, with what a survey needs to know of each."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.cache import Decoded, decode_all, read_each
from partwhole.data.collection import Array, Collection, Item
from partwhole.data.kinds.images.whites import as_bytes, ranges_of, whites
from partwhole.data.leakage.copies import SIDE
from partwhole.data.leakage.signatures import values_key
from partwhole.data.readers.images import read_pixels

THUMBNAIL, LUMA = (SIDE, SIDE), np.array([0.299, 0.587, 0.114], np.float32)
VALUES_PER_BLOCK = 2**21

Whites = Callable[[np.dtype, Array], Array]


def resized(block: Array, size: tuple[int, int]) -> Tensor:
    """From [items, height, width, channels] to channels first. Bytes stay bytes."""
    is_fine = block.itemsize >= 4 and block.dtype != np.float32
    kind = np.uint8 if block.dtype == np.uint8 else np.float64 if is_fine else np.float32
    images = torch.from_numpy(np.require(block, kind, ["C", "W"])).permute(0, 3, 1, 2)
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=True)


def _described(block: Array) -> Decoded:
    """Each image's channels and size, its key, a grey thumbnail over 0 to 255, and its tint."""
    count, height, width, channels = block.shape
    shapes = np.tile([channels, height, width], (count, 1))
    if channels == 3:
        is_grey = (block[..., 0] == block[..., 1]) & (block[..., 1] == block[..., 2])
        shapes[is_grey.all((1, 2)), 0] = 1
    elif channels == 4 and block.dtype == np.uint8 and (block[..., 3] == 255).all():
        return _described(block[..., :3]) | {"shapes": shapes}
    keys = [values_key(image[..., :own]) for image, own in zip(block, shapes[:, 0], strict=True)]
    small = resized(block, THUMBNAIL).numpy().reshape(count, channels, -1)
    small = (small - small.min((1, 2), keepdims=True)).astype(np.float32)
    grey = LUMA @ small if channels == 3 else small.mean(1)
    grey -= grey.min(1, keepdims=True)
    span, means = grey.max(1, keepdims=True), small.mean(2)
    span[span < 1e-5 * small.max((1, 2))[:, None] + 1e-30] = np.inf
    tints = (means - means.mean(1, keepdims=True)) / span
    return {
        "shapes": shapes,
        "keys": np.array(keys, np.uint64),
        "thumbnails": (grey * (255 / span)).round().astype(np.uint8),
        "contrasts": span[:, 0].astype(np.float32),
        "tints": np.ascontiguousarray(tints[:, np.arange(3) % channels], np.float32),
    }


def _exact(block: Array, whites_of: Whites | None) -> Iterator[Array]:
    """The images in runs, as bytes wherever their values are those of bytes on another scale."""
    if whites_of is None or block.dtype == np.uint8:
        yield block
        return
    levels, are_bytes = as_bytes(block, whites_of(block.dtype, ranges_of(block)))
    for some in np.split(np.arange(len(block)), 1 + np.flatnonzero(np.diff(are_bytes))):
        yield (levels if are_bytes[some[0]] else block)[some[0] : some[-1] + 1]


def _joined(run: Sequence[Decoded]) -> Decoded:
    return (
        {name: np.concatenate([one[name] for one in run]) for name in run[0]} if run[1:] else run[0]
    )


def _block(block: Array, size: tuple[int, int] | None, describe: bool) -> Decoded:
    """`type` is an empty array of the type that the pixels had."""
    native = block.dtype.newbyteorder("=")
    pixels = {} if size is None else {"pixels": resized(block, size).contiguous().numpy()}
    return {
        "type": np.zeros((len(block), 0), native),
        "ranges": ranges_of(block),
        **pixels,
        **(_joined([*map(_described, _exact(block, whites))]) if describe else {}),
    }


def _runs(decoded: Iterator[Decoded], key: str) -> Iterator[Decoded]:
    """Neighbours of one shape and type, joined."""

    def kind(one: Decoded) -> object:
        return one[key].shape, one.get("type", one[key]).dtype

    for _, alike in groupby(decoded, kind):
        for first in alike:
            run = [first, *islice(alike, min(VALUES_PER_BLOCK // first[key].size, 1024))]  # noqa: B031
            yield _joined(run)


def image_blocks(
    collection: Collection,
    size: tuple[int, int],
    *,
    alpha: bool,
    survey: bool = False,
    whites_of: Whites | None = None,
    channels: int | None = None,
    depth: int | None = None,
) -> Iterator[Decoded]:
    """A survey's blocks describe the images, and the others hold their `pixels`.

    Files get both from one decoding, which is cached. Arrays whose values are those of bytes, on a
    scale up to their whites, become bytes, so that they are resized exactly as a file would be.
    """
    own = (*size, channels) if channels else None
    read = partial(read_pixels, alpha=alpha, own=own, depth=depth)

    def decode(item: Item) -> Decoded:
        block = read(item.content)[None]
        return _block(
            block if isinstance(item.content, Path) else next(_exact(block, whites_of)), size, True
        )

    if collection.has_files:
        recipe = f"image 4 {size} {alpha} {depth}"
        yield from _runs(decode_all(collection, decode, recipe, keep=survey), "pixels")
        return
    arrays = iter(read_each(collection, lambda array: {"all": read(array)[None]}))
    for run in _runs(arrays, "all"):
        for block in _exact(run["all"], whites_of):
            yield _block(block, None if survey else size, survey)
