"""DICOM files, and the TIFF files that hold more than a picture. Each needs an extra."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from partwhole.data.collection import Array
from partwhole.extras import require_extra

SizeCheck = Callable[[int, int], None]


def read_dicom(file: BinaryIO, require_size: SizeCheck) -> Array:
    """In the modality's own units, such as Hounsfield's, and with high values bright."""
    pydicom = require_extra("pydicom", "dicom", "Reading DICOM")
    file.seek(0)
    try:
        dataset = pydicom.dcmread(file)
        if "PixelData" not in dataset:
            raise ValueError("it has no pixels")
        require_size(dataset.Rows, dataset.Columns)
        if int(dataset.get("NumberOfFrames") or 1) > 1:
            raise ValueError("it is a stack of frames, not one image")
        pixels, kind = dataset.pixel_array, dataset.PhotometricInterpretation
        if kind == "PALETTE COLOR":
            return np.asarray(pydicom.pixels.apply_color_lut(pixels, dataset))[..., :3]
        if kind == "MONOCHROME1":  # Within the range of the type, so that files stay comparable.
            pixels = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - pixels
        rescale = dataset.get("RescaleSlope", 1), dataset.get("RescaleIntercept", 0)
        if "ModalityLUTSequence" in dataset or rescale != (1, 0):
            pixels = pydicom.pixels.apply_modality_lut(pixels, dataset).astype(np.float32)
    except Exception as error:  # pydicom raises whatever a faulty file trips it into.
        raise ValueError(f"is a DICOM file that cannot be read: {error}") from error
    return np.atleast_3d(pixels)


def dicom_identity(path: Path) -> tuple[str, str] | None:
    """The patient and the study of a DICOM file, or None for any other file."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(132)[128:] == b"DICM":
            patient, study = _header(file, "PatientID", "StudyInstanceUID").values()
            return str(patient or "").strip(), str(study or "").strip()
    return None


def dicom_size(file: BinaryIO) -> tuple[int, int] | None:
    dataset = _header(file, "Rows", "Columns")
    return (dataset["Rows"], dataset["Columns"]) if all(dataset.values()) else None


def _header(file: BinaryIO, *tags: str) -> dict[str, Any]:
    """These tags, with None for any that cannot be read. Decoding names the file and the reason."""
    pydicom = require_extra("pydicom", "dicom", "Reading DICOM")
    file.seek(0)
    try:
        dataset = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=list(tags))
        return {tag: dataset.get(tag) for tag in tags}
    except Exception:
        return dict.fromkeys(tags)


def read_tiff(file: BinaryIO, require_size: SizeCheck) -> tuple[Array, bool]:
    """The pixels, and whether their last channel is opacity."""
    tifffile = require_extra(
        "tifffile", "tiff", "Reading a TIFF of several pages, or of deep colour,"
    )
    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            series, page = tiff.series[0], tiff.pages[0]
            axes, others = series.axes, series.axes.replace("Y", "").replace("X", "")
            if len(tiff.series) > 1 or others not in ("", "S", "C"):
                raise ValueError("it is a stack of pages, not one image")
            require_size(series.size // page.imagewidth, page.imagewidth)
            pixels = series.asarray().transpose([axes.index(axis) for axis in f"YX{others}"])
            has_alpha = any(int(kind) for kind in page.extrasamples) and pixels.shape[-1] in (2, 4)
    except Exception as error:  # As for DICOM.
        raise ValueError(f"is a TIFF file that cannot be read: {error}") from error
    return np.atleast_3d(pixels), has_alpha
