"""Image files and arrays as pixels: [height, width, channels], in their own type."""

import logging
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from partwhole.data.collection import Array
from partwhole.data.readers import dicom, tiff

# The content decides which of these reads a file. Naming them keeps Pillow's other readers, one of
# which starts Ghostscript, away from files that are only named like images.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM")
PICTURES = frozenset({
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif",
    ".jp2", ".j2k", ".jpx", ".pbm", ".pgm", ".pnm", ".ppm",
})  # fmt: skip
SUFFIXES = PICTURES | {".dcm", ".dicom"}
MOST_PIXELS = 2**28
PILLOW_ERRORS = (
    SyntaxError,
    LookupError,
    TypeError,
    EOFError,
    RuntimeError,
    struct.error,
    Image.DecompressionBombError,
)
# libpng remarks on valid files, such as any that is interlaced.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())
# For each EXIF orientation: whether to transpose, then the step down and the step across.
ORIENTATIONS = {
    2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1),
    5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1),
}  # fmt: skip
AS_STORED = 0, 1, 1


def _format_of(start: bytes) -> str | None:
    if dicom.is_dicom(start):
        return "DICOM"
    Image.init()
    return next((name for name in FORMATS if Image.OPEN[name][1](start) is True), None)  # type: ignore[misc]


def holds_image(path: Path) -> bool:
    """Whether a file is an image, whatever its name. Any text can start like a BMP or a PNM."""
    try:
        with path.open("rb") as file:
            return _format_of(file.read(132)) not in (None, "BMP", "PPM")
    except OSError:
        return False


def _opened(file: BinaryIO, kind: str) -> Image.Image:
    """The header alone. `Image.open` would refuse the photographs of some phones as too large."""
    file.seek(0)
    image = Image.OPEN[kind][0](file, "")
    require_size(image.height, image.width)
    return image


def require_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise ValueError(
            f"has {height:,} x {width:,} pixels, and the limit is {MOST_PIXELS:,} in all"
        )


def _orientation(image: Image.Image) -> tuple[int, int, int]:
    """Pillow turns a TIFF itself, and would decode a whole PNG to look for a late tag."""
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return AS_STORED if image.format == "TIFF" else ORIENTATIONS.get(tag or 1, AS_STORED)


def _upright(pixels: Array, image: Image.Image) -> Array:
    return _turned(pixels, _orientation(image))


def _turned(pixels: Array, orientation: tuple[int, int, int]) -> Array:
    transposed, down, across = orientation
    return (pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across]


def image_size(content: Path | Array) -> tuple[int, int] | None:
    """The height and width, from the header where there is one, or None if it cannot be read."""
    with suppress(OSError, ValueError, *PILLOW_ERRORS):
        if isinstance(content, Path):
            with content.open("rb") as file:
                if (kind := _format_of(file.read(132))) == "DICOM":
                    return dicom.dicom_size(file)
                if kind and (kind != "TIFF" or _is_one_page(file)):
                    image = _opened(file, kind)
                    return image.size if _orientation(image)[0] else (image.height, image.width)
        height, width, _ = read_pixels(content).shape
        return height, width
    return None


def _is_one_page(file: BinaryIO) -> bool:
    """Whether Pillow can tell a TIFF's size."""
    with suppress(*PILLOW_ERRORS):
        image: Any = _opened(file, "TIFF")
        return bool(image.n_frames == 1)
    return False


def image_depth(content: Path | Array) -> int | None:
    """How many bits span a file's range. None if its values have units, or it does not tell."""
    with suppress(OSError, ValueError, *PILLOW_ERRORS):
        if isinstance(content, Path):
            with content.open("rb") as file:
                if (kind := _format_of(file.read(132))) == "DICOM":
                    return dicom.dicom_depth(file)
                return (16 if _opened(file, kind).mode[0] in "IF" else 8) if kind else None
    return None


def pixels_of(image: Image.Image, *, alpha: bool = False) -> Array:
    """Upright, grey or RGB, with 16-bit and float grey kept as they are. `alpha` gives RGBA."""
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        pixels = np.asarray(image)[..., None]
        fits = image.mode != "F" and pixels.min() >= 0 and pixels.max() < 2**16
        pixels = pixels.astype(np.uint16) if fits else pixels
    elif image.has_transparency_data:
        pixels = np.asarray(image.convert("RGBA"))
    else:
        mode = "L" if image.mode in ("1", "L") else "RGB"
        pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return _upright(flattened(pixels, alpha=alpha), image)


def flattened(pixels: Array, *, alpha: bool) -> Array:
    """Over white, as viewers show it. White ink would vanish there, so it goes over black.

    With `alpha`, the result is instead RGB, black where nothing shows, followed by the opacity.
    """
    is_opaque = pixels.shape[2] in (1, 3)
    if is_opaque and not alpha:
        return pixels
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    colour, opacity = (
        (pixels, np.full_like(pixels[..., :1], white)) if is_opaque else np.split(pixels, [-1], 2)
    )
    if alpha:
        shown = np.broadcast_to(colour * (opacity > 0), (*colour.shape[:2], 3))
        return np.dstack([shown, opacity])
    if (opacity == white).all():
        return colour
    share = opacity / np.float32(white)
    backdrop = 0 if (colour[opacity[..., 0] > 0] > 240 / 255 * white).all() else white
    mixed: Array = colour * share + backdrop * (1 - share)
    return (mixed if white == 1 else mixed.round()).astype(pixels.dtype)


def channels_last(array: Array, own: tuple[int, int, int] | None = None) -> Array:
    """The channels are the end axis of at most 4, else the one unlike the others, else shorter.

    An array of the height, width and channels that are a model's `own` is as it should be.
    """
    if array.shape == own:
        return array
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(f"has shape {array.shape}, not [height, width] with or without channels")
    if array.ndim == 2:
        return array[..., None]
    first, middle, last = array.shape
    if min(first, last) > 4 and first != last and middle in (first, last):
        return array if first == middle else array.transpose(1, 2, 0)
    return array if last <= first else array.transpose(1, 2, 0)


def read_pixels(
    content: Path | Array,
    *,
    alpha: bool = False,
    own: tuple[int, int, int] | None = None,
    depth: int | None = None,
) -> Array:
    """Raises ValueError or OSError, with the reason, if it cannot.

    An array's fourth channel may be anything, unless the shape that is a model's `own` is that of
    a picture, and it is the opacity. A DICOM file without units is brought to `depth` bits.
    """
    if isinstance(content, Path):
        with content.open("rb") as file:
            pixels = _read_file(file, alpha, depth)
    else:
        pixels = channels_last(content, own)
        is_rgba = own and own[2] in (1, 3) and pixels.shape[2] == 4 and pixels.dtype == np.uint8
        if is_rgba or (alpha and pixels.shape[2] <= 4):
            pixels = flattened(pixels, alpha=alpha)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("holds NaN or infinity")
    return pixels


def _read_file(file: BinaryIO, alpha: bool, depth: int | None) -> Array:
    start = file.read(132)
    if (kind := _format_of(start)) is None:
        raise ValueError("is not an image of a known type" if start else "is empty")
    if kind == "DICOM":
        return flattened(dicom.read_dicom(file, require_size, depth), alpha=alpha)
    try:
        if kind == "TIFF":
            return _read_tiff(file, alpha)
        image = _opened(file, kind)
        if kind == "JPEG2000" and (deep := _read_deep_jpeg_2000(file)) is not None:
            return flattened(deep, alpha=alpha)
        if kind == "PNG" and (start[24] == 16 or "transparency" in image.info):
            return _upright(flattened(_read_exact_png(file), alpha=alpha), image)
        return pixels_of(image, alpha=alpha)
    except PILLOW_ERRORS as error:
        raise ValueError(f"is a {kind} file that cannot be read ({error})") from error


def _read_tiff(file: BinaryIO, alpha: bool) -> Array:
    page, pixels, has_alpha, orientation = tiff.read_tiff(file, require_size)
    if pixels is None:
        (image := _opened(file, "TIFF")).seek(page)
        if image.mode not in ("RGBA", "LA") or tiff.is_opacity(np.asarray(image)[..., -1]):
            return pixels_of(image, alpha=alpha)
        pixels = np.asarray(image)
    pixels = _turned(pixels, ORIENTATIONS.get(orientation, AS_STORED))
    return flattened(pixels, alpha=alpha) if has_alpha or pixels.shape[2] in (1, 3) else pixels


def _read_deep_jpeg_2000(file: BinaryIO) -> Array | None:
    """Pillow keeps 8 bits of deep colour, and stretches 12 bits of grey to 16."""
    import imagecodecs

    file.seek(0)
    pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(file.read()))
    return pixels if pixels.itemsize > 1 else None


def read_reduced_jpeg(
    path: Path, finest: float, *, is_grey: bool
) -> tuple[Array, int, int, int, tuple[int, int]] | None:
    """Pixels up to `finest` times as wide as the file's, or None if it is no sound JPEG.

    With them come the full height and width, their width, and the corner of the first, which is
    outside the picture where turning it upright has brought a partly filled pixel to the front.
    """
    with suppress(*PILLOW_ERRORS), path.open("rb") as file:
        if _format_of(file.read(132)) == "JPEG":
            image = _opened(file, "JPEG")
            size, step = image.size, max(n for n in (1, 2, 4, 8) if n <= max(finest, 1))
            step = step if min(size) >= 8 * step else 1
            image.draft("L" if is_grey else "RGB", (size[0] // step, size[1] // step))
            transposed, down, across = _orientation(image)
            width, height = size[::-1] if transposed else size
            corner = -(-width % step) * (across < 0), -(-height % step) * (down < 0)
            return pixels_of(image), height, width, step, corner
    return None


def _read_exact_png(file: BinaryIO) -> Array:
    """Pillow keeps 8 bits of 16-bit colour, and misses the transparent level of other depths."""
    import imagecodecs

    file.seek(0)
    try:
        return np.atleast_3d(imagecodecs.png_decode(file.read()))
    except RuntimeError as error:
        raise ValueError(f"is a damaged PNG file ({error})") from error


def has_pictures(files: Iterable[Path]) -> bool:
    return any(path.suffix.lower() in SUFFIXES for path in files)
