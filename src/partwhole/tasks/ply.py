"""Writing 3-D shapes as PLY files."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import torch

from partwhole.data import Array
from partwhole.data.drawing import palette
from partwhole.data.readers.shapes import Shape, are_normals

PLY_TYPES = {"float64": "double", "float32": "float", "uint8": "uchar", "int32": "int"}


class Segmentation(NamedTuple):
    id: str | int
    points: Array
    labels: Array


def labelled_ply(shape: Segmentation, parts: Sequence[str], rotation: Array | None = None) -> bytes:
    """Each point has a colour and a label. Parts that are named by numbers keep those numbers."""
    is_numbered = all(part.removeprefix("-").isdecimal() and len(part) < 10 for part in parts)
    numbers = np.array([int(part) for part in parts] if is_numbered else range(len(parts)), "i4")
    colours = (255 * palette(torch.from_numpy(shape.labels))).round().byte().numpy()
    points = shape.points if rotation is None else shape.points @ rotation.T
    columns = _named("x y z", points) | _named("red green blue", colours)
    # Readers take any line with "end_header" in it for the end.
    names = (json.dumps(part).replace("_header", r"\u005fheader") for part in parts)
    comments = [f"label {number} {name}" for number, name in zip(numbers, names, strict=True)]
    return _ply(columns | {"label": numbers[shape.labels]}, comments)


def turned_ply(shape: Shape, rotation: Array) -> bytes:
    """A mesh keeps its faces, and a cloud its normals and labels."""
    columns = _named("x y z", shape.vertices @ rotation.T)
    if shape.normals is not None and are_normals(shape.normals):
        columns |= _named("nx ny nz", (shape.normals @ rotation.T).astype("f4"))
    if shape.labels is not None:
        is_whole = np.array_equal(shape.labels, shape.labels.clip(-(2**30), 2**30).round())
        columns["label"] = shape.labels.astype("i4" if is_whole else "f8")
    return _ply(columns, triangles=shape.triangles)


def _named(names: str, rows: Array) -> dict[str, Array]:
    return dict(zip(names.split(), rows.T, strict=True))


def _ply(
    columns: dict[str, Array], comments: Sequence[str] = (), triangles: Array | None = None
) -> bytes:
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {comment}" for comment in comments),
        f"element vertex {len(columns['x'])}",
        *(f"property {PLY_TYPES[column.dtype.name]} {name}" for name, column in columns.items()),
    ]
    layout = [(name, column.dtype.newbyteorder("<")) for name, column in columns.items()]
    body = np.rec.fromarrays([*columns.values()], layout).tobytes()
    if triangles is not None:
        header += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
        faces = [np.full(len(triangles), 3), *triangles.T]
        body += np.rec.fromarrays(faces, "u1,<i4,<i4,<i4").tobytes()
    return "\n".join([*header, "end_header\n"]).encode() + body


def file_names(ids: Sequence[str | int]) -> list[str]:
    """Each input's own name, with its place in the list where several share one."""
    stems = [f"row-{given}" if isinstance(given, int) else PurePath(given).stem for given in ids]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        f"{s}.ply" if counts[s.casefold()] == 1 else f"{s}.{at}.ply" for at, s in enumerate(stems)
    ]
