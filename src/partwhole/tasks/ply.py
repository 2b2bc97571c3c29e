"""Writing labelled point clouds."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import torch

from partwhole.data import Array
from partwhole.data.drawing import palette

PROPERTIES = {
    "x": "<f8",
    "y": "<f8",
    "z": "<f8",
    "red": "u1",
    "green": "u1",
    "blue": "u1",
    "label": "<i4",
}
PLY_TYPES = {"<f8": "double", "u1": "uchar", "<i4": "int"}


class Segmentation(NamedTuple):
    id: str | int
    points: Array
    labels: Array


def labelled_ply(shape: Segmentation, parts: Sequence[str]) -> bytes:
    """Each point has a colour and a label. Parts that are named by numbers keep those numbers."""
    is_numbered = all(part.removeprefix("-").isdecimal() and len(part) < 10 for part in parts)
    numbers = np.array([int(part) for part in parts] if is_numbered else range(len(parts)))
    colours = (255 * palette(torch.from_numpy(shape.labels))).round().numpy()
    columns = [*shape.points.T, *colours.T, numbers[shape.labels]]
    # Readers take any line with "end_header" in it for the end.
    names = (json.dumps(part).replace("_header", r"\u005fheader") for part in parts)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment label {number} {name}" for number, name in zip(numbers, names, strict=True)),
        f"element vertex {len(shape.points)}",
        *(f"property {PLY_TYPES[kind]} {name}" for name, kind in PROPERTIES.items()),
        "end_header\n",
    ]
    return (
        "\n".join(header).encode() + np.rec.fromarrays(columns, list(PROPERTIES.items())).tobytes()
    )


def file_names(ids: Sequence[str | int]) -> list[str]:
    """Each input's own name, with its place in the list where several share one."""
    stems = [f"row-{given}" if isinstance(given, int) else PurePath(given).stem for given in ids]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        f"{s}.ply" if counts[s.casefold()] == 1 else f"{s}.{at}.ply" for at, s in enumerate(stems)
    ]
