"""DICOM files, as scanners and archives write them. They need an extra."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.readers import dicom_codecs
from partwhole.extras import require_extra

SizeCheck = Callable[[int, int], None]
CALIBRATED = {"CT", "PT", "RTDOSE"}
UNCALIBRATED = {"MR", "CR", "DX", "MG", "XA", "RF", "US", "IO", "PX"}
FIRST_TAGS = {b"\2\0\0\0", b"\2\0\1\0", *(b"\x08\0" + bytes([n, 0]) for n in (0, 1, 5, 8, 18, 22))}
"""Those that a file without a preamble starts with."""
_REGISTERING = threading.Lock()


def is_dicom(start: bytes) -> bool:
    return start[128:132] == b"DICM" or start[:4] in FIRST_TAGS


def _pydicom() -> Any:
    pydicom = require_extra("pydicom", "dicom", "Reading DICOM")
    with _REGISTERING:
        _add_codecs(pydicom)
    return pydicom


@cache
def _add_codecs(pydicom: Any) -> None:
    for syntax in dicom_codecs.DECODERS:
        with suppress(ValueError):  # It has this one already.
            pydicom.pixels.get_decoder(syntax).add_plugin(
                "partwhole", (dicom_codecs.__name__, "decode_frame")
            )


def read_dicom(file: BinaryIO, require_size: SizeCheck, depth: int | None) -> Array:
    """In the modality's own units, such as Hounsfield's, and with high values bright.

    Values that have no such units are brought from the file's own number of bits to `depth`.
    """
    pydicom = _pydicom()
    file.seek(0)
    try:
        dataset = pydicom.dcmread(file, force=True)
        if not any(name.endswith("PixelData") for name in dataset.dir("PixelData")):
            raise ValueError("it has no pixels")
        require_size(dataset.Rows, dataset.Columns)
        if int(dataset.get("NumberOfFrames") or 1) > 1:
            raise ValueError("it is a stack of frames, not one image")
        if not dataset.file_meta.get("TransferSyntaxUID"):
            is_implicit, is_little = dataset.original_encoding
            dataset.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2" + (
                "" if is_implicit else ".1" if is_little else ".2"
            )
        pixels = _in_units(dataset.pixel_array, dataset, pydicom)
        own = _depth(dataset)
    except Exception as error:  # pydicom raises whatever a faulty file trips it into.
        raise ValueError(f"is a DICOM file that cannot be read: {error}") from error
    pixels = np.atleast_3d(pixels)
    if not (depth and own) or (own == depth and (depth > 8 or pixels.itemsize != 2)):
        return pixels
    scaled = pixels * np.float32((2**depth - 1) / (2**own - 1))
    if pixels.dtype.kind != "u" or depth > 16:
        return scaled.astype(np.float32)
    return np.asarray(scaled.round(), np.uint8 if depth <= 8 else np.uint16)


def _in_units(pixels: Array, dataset: Any, pydicom: Any) -> Array:
    if (kind := dataset.PhotometricInterpretation) == "PALETTE COLOR":
        return np.asarray(pydicom.pixels.apply_color_lut(pixels, dataset))[..., :3]
    if kind == "MONOCHROME1":  # Within the range of the type, so that files stay comparable.
        pixels = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - pixels
    if dataset.get("ModalityLUTSequence"):
        return np.asarray(pydicom.pixels.apply_modality_lut(pixels, dataset), np.float32)
    slope, intercept = _rescale(dataset)
    return pixels if (slope, intercept) == (1, 0) else (pixels * slope + intercept).astype("f4")


def _rescale(dataset: Any) -> tuple[float, float]:
    """An enhanced file has it in its functional groups. An empty value changes nothing."""
    groups = (
        group
        for name in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence")
        for group in (dataset.get(name) or ())[:1]
    )
    owners = (
        own for group in groups for own in group.get("PixelValueTransformationSequence") or ()
    )
    owner = next(owners, dataset)
    return float(owner.get("RescaleSlope") or 1), float(owner.get("RescaleIntercept") or 0)


def _depth(dataset: Any) -> int | None:
    """How many bits span its range, or None if its values have units that all files share."""
    modality = dataset.get("Modality")
    has_units = dataset.get("ModalityLUTSequence") or _rescale(dataset) != (1, 0)
    if modality in CALIBRATED or (has_units and modality not in UNCALIBRATED):
        return None
    if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        return int(dataset.RedPaletteColorLookupTableDescriptor[2])
    return int(dataset.get("BitsStored") or 0) or None


def dicom_identity(path: Path) -> tuple[str, str] | None:
    """The patient and the study of a DICOM file, or None for any other file."""
    with suppress(OSError), path.open("rb") as file:
        if is_dicom(file.read(132)):
            names = "PatientID", "StudyInstanceUID"
            found = _of_header(
                file, lambda own: [str(own.get(n) or "").strip() for n in names], names
            )
            return (found[0], found[1]) if found else ("", "")
    return None


def dicom_size(file: BinaryIO) -> tuple[int, int] | None:
    found = _of_header(file, lambda own: (own.Rows, own.Columns), ("Rows", "Columns"))
    return found if found and all(found) else None


def dicom_depth(file: BinaryIO) -> int | None:
    depth: int | None = _of_header(file, _depth, ())
    return depth


def _of_header(file: BinaryIO, read: Callable[[Any], Any], tags: tuple[str, ...]) -> Any:
    """None if it cannot be read. Decoding then names the file and the reason."""
    pydicom = _pydicom()
    file.seek(0)
    with suppress(Exception):
        return read(
            pydicom.dcmread(file, stop_before_pixels=True, force=True, specific_tags=[*tags])
        )
    return None
