"""Writing a picture for each input, into a new folder."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from partwhole.data import Item
from partwhole.errors import RunError
from partwhole.files import require_new, write_file


def require_place(out: Path, suffix: str | None, purpose: str = "") -> None:
    """A folder, or a file with this suffix. Refuse what could not be written or would overwrite."""
    if suffix and out.suffix.lower() == suffix:
        return require_new(out, suffix)
    if out.suffix.lower() in (".csv", ".json", ".txt", ".png", ".jpg", ".jpeg"):
        wanted = f"a {suffix} file or a folder" if suffix else "a folder"
        raise RunError(f"--out must be {wanted}{purpose}, but is {out}.")
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise RunError(f"{out} already exists. Give --out a new or empty folder.")


def file_names(items: Sequence[Item]) -> list[str]:
    """A file name for each item. No two have one stem, in any letter case."""
    names, taken = [], dict[str, int]()
    for item in items:
        path = item.content if isinstance(item.content, Path) else Path(f"{item.id}.png")
        stem = path.stem
        while stem.casefold() in taken:
            taken[path.stem.casefold()] += 1
            stem = f"{path.stem}-{taken[path.stem.casefold()]}"
        taken[stem.casefold()] = 1
        names.append(stem + path.suffix)
    return names


def write_picture(path: Path, image: Image.Image) -> None:
    """As a JPEG if the path is one's, and else as a PNG."""
    is_photo = path.suffix.lower() in (".jpg", ".jpeg")
    image.save(content := io.BytesIO(), "JPEG" if is_photo else "PNG", quality=90, compress_level=1)
    write_file(path if is_photo else path.with_suffix(".png"), content.getvalue())
