"""A path that the user gave, or a table in memory. It is walked, or read as a table, once."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from partwhole.data.collection import natural_order
from partwhole.data.layouts.folder_names import beside_the_classes
from partwhole.data.layouts.headers import holds_numbers, listed_table, number_table
from partwhole.data.readers.compression import OPENERS, plain_name
from partwhole.data.readers.delimited import LINES_SNIFFED, Delimited, read_text
from partwhole.data.readers.tables import Table
from partwhole.data.readers.typed_files import read_arff, read_json, read_labelled_lines, read_typed
from partwhole.data.readers.workbooks import WORKBOOKS, read_workbook
from partwhole.data.split_names import splits_of
from partwhole.errors import DataError, log, offered
from partwhole.settings import DataSettings

TYPED, JSON = (".parquet", ".pq", ".arrow", ".feather"), (".jsonl", ".ndjson", ".json")
SEPARATED = (".csv", ".tsv", ".txt")
AS_SPLITS = (".train", ".dev", ".valid", ".test")
TABLES = (*TYPED, *SEPARATED, *JSON, *WORKBOOKS, ".ts", ".arff", ".label", *AS_SPLITS)
"""Of one table in several formats, the earliest here is read."""
PERHAPS_TABLES = ("", ".data", ".dat", ".tab", ".list", ".lst")
CLUTTER = re.compile(
    r"\..*|icon\r|dicomdir|(eh)?thumbs\.db|desktop\.ini|__macosx|__pycache__|@eadir"
    r"|\$recycle\.bin|#recycle|system volume information|lost\+found",
    re.IGNORECASE | re.DOTALL,
)
LEFTOVER_FILE = re.compile(
    r"~\$.*|.*(~|\.(bak|tmp|swp|crdownload|part)|[:\uf03a]zone\.identifier)", re.IGNORECASE
)


def suffix_of(path: Path) -> str:
    """.csv for reviews.CSV.gz."""
    suffix = path.suffix.lower()
    return plain_name(path).suffix.lower() if suffix in OPENERS else suffix


@dataclass(frozen=True)
class Place:
    given: str
    settings: DataSettings
    unpacked: Path | None = None
    """For an archive, where its files are."""
    held: Delimited | Table | None = None
    """A table in memory, or one sheet of a workbook."""
    is_one_of_many: bool = False
    """Whether it is one of several tables of a split, as a log for each subject is."""

    @property
    def path(self) -> Path:
        return self.unpacked or Path(self.given).expanduser()

    @property
    def is_folder(self) -> bool:
        return self.held is None and self.path.is_dir()

    @property
    def is_table(self) -> bool:
        is_named = suffix_of(self.path) in (*TABLES, *PERHAPS_TABLES)
        return self.held is not None or (is_named and self.path.is_file())

    def within(self, file: Path) -> "Place":
        """One of a folder's files. Each is read once."""
        return self._opened.setdefault(file, Place(str(file), self.settings))

    @cached_property
    def _opened(self) -> "dict[Path, Place]":
        return {}

    @cached_property
    def files(self) -> list[Path]:
        """All below a folder, in a stable order."""
        return list(_walk(self.path))

    @cached_property
    def nearby(self) -> dict[str, list[Path]]:
        """The files around a table, by their names. It is filled when they are first sought."""
        return {}

    @cached_property
    def beside(self) -> list[Path]:
        """Those of the files that are in no class's folder."""
        return beside_the_classes(self.files, self.path)

    @cached_property
    def inner(self) -> Path:
        """The folder, or the one within it that holds everything."""
        folder = self.path
        while len(own := [p for p in folder.iterdir() if not CLUTTER.fullmatch(p.name)]) == 1:
            if not own[0].is_dir() or own[0].is_symlink() or splits_of([own[0].name]):
                break
            folder = own[0]
        return folder

    @cached_property
    def sheets(self) -> dict[str, Delimited]:
        """Empty for any file but a workbook."""
        is_book = self.held is None and self.path.suffix.lower() in WORKBOOKS
        return read_workbook(self.path) if is_book else {}

    @cached_property
    def sheet(self) -> str:
        """The one that is named, or else that of the training split, or else the longest."""
        names = sorted(self.sheets, key=lambda name: -len(self.sheets[name].data))
        if (wanted := self.settings.table) and len(names) > 1:
            if found := [name for name in names if name.casefold() == wanted.casefold()]:
                return found[0]
            raise DataError(f"{self.path} has no sheet {wanted!r}. Try:\n{offered('table', names)}")
        return next((n for n, split in splits_of(names).items() if split == "train"), names[0])

    @cached_property
    def raw(self) -> Delimited | Table:
        if self.held is not None:
            return self.held
        if self.sheets:
            return self.sheets[self.sheet]
        if self.path.suffix.lower() in TYPED:
            return read_typed(self.path)
        if (suffix := suffix_of(self.path)) in (*JSON, ".arff"):
            read = read_json if suffix in JSON else read_arff
            return read(read_text(self.path, self.settings.encoding), self.path)
        text = Delimited.read(self.path, self.settings.encoding)
        return read_labelled_lines(text.data, self.path) or text

    def first_rows(self, count: int) -> Table:
        if count not in self._heads:
            self._heads[count] = listed_table(self.raw.head(count), self.settings)
        return self._heads[count]

    @cached_property
    def _heads(self) -> dict[int, Table]:
        return {}

    @cached_property
    def first_numbers(self) -> Table | None:
        """The first rows as a table of numbers, if they can be one."""
        with suppress(DataError):
            if holds_numbers(raw := self.raw):
                top = raw.head(LINES_SNIFFED) if isinstance(raw, Table) else raw.top
                return number_table(top, self.settings)
        return None

    @cached_property
    def listed(self) -> Table:
        return listed_table(self.raw, self.settings)

    @cached_property
    def numbers(self) -> Table:
        return number_table(self.raw, self.settings)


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
