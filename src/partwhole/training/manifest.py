"""A list of a run's items, to tell what has changed when the data no longer matches."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from partwhole.data import Collection
from partwhole.errors import listed
from partwhole.files import write_file
from partwhole.machine import without_collecting


def _entries(collection: Collection) -> dict[str, list[str | None]]:
    """By a name that does not change when the data moves."""
    root = Path(collection.name).expanduser()
    root = root if root.is_dir() else root.parent
    prefix, entries = len(root.parts), {}
    for item, digest in zip(collection.items, collection.digests, strict=True):
        name, path = item.name, item.content
        if isinstance(path, Path):
            name = "/".join(path.parts[prefix:]) if path.parts[:prefix] == root.parts else path.name
        if item.point_labels is not None:
            digest = hashlib.sha256(digest + ascii(item.point_labels.tolist()).encode()).digest()
        while name in entries:
            name += " (again)"
        entries[name] = [digest[:6].hex(), item.label, item.split]
    return entries


@without_collecting()
def write_manifest(path: Path, collection: Collection) -> None:
    write_file(path, json.dumps(_entries(collection), separators=(",", ":")))


def changes(path: Path, collection: Collection, *, is_same: bool) -> str:
    """Lines that name each difference. Where `is_same` by the fingerprint, files may be renamed,
    and only the labels of points, which that leaves out, can differ."""
    with suppress(OSError, ValueError):
        before, now = json.loads(path.read_bytes()), _entries(collection)
        if is_same and list(before.values()) == list(now.values()):
            return ""
        lines = [f"removed: {name}" for name in before if name not in now]
        for name, entry in now.items():
            if (earlier := before.get(name)) is None:
                lines.append(f"added: {name}")
            elif earlier[0] != entry[0]:
                lines.append(f"changed: {name}")
            elif earlier != entry:
                was, it_is = (f"{label!r} in {split}" for _, label, split in (earlier, entry))
                lines.append(f"was {was}, and is {it_is}: {name}")
        return listed(lines or ["the order of the items"])
    return "" if is_same else listed(["files or labels differ"])
