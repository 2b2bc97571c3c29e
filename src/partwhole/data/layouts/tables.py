"""A table of files or texts and their labels, as people and spreadsheets save it."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from partwhole.data.collection import (
    SPLIT_NAMES,
    Item,
    Known,
    SplitName,
    label_fields,
    labelled_if_possible,
    text_content,
)
from partwhole.data.layouts.labels import label_key, labels_of, tidy
from partwhole.data.readers.quotes import Line, glance, records
from partwhole.errors import DataError, SettingError, listed
from partwhole.settings import DataSettings

TABLES = (".csv", ".tsv", ".txt")
ROWS_ABOVE_HEADER = 100
MISSING = re.compile(r"nan|#?n/a|null|#[a-z/0]+[!?]", re.IGNORECASE)
# The usual names of each column, without case, spaces or punctuation, the surest first.
COLUMNS = {
    "path": ("path filepath imagepath imgpath", "file filename imagefile imagename", "image img"),
    "text": (
        "text texts",
        "sentence question review comment message tweet",
        "content body document",
    ),
    "label": ("label labels", "class classes classname category diagnosis target tags"),
    "group": (
        " ".join(
            who + ending
            for who in ("group", "patient", "subject", "participant")
            for ending in ("", "id", "no", "nr", "number")
        ),
    ),
    "split": ("split subset",),
}
ROLES = ("label", "group", "split")

Content = Literal["path", "text"]


class Row(NamedTuple):
    path: Path
    line: int
    cells: dict[str, str]
    """By their `ROLES`."""

    def cell(self, role: str) -> str:
        return "" if MISSING.fullmatch(cell := self.cells.get(role, "")) else cell


def read_table(
    path: Path, settings: DataSettings, content: Content = "path", known: Known | None = None
) -> list[Item]:
    """Paths are relative to the table. A label cell may name several classes."""
    text = read_text(path, settings.encoding)
    separator, start, header = _find_header(text, path, settings, content)
    body = _body(records(text, separator, path), start, header, separator, path)
    at = chosen_columns(header, settings, [content], path)[content]
    find, items = cache(_listing), list[Item]()
    for line, cells in body:
        if not (given := cells[at]) or (content == "path" and MISSING.fullmatch(given)):
            fault = "names no file" if content == "path" else "has no text"
            raise DataError(f"{path}, line {line:,}, {fault}. Fill it in, or remove it.")
        file = _locate(given, path.parent, find) if content == "path" else None
        items.append(Item(str(file), file) if file else Item(len(items), text_content(given)))

    def labelled() -> list[Item]:
        columns = chosen_columns(header, settings, ROLES, path, known)
        rows = [
            Row(path, line, {role: cells[at] for role, at in columns.items()})
            for line, cells in body
        ]
        return described(items, rows, settings, known)

    return labelled_if_possible(labelled, items, known)


def described(
    items: Sequence[Item], rows: Sequence[Row], settings: DataSettings, known: Known | None
) -> list[Item]:
    """The items, with the classes, group and split that each one's row gives."""
    cells = [row.cell("label") for row in rows]
    labels = labels_of(cells, rows[0].path, settings, known) if rows else []
    return [
        item._replace(
            split=_split_of(row) if "split" in row.cells else item.split,
            group=label_key(row.cell("group")) or None,
            **(label_fields(classes) if classes else {}),
        )
        for item, row, classes in zip(items, rows, labels, strict=True)
    ]


def is_table(path: Path, settings: DataSettings, content: Content) -> bool:
    """Whether a .txt file is a table, rather than one item that happens to hold a column's name."""
    if path.suffix.lower() != ".txt":
        return path.suffix.lower() in TABLES
    text = read_text(path, settings.encoding)
    if not (headers := _headers(text, path, settings, content)):
        return False
    _, separator, start, header = min(headers)
    rows = [(line, cells) for line, cells in glance(text, separator, path) if any(cells)]
    if len(columns_of(header, settings)) > 1:
        return True
    if start != rows[0][0] or len(rows) < 2 or any(len(row) != len(header) for _, row in rows):
        return False
    if len(header) > 1 or heading(header[0]) == heading(_named(settings, content) or content):
        return True
    raise DataError(
        f"{path} may be one text, or a table with the column {header[0]!r}.\n"
        "For a table, give it the suffix .csv. For one text, give it the suffix .text."
    )


def has_column(path: Path, settings: DataSettings, content: Content) -> bool:
    return bool(_headers(read_text(path, settings.encoding), path, settings, content))


def read_text(path: Path, encoding: str | None) -> str:
    try:
        return path.read_bytes().decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise SettingError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
            "encoding, such as --data.encoding cp1252 or --data.encoding utf-16."
        ) from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", tidy(cell).casefold())


def columns_of(header: Sequence[str], settings: DataSettings) -> dict[str, list[int]]:
    """For each role, the places of the columns that fit it best."""
    headings = [heading(cell) for cell in header]
    found: dict[str, list[int]] = {}
    for role, usual in COLUMNS.items():
        named = _named(settings, role)
        for names in [[heading(named)]] if named else map(str.split, usual):
            if places := [at for at, heading in enumerate(headings) if heading in names]:
                found.setdefault(role, places)
    return found


def chosen_columns(
    header: Sequence[str],
    settings: DataSettings,
    roles: Sequence[str],
    path: Path,
    known: Known | None = None,
) -> dict[str, int]:
    """The one column of each role that has any. Later data need not have a run's groups."""
    columns = {role: at for role, at in columns_of(header, settings).items() if role in roles}
    for role in roles:
        named = _named(settings, role)
        if named and role not in columns and not (known and role == "group"):
            raise DataError(f"{path} has no column {named!r}. It has: {_some(header)}.")
        if len(places := columns.get(role, [])) > 1:
            raise DataError(
                f"{path} has the columns {' and '.join(repr(header[at]) for at in places)}. "
                + ("Keep one." if role == "split" else f"Choose one with --data.{role}-column.")
            )
    return {role: places[0] for role, places in columns.items()}


def _named(settings: DataSettings, role: str) -> str | None:
    return getattr(settings, f"{role}_column", None)


def _some(header: Sequence[str]) -> str:
    return ", ".join([*header[:12], "..."] if len(header) > 12 else header)


def _body(
    rows: list[Line], start: int, header: list[str], separator: str, path: Path
) -> list[Line]:
    """The rows below the header, each as wide as it."""
    body = []
    for line, cells in rows:
        if line <= start or not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, line {line:,}, has more cells than the header. "
                f"Put quotes around a value that holds {separator!r}."
            )
        body.append((line, cells + [""] * (len(header) - len(cells))))
    return body


def _headers(
    text: str, path: Path, settings: DataSettings, content: str
) -> list[tuple[tuple[int, ...], str, int, list[str]]]:
    """Each row that could be the header: its rank, separator, line and cells."""
    top = "\n".join(text.splitlines()[:ROWS_ABOVE_HEADER])
    return [
        ((-len(columns), line, -len(cells), at), separator, line, cells)
        for at, separator in enumerate(",;\t|")
        for line, cells in glance(top, separator, path)
        if content in (columns := columns_of(cells, settings))
    ]


def _find_header(
    text: str, path: Path, settings: DataSettings, content: str
) -> tuple[str, int, list[str]]:
    """The separator, line and cells of the first row with the most of the needed columns."""
    if headers := _headers(text, path, settings, content):
        return min(headers)[1:]
    first = next((line for line in text.splitlines() if line.strip()), "")
    raise DataError(
        f"{path} has no header with a column of {'files' if content == 'path' else 'texts'}. "
        f"It starts: {first[:80]!r}\nName the columns {content} and label, or give "
        f"--data.{content}-column and --data.label-column."
        + "\nIt looks like UTF-16. Pass --data.encoding utf-16."
        * ("\0" in text[:1000])
    )


def _split_of(row: Row) -> SplitName:
    if (name := label_key(row.cells["split"])) not in SPLIT_NAMES:
        raise DataError(
            f"{row.path}, line {row.line:,}, has the split {name!r}. Write train, val or test."
        )
    return SPLIT_NAMES[name]


def _listing(folder: Path) -> dict[str, list[str]]:
    """The names in a folder, by their spelling without case, and without their suffix too."""
    names = defaultdict(list)
    for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208
        for key in {tidy(name).casefold(), tidy(name.rpartition(".")[0]).casefold()}:
            names[key].append(name)
    return names


def _locate(given: str, folder: Path, listing: Callable[[Path], dict[str, list[str]]]) -> Path:
    """As Windows would find it. A path from another computer is found by its longest ending."""
    plain = Path(given.strip("\"'").replace("\\", "/"))
    if os.path.isfile(direct := folder / os.path.expanduser(plain)):  # noqa: PTH111, PTH113
        return direct
    is_foreign = re.match(r"[A-Za-z]:/|/", plain.as_posix())
    # Never by its bare name, which a file of another class may have too.
    for skipped in range(1, max(len(plain.parts) - 1, 2)) if is_foreign else [0]:
        path = folder
        for name in plain.parts[skipped:]:
            matches = listing(path).get(tidy(name).casefold(), [])
            if len(matches) > 1 and name not in matches:
                raise DataError(f"{given} could be any of these in {path}:\n{listed(matches)}")
            path = path / (name if name in matches or not matches else matches[0])
        if path.is_file():
            return path
    return direct
