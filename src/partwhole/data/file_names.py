"""Telling a text from the name of a file."""

import os
import re
from collections.abc import Sequence

from partwhole.errors import nearest

SUFFIXES = (
    "txt text md csv tsv npz npy json jsonl parquet xls xlsx doc docx pdf html eml zip gz "
    "png jpg jpeg bmp gif tif tiff webp dcm off ply obj stl xyz pts"
)
KNOWN_ENDING = re.compile(rf"\S\.({SUFFIXES.replace(' ', '|')})$", re.IGNORECASE)
ANY_ENDING = re.compile(r"\w\.[a-z][a-z0-9]{1,6}$", re.IGNORECASE)
START = re.compile(r"(\.\.?|~|[A-Za-z]:)[/\\]|/\w+/")
MOST_WORDS = 6


def names_a_file(text: str) -> bool:
    """Whether a string is a path, be it there or mistyped. `good and/or great` is not."""
    if len(text) > 4096 or "\n" in text or "://" in text or not re.search(r"\w|^\.+/$", text):
        return False
    has_slash, has_ending = bool(re.search(r"[/\\]", text)), bool(ANY_ENDING.search(text))
    if (has_slash or has_ending) and os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111
        return True
    words = len(text.split())
    if KNOWN_ENDING.search(text) or re.search(r"\w[/\\]$", text):
        return words <= MOST_WORDS
    if START.match(text):
        return words == 1 or (has_ending and words <= MOST_WORDS)
    if not has_ending or words > MOST_WORDS:
        return False
    return (has_slash and words == 1) or nearest(text, os.listdir(), 0.85) is not None  # noqa: PTH208


def are_file_names(texts: Sequence[str]) -> bool:
    """Whether most are. Among many texts, one may well end like a file's name."""
    some = texts[:: max(len(texts) // 100, 1)]
    return 2 * sum(map(names_a_file, some)) > len(some)
