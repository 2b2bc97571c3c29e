"""Telling a text from the name of a file."""

import os
import re
from collections.abc import Sequence

from partwhole.errors import nearest

DATA = "txt|text|md|csv|tsv|npz|json|jsonl|parquet|xls|xlsx"
OTHER = "doc|docx|rtf|odt|pdf|html|eml|zip|gz|npy|png|jpe?g|bmp|gif|tiff?|webp|dcm|ply|obj|stl"
ANY_ENDING = re.compile(r"\w\.[a-z][a-z0-9]{1,6}$", re.IGNORECASE)
START = re.compile(r"(\.\.?|~|[A-Za-z]:)[/\\]|/\w+/")
MOST_WORDS = 10


def names_a_file(text: str) -> bool:
    """Whether a string is a path, be it there or mistyped. `good and/or great` is not."""
    text = text.removesuffix("\n")
    if len(text) > 4096 or re.search(r"\n|://| $", text) or not re.search(r"\w|^\.+/$", text):
        return False
    folder, has_ending = re.match(r"([^/\\]*)[/\\]", text), bool(ANY_ENDING.search(text))
    if (folder or has_ending) and os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111
        return True
    if (words := len(text.split())) > MOST_WORDS:
        return False
    if re.search(rf"\S\.({DATA})$|^\S+\.({OTHER})$|\w\w[/\\]$", text, re.IGNORECASE):
        return True
    if folder and (START.match(text) or os.path.isdir(folder[1])):  # noqa: PTH112
        return words == 1 or has_ending
    if folder:
        return has_ending and " " not in folder[1]
    return has_ending and nearest(text, os.listdir(), 0.85) is not None  # noqa: PTH208


def are_file_names(texts: Sequence[str]) -> bool:
    """Whether most are. A sentence may well end like a file's name."""
    some = texts[:: max(len(texts) // 100, 1)]
    names = [text for text in some if names_a_file(text) and (" " not in text or len(some) > 4)]
    return 2 * len(names) > len(some)
