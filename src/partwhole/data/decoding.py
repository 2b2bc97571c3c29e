"""Image files and arrays as pixels: [height, width, channels], in their own type."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError

from partwhole.data.collection import Array, Collection, Item
from partwhole.errors import DataError, listed

# The content decides which of these reads a file. Naming them keeps Pillow's other readers, one of
# which starts Ghostscript, away from files that are only named like images.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "png jpg jpeg jpe jfif bmp gif tif tiff webp pbm pgm pnm ppm".split()  # noqa: SIM905
)
VALUES_PER_BLOCK = 2**21


def pixels_of(image: Image.Image) -> Array:
    """Upright, grey or RGB, with 16-bit and float grey kept as they are."""
    image = ImageOps.exif_transpose(image)
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        levels = np.asarray(image)[..., None]
        fits = image.mode != "F" and levels.min() >= 0 and levels.max() < 2**16
        return levels.astype(np.uint16) if fits else levels
    if image.has_transparency_data:
        return _flattened(np.asarray(image.convert("RGBA")))
    return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")))


def _flattened(rgba: Array) -> Array:
    """Over white, as viewers show it. White ink would vanish there, so it goes over black."""
    colour, alpha = rgba[..., :3], rgba[..., 3:] / np.float32(255)
    backdrop = 0 if (colour[rgba[..., 3] > 0] > 240).all() else 255
    flat: Array = (colour * alpha + backdrop * (1 - alpha)).round().astype(np.uint8)
    return flat


def _channels_last(array: Array) -> Array:
    """The channels are the end axis of at most 4, else the one unlike the others, else shorter."""
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(f"has shape {array.shape}, not [height, width] with or without channels")
    if array.ndim == 2:
        return array[..., None]
    first, middle, last = array.shape
    if min(first, last) > 4 and first != last and middle in (first, last):
        return array if first == middle else array.transpose(1, 2, 0)
    return array if last <= first else array.transpose(1, 2, 0)


def _decode(item: Item) -> Array | str:
    """An item's pixels, or a line on why it has none."""
    try:
        if isinstance(item.content, Path):
            with Image.open(item.content, formats=FORMATS) as image:
                if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
                    raise ValueError("is a stack of pages, not one image")
                pixels = pixels_of(image)
        else:
            pixels = _channels_last(item.content)
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise ValueError("holds NaN or infinity")
    except UnidentifiedImageError:
        return f"{item.name}: is empty, or not an image"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return f"{item.name}: {error}"
    return pixels


def _decode_all(collection: Collection) -> Iterator[Array]:
    problems = []
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        # A few at a time, so that full-size photographs never pile up in memory.
        for start in range(0, len(collection), 4 * threads):
            items = collection.items[start : start + 4 * threads]
            spread = pool.map if isinstance(items[0].content, Path) else map
            for pixels in spread(_decode, items):
                if isinstance(pixels, str):
                    problems.append(pixels)
                elif not problems:
                    yield pixels
    if problems:
        raise DataError(
            f"{collection.name} has images that cannot be read:\n{listed(problems)}\n"
            "Repair or remove them."
        )


def decoded_blocks(collection: Collection) -> Iterator[Array]:
    """The images in order, as stacks [items, height, width, channels] of one size and type."""
    for _, alike in groupby(_decode_all(collection), key=lambda p: (p.shape, p.dtype)):
        block = []
        for pixels in alike:
            block.append(pixels)
            if len(block) * pixels.size >= VALUES_PER_BLOCK:
                yield np.stack(block)
                block = []
        if block:
            yield np.stack(block)
