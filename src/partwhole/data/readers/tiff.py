"""TIFF files of any depth and number of bands."""

import logging
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from partwhole.data.collection import Array

NO_DATA, ORIENTATION, WHITE_IS_ZERO = 42113, 274, 0
BANDS = {0: (1, 2), 1: (1, 2), 2: (3, 4), 3: (1, 2), 5: (4,), 6: (3,), 8: (3,)}
"""How many a picture has, for each photometric interpretation."""
# It remarks on a no-data value that the type cannot hold, which is dealt with here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff(NamedTuple):
    page: int
    """The one that is the image, and no thumbnail or mask."""
    pixels: Array | None
    """None for a plain picture, whose palette or inks Pillow knows."""
    has_alpha: bool = False
    orientation: int = 1


def read_tiff(file: BinaryIO, require_size: Callable[[int, int], None]) -> Tiff:
    import tifffile

    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            series = _image_of(tiff.series)
            page, axes = series.keyframe, series.axes
            others = axes.replace("Y", "").replace("X", "")
            require_size(
                series.size // page.imagewidth // min(page.samplesperpixel, 4), page.imagewidth
            )
            if len(series.pages) == 1 and _is_plain(page):
                return Tiff(page.index, None)
            pixels = series.asarray().transpose([axes.index(axis) for axis in f"YX{others}"])
            pixels = np.atleast_3d(pixels).astype(pixels.dtype.newbyteorder("="), copy=False)
            pixels = _filled(_as_meant(pixels, page), page.tags.valueof(NO_DATA))
            is_marked = any(map(int, page.extrasamples)) and pixels.shape[2] in (2, 4)
            has_alpha = is_marked and is_opacity(pixels[..., -1])
            return Tiff(page.index, pixels, has_alpha, int(page.tags.valueof(ORIENTATION, 1)))
    except Exception as error:  # It raises whatever a faulty file trips it into.
        raise ValueError(f"is a TIFF file that cannot be read: {error}") from error


def _image_of(series: list[Any]) -> Any:
    def area(own: Any) -> int:
        return int(own.keyframe.imagewidth * own.keyframe.imagelength)

    image = max(series, key=area)
    peers = [own for own in series if area(own) == area(image) and not own.keyframe.is_mask]
    if len(peers) > 1 or image.axes.replace("Y", "").replace("X", "") not in ("", "S", "C"):
        raise ValueError("it is a stack of pages, not one image")
    return image


def _is_plain(page: Any) -> bool:
    is_shallow = np.max(page.bitspersample) <= 8 and page.sampleformat == 1
    has_band = any(not int(kind) for kind in page.extrasamples)
    is_usual = page.samplesperpixel in BANDS.get(int(page.photometric), ())
    return bool(is_shallow and is_usual and not has_band)


def is_opacity(band: Array) -> bool:
    """Writers mark a fourth band so by default. A real one is opaque somewhere, or is flat."""
    white = np.iinfo(band.dtype).max if band.dtype.kind in "iu" else 1
    return bool(band.max() in (white, band.min()))


def _as_meant(pixels: Array, page: Any) -> Array:
    """With high values bright. One channel of small whole numbers has one type, as in a PNG."""
    if page.colormap is not None and pixels.shape[2] == 1:
        return np.asarray(page.colormap.T[pixels[..., 0]])
    if page.photometric == WHITE_IS_ZERO and pixels.dtype.kind == "u" and pixels.shape[2] == 1:
        pixels = 2**page.bitspersample - 1 - pixels
    is_small = pixels.dtype.kind in "iu" and pixels.min() >= 0 and pixels.max() < 2**16
    return (
        pixels.astype(np.uint16) if is_small and pixels.shape[2] == 1 < pixels.itemsize else pixels
    )


def _filled(pixels: Array, declared: str | None) -> Array:
    """A pixel without data takes its band's mean, which stays within the range of the others."""
    if declared is None and pixels.dtype.kind != "f":
        return pixels
    value = float(str(declared or "nan").replace(",", "."))
    # The largest float is written with fewer digits than it has.
    is_void = np.isnan(pixels) | np.isclose(
        pixels, np.float64(value), 0.01 * (abs(value) > 1e30), 0
    )
    if pixels.dtype.kind == "f" and abs(value) < 1e30:
        is_void |= pixels == pixels.dtype.type(value)
    if not is_void.any():
        return pixels
    if is_void.all():
        raise ValueError("it has no data in any pixel")
    counts = (~is_void).sum((0, 1)).clip(1)
    means = pixels.sum((0, 1), float, where=~is_void) / counts
    return np.where(is_void, means.astype(pixels.dtype), pixels)
