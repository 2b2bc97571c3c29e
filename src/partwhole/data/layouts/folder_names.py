"""Telling a folder that only holds things from one that names a class."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from partwhole.data.split_names import SPLIT_WORDS, words_of

HOLDERS = {
    "image", "images", "img", "imgs", "jpg", "jpeg", "jpegimages", "png", "pics", "pictures",
    "photos", "data", "dataset", "files", "raw", "points", "texts", "dicom", "dcm", "scans",
    "meshes", "samples",
}  # fmt: skip
ABOUT = {
    "meta", "metadata", "annotation", "annotations", "label", "labels", "split", "splits", "list",
    "lists", "csv", "tables", "imagesets", "default",
}  # fmt: skip


def only_holds(name: str) -> bool:
    """As images, train_data and images_001 do."""
    words = [word for word in words_of(name) if not word.isdecimal()]
    return bool(words) and all(word in HOLDERS or word in SPLIT_WORDS for word in words)


def may_only_hold(name: str) -> bool:
    """As HAM10000_images_part_1 and seg_train may."""
    return any(word in HOLDERS or word in SPLIT_WORDS for word in words_of(name))


def beside_the_classes(files: Sequence[Path], root: Path) -> list[Path]:
    """Those in no class's folder: at the top, in a wrapping folder, or in one such as meta/."""
    start = len(root.parts)
    shared = (
        len(Path(os.path.commonpath([files[0], files[-1]]) or ".").parts) if files[1:] else start
    )
    tops = {path.parts[start] for path in files if len(path.parts) > start + 1}

    @cache
    def is_plain(folder: tuple[str, ...]) -> bool:
        names = folder[max(shared, start + (len(tops) == 1)) :]
        return all(only_holds(name) or ABOUT.intersection(words_of(name)) for name in names)

    return [path for path in files if is_plain(path.parts[:-1])]
