"""Meshes and point clouds from their files. A faulty file is refused, and never repaired."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.readers import ply
from partwhole.data.readers.arrays import read_npy
from partwhole.data.readers.points import read_points

SUFFIXES = frozenset({".off", ".ply", ".obj", ".stl", ".xyz", ".npy", ".txt", ".pts"})
LARGEST_FILE, MOST_COLUMNS, MOST_PARTS = 2**31, 11, 24
COLUMNS = ("x", "y", "z", "nx", "ny", "nz", "label")


class Shape(NamedTuple):
    vertices: Array
    """[vertices, 3] in float64, which keeps a scan's detail far from the origin."""
    triangles: Array | None = None
    """None for a cloud."""
    normals: Array | None = None
    labels: Array | None = None
    """For each vertex."""
    face_labels: Array | None = None


def are_normals(columns: Array) -> bool:
    """A cloud's columns 4 to 6 may be colours instead."""
    return bool((abs(np.linalg.norm(columns, axis=1) - 1) < 0.1).all())


def read_shape(content: Path | Array) -> Shape:
    """Raises ValueError with the reason if it cannot."""
    if not isinstance(content, Path):
        return _checked(_from_columns(content))
    if (size := content.stat().st_size) > LARGEST_FILE:
        raise ValueError(f"has {size / 2**30:.1f} GB, and the limit is 2 GB")
    data, kind = content.read_bytes(), content.suffix.lower()[1:]
    if not data.strip():
        raise ValueError("is empty")
    if kind == "npy":
        shape = _from_columns(read_npy(content))
    elif kind == "off":
        shape = _read_off(data)
    elif kind in ("ply", "obj", "stl"):
        shape = _read_mesh(data, kind)
    elif f".{kind}" in SUFFIXES:
        shape = _from_columns(rows := read_points(content, COLUMNS))
        if kind == "pts" and rows.shape[1] == 7 and not are_normals(rows[:, 3:6]):
            shape = shape._replace(labels=None)  # That format has intensity, red, green and blue.
    else:
        raise ValueError(f"is not of a type that holds shapes ({', '.join(sorted(SUFFIXES))})")
    return _checked(shape)


def _checked(shape: Shape) -> Shape:
    vertices, triangles = shape[:2]
    if len(vertices) == 0:
        raise ValueError("has no points")
    if not (finite := np.isfinite(vertices).all(1)).all():
        raise ValueError(f"has a coordinate that is NaN or infinite, at point {finite.argmin():,}")
    if triangles is not None and ((triangles < 0) | (triangles >= len(vertices))).any():
        raise ValueError(f"has a face that names a vertex beyond its {len(vertices):,}")
    if not np.ptp(vertices, axis=0).any():
        raise ValueError("has no two different points")
    return shape


def _from_columns(rows: Array) -> Shape:
    """x, y, z, then perhaps a normal, then perhaps a label."""
    if rows.ndim != 2 or rows.shape[1] < 3 or rows.dtype.kind not in "iuf":
        raise ValueError(f"has {rows.dtype} of shape {rows.shape}, not rows of x, y, z")
    if len(rows) in (3, 6) and rows.shape[1] > MOST_COLUMNS:
        rows = rows.T
    if rows.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"has {rows.shape[1]} columns, which is no cloud. The limit is {MOST_COLUMNS}"
        )
    normals = rows[:, 3:6] if rows.shape[1] >= 6 else None
    has_labels = rows.shape[1] == 4 or (rows.shape[1] == 7 and not _ends_in_colour(rows))
    return Shape(rows[:, :3].astype(float), None, normals, rows[:, -1] if has_labels else None)


def _ends_in_colour(rows: Array) -> bool:
    """Whether the last column takes about as many levels as the two before, and those are many."""
    red, green, blue = (len(np.unique(column)) for column in rows[:, 4:].T)
    return blue > MOST_PARTS and 2 * blue > min(red, green) and not are_normals(rows[:, 3:6])


def _read_off(data: bytes) -> Shape:
    """ModelNet has files whose counts are glued to the word OFF. Polygons become fans."""
    text = re.sub(rb"#.*", b"", data)
    if not (head := re.match(rb"\W*(?:ST)?C?N?OFF\s*(\d+)\s+(\d+).*", text, re.IGNORECASE)):
        raise ValueError("does not start with OFF and the numbers of vertices and faces")
    points, faces = int(head[1]), int(head[2])
    lines = [line for line in text[head.end() :].splitlines() if line.strip()]
    if len(lines) != points + faces:
        fault = "is cut off" if len(lines) < points + faces else "is longer than its header says"
        raise ValueError(
            f"{fault}: {points:,} vertices and {faces:,} faces, in {len(lines):,} rows"
        )
    if points == 0:
        raise ValueError("has no points")
    try:
        vertices = np.loadtxt(lines[:points], usecols=(0, 1, 2), ndmin=2)
        if faces == 0:
            return Shape(vertices)
        sides = np.loadtxt(lines[points:], int, usecols=0, ndmin=1)
        if sides.max() > len(text):
            raise ValueError("a face has more corners than the file could hold")
        fans = []
        for count in np.unique(sides[sides > 2]):
            rows = [lines[points + at] for at in np.flatnonzero(sides == count)]
            corners = np.loadtxt(rows, int, usecols=range(1, count + 1), ndmin=2)
            fans += [corners[:, [0, at, at + 1]] for at in range(1, count - 1)]
    except ValueError as error:
        raise ValueError(f"has a row that is cut off or not numbers ({error})") from error
    return Shape(vertices, np.concatenate(fans or [np.empty((0, 3), int)]))


def _scene(data: bytes, kind: str) -> Any:
    """With no path, it opens none of the other files that this one may name."""
    import trimesh

    return trimesh.load_scene(
        io.BytesIO(data), kind, process=False, skip_materials=True, fix_texture=False
    )


def _read_mesh(data: bytes, kind: str) -> Shape:
    {"ply": ply.check_ply, "obj": _check_obj, "stl": _check_stl}[kind](data)
    try:
        try:
            scene = _scene(data, kind)
        except ValueError:
            if kind != "ply" or b"_endian" not in data[:200]:
                raise
            scene = _scene(ply.as_text(data), kind)
    except Exception as error:  # Its parsers raise whatever a faulty file trips them into.
        raise ValueError(f"is cut off, or not a valid {kind.upper()} file ({error})") from error
    found = list(scene.geometry.values())
    if not found:
        raise ValueError("has no points")
    columns = ply.properties(found[0], "vertex")
    labels = ply.labels_of(columns)
    if meshes := [part for part in found if len(getattr(part, "faces", ()))]:
        if labels is None and (labelled := ply.labelled_faces(meshes[0])):
            return Shape(meshes[0].vertices, labelled[0], face_labels=labelled[1])
        starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
        triangles = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]
        vertices = np.concatenate([mesh.vertices for mesh in meshes])
        return Shape(vertices, np.concatenate(triangles), labels=labels)
    normals = [np.ravel(columns[name]) for name in COLUMNS[3:6] if name in columns]
    return Shape(
        np.concatenate([part.vertices for part in found]),
        normals=np.stack(normals, 1) if len(normals) == 3 else None,
        labels=labels,
    )


# trimesh reads as much of a cut-off text file as there is, so these look first.


def _check_obj(data: bytes) -> None:
    joined = re.sub(rb"\\\r?\n", b" ", data)
    if short := re.search(rb"^[ \t]*[vf](?:[ \t]+\S+){0,2}[ \t\r]*$", joined, re.MULTILINE):
        line = joined.count(b"\n", 0, short.start()) + 1
        raise ValueError(f"is cut off: line {line:,} has fewer than three numbers")


def _check_stl(data: bytes) -> None:
    is_whole_binary = len(data) == 84 + 50 * int.from_bytes(data[80:84], "little")
    if not is_whole_binary and b"endsolid" not in data.rstrip().rpartition(b"\n")[2].lower():
        raise ValueError("is cut off: it has neither the length in its header nor an endsolid")
