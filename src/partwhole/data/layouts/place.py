"""A path that the user gave. It is walked, or read as a table, once."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from partwhole.data.collection import natural_order
from partwhole.data.readers.tables import TABLES, TextTable
from partwhole.errors import DataError, log
from partwhole.settings import DataSettings

CLUTTER = re.compile(
    r"\..*|icon\r|dicomdir|(eh)?thumbs\.db|desktop\.ini|__macosx|__pycache__|@eadir"
    r"|\$recycle\.bin|#recycle|system volume information|lost\+found",
    re.IGNORECASE | re.DOTALL,
)
LEFTOVER_FILE = re.compile(
    r"~\$.*|.*(~|\.(bak|tmp|swp|crdownload|part)|[:\uf03a]zone\.identifier)", re.IGNORECASE
)


@dataclass(frozen=True)
class Place:
    given: str
    settings: DataSettings
    settled: dict[str, Any] = field(default_factory=dict)
    """The data settings that its layout chose, for a run to store."""

    @property
    def path(self) -> Path:
        return Path(self.given).expanduser()

    @property
    def is_table(self) -> bool:
        return self.path.suffix.lower() in TABLES and self.path.is_file()

    @cached_property
    def files(self) -> list[Path]:
        """All below a folder, in a stable order."""
        return list(_walk(self.path))

    @cached_property
    def table(self) -> TextTable:
        return TextTable.read(self.path, self.settings.encoding)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise DataError(f"{folder} links to a folder that contains it. Remove the link.")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: natural_order(entry.name))
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}.") from error
    if above and _holds_results(entries):
        return
    entries = [entry for entry in entries if not CLUTTER.fullmatch(entry.name)]
    if above and not entries:
        log.warning("%s is empty.", folder)
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry.path), (*above, real))
        elif not LEFTOVER_FILE.fullmatch(entry.name):
            yield Path(entry.path)


def _holds_results(entries: list[os.DirEntry[str]]) -> bool:
    """A run or a comparison may be written inside its own data."""
    names = {entry.name for entry in entries}
    return "terms.json" in names or (
        "run.json" in names and not names.isdisjoint(("checkpoint", "model.safetensors"))
    )
