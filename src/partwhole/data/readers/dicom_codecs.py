"""imagecodecs as a plugin of pydicom, for the compressions that Pillow cannot undo."""

from typing import Any

import numpy as np

JPEG = "1.2.840.10008.1.2.4"
DECODERS = {
    **dict.fromkeys([f"{JPEG}.51", f"{JPEG}.57", f"{JPEG}.70"], "jpeg_decode"),
    **dict.fromkeys([f"{JPEG}.80", f"{JPEG}.81"], "jpegls_decode"),
    **dict.fromkeys([f"{JPEG}.{n}" for n in (90, 91, 201, 202, 203)], "jpeg2k_decode"),
}


def is_available(syntax: str) -> bool:
    return syntax in DECODERS


def decode_frame(source: bytes, runner: Any) -> bytes:
    """The samples as they were stored. pydicom converts their colours and mends their signs."""
    import imagecodecs

    name = DECODERS[runner.transfer_syntax]
    is_raw = name == "jpeg_decode" and runner.samples_per_pixel == 3
    options = {"colorspace": "RGB", "outcolorspace": "RGB"} if is_raw else {}
    pixels = getattr(imagecodecs, name)(source, **options)
    if pixels.shape[:2] != (runner.rows, runner.columns):
        pixels = np.moveaxis(pixels, 0, -1)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    runner.set_option("planar_configuration", 0)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    return bytes(np.ascontiguousarray(pixels).tobytes())
