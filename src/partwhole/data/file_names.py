"""Telling a text from the name of a file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from partwhole.data.collection import Collection
from partwhole.data.split_names import split_in
from partwhole.errors import DataError, nearest
from partwhole.settings import DataSettings

DATA = "txt|text|md|csv|tsv|npz|json|jsonl|parquet|xls|xlsx"
OTHER = "doc|docx|rtf|odt|pdf|html|eml|zip|tar|gz|npy|png|jpe?g|bmp|gif|tiff?|webp|dcm|ply|obj|stl"
ANY_ENDING = re.compile(r"\w\.[a-z][a-z0-9]{1,6}$", re.IGNORECASE)
START = re.compile(r"(\.\.?|~|[A-Za-z]:)[/\\]|/\w+/")
MOST_WORDS = 10
TEXT_FILES = frozenset({".txt", ".text", ".md"})
TEXT_TABLES = ".csv", ".tsv", ".parquet", ".arrow", ".jsonl", ".xlsx"
ABOUT = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
AS_A_TEXT = "To classify these very words, end them with a space."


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


def _holds_texts(file: Path) -> bool:
    is_split = split_in(file.stem)[0] or split_in(file.parent.name)[0]
    return file.suffix.lower() in (*TEXT_FILES, *TEXT_TABLES * bool(is_split))


def is_a_text(words: str) -> bool:
    """A word that a folder happens to share is still a text, unless the folder holds texts."""
    if names_a_file(words):
        if not os.path.exists(os.path.expanduser(words)):  # noqa: PTH110, PTH111
            raise DataError(f"{words} does not exist.\n{AS_A_TEXT}")
        return False
    if re.search(r"\w|^\.$", words) and os.path.isdir(words):  # noqa: PTH112
        files = (file for file in Path(words).rglob("*") if not ABOUT.match(file.name))
        if any(map(_holds_texts, files)):
            raise DataError(
                f"{words!r} is a text, and a folder of texts too. For the folder, write {words}/\n"
                + AS_A_TEXT
            )
    return True


def refuse_file_names(collection: Collection, settings: DataSettings, *, is_training: bool) -> None:
    """Strings in a data set are texts, and never open a file. Names would be learned instead."""
    given = [
        str(c)
        for item in collection.items
        if not isinstance(c := item.content, Path) and c.dtype.kind == "U"
    ]
    if settings.text_column is None and are_file_names(given):
        raise DataError(
            f"{collection.name} has the names of files, such as {given[0]!r}, in place of texts.\n"
            "To read the files, name their column path, or in Python give pathlib.Path objects."
            + "\nTo classify the names themselves, name their column, or the array x, with "
            "--data.text-column." * is_training
        )
