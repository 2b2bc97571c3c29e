"""What trimesh leaves to its caller in a PLY file: its checks, mixed polygons, and labels."""

import re
import struct
from typing import Any

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.readers.points import label_name

TYPES = {
    b"char": "b", b"int8": "b", b"uchar": "B", b"uint8": "B", b"short": "h", b"int16": "h",
    b"ushort": "H", b"uint16": "H", b"int": "i", b"int32": "i", b"uint": "I", b"uint32": "I",
    b"float": "f", b"float32": "f", b"double": "d", b"float64": "d",
}  # fmt: skip
ELEMENT = re.compile(rb"^element\s+\S+\s+(\d+)((?:(?!\nelement).)*)", re.DOTALL | re.MULTILINE)


def check_ply(data: bytes) -> None:
    """trimesh reads as much of a cut-off text file as there is."""
    header, found, body = data.partition(b"end_header")
    if not found:
        raise ValueError("is cut off within its header, or not a PLY file")
    if not re.search(rb"format\s+ascii", header):
        return
    elements = ELEMENT.findall(header)
    due, rows = sum(int(count) for count, _ in elements), body.strip().splitlines()
    if (count := sum(1 for row in rows if row.strip())) < due:
        raise ValueError(f"is cut off: its header names {due:,} rows, and it has {count:,}")
    if due:
        values, used = rows[-1].split(), 0
        last = [properties for count, properties in elements if int(count)][-1]
        for kind in re.findall(rb"^property\s+(\w+)", last, re.MULTILINE):
            used += 1 + (int(values[used]) if kind == b"list" and used < len(values) else 0)
        if used > len(values):
            raise ValueError("is cut off within its last row")


def as_text(data: bytes) -> bytes:
    """A binary file as text, in which trimesh takes faces with different numbers of corners."""
    header, _, body = data.partition(b"end_header")
    order, at, rows = ">" if b"big_endian" in header else "<", body.index(b"\n") + 1, []

    def take(kind: bytes, count: int = 1) -> tuple[Any, ...]:
        nonlocal at
        start, form = at, f"{order}{count}{TYPES[kind]}"
        at += struct.calcsize(form)
        return struct.unpack_from(form, body, start)

    for count, told in ELEMENT.findall(header):
        kinds = re.findall(rb"^property\s+(?:list\s+(\w+)\s+)?(\w+)", told, re.MULTILINE)
        for _ in range(int(count) if kinds else 0):
            row = list[Any]()
            for counter, kind in kinds:
                row += take(counter) if counter else ()
                row += take(kind, row[-1] if counter else 1)
            rows.append(" ".join(map(repr, row)))
    if body[at:].strip():
        raise ValueError("it is longer than its header says")
    header = re.sub(rb"binary_\w+_endian", b"ascii", header)
    return header + "\n".join(["end_header", *rows, ""]).encode()


def properties(part: Any, element: str) -> dict[str, Any]:
    """Of the vertices or the faces, by their names in lower case."""
    found = part.metadata.get("_ply_raw", {}).get(element, {})
    names = found.get("properties", ()) if found.get("length") else ()
    return {name.lower(): found["data"][name] for name in names}


def labels_of(columns: dict[str, Any]) -> Array | None:
    return np.ravel(columns[name]) if (name := label_name(columns)) else None


def labelled_faces(part: Any) -> tuple[Array, Array] | None:
    """Triangles and the label of each, if the faces have labels. Polygons become fans."""
    columns = properties(part, "face")
    if (labels := labels_of(columns)) is None:
        return None
    faces = next(own for name, own in columns.items() if name.startswith("vertex_ind"))
    faces = faces["f1"] if getattr(faces.dtype, "names", None) else faces
    fans = [
        (face[0], face[at], face[at + 1], row)
        for row, face in enumerate(faces.tolist())
        for at in range(1, len(face) - 1)
    ]
    corners = np.array(fans, int).reshape(-1, 4)
    return corners[:, :3], labels[corners[:, 3]]
