"""A table of files or texts and their labels, as people and spreadsheets save it."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from partwhole.data.collection import PART_NAMES, Item, Part, label_fields, text_content
from partwhole.data.quotes import glance, records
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


Content = Literal["path", "text"]


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """By the keys of `COLUMNS`."""


def read_table(
    path: Path, settings: DataSettings, content: Content = "path", *, only_content: bool = False
) -> list[Item]:
    """Paths are relative to the table. A label cell may name several classes."""
    roles: list[str] = [content] if only_content else [content, "label", "group", "split"]
    rows = list(_rows(path, settings, roles))
    find = cache(_listing)
    labels = labels_of([row.cells.get("label", "") for row in rows])
    items = []
    for at, (row, classes) in enumerate(zip(rows, labels, strict=True)):
        if not (given := row.cells[content]):
            fault = "names no file" if content == "path" else "has no text"
            raise DataError(f"{path}, line {row.line:,}, {fault}. Fill it in, or remove it.")
        file = _locate(given, path.parent, find) if content == "path" else None
        item = Item(str(file), file) if file else Item(at, text_content(given))
        fields = label_fields(classes) if classes else {}
        group = label_key(row.cells.get("group", "")) or None
        items.append(item._replace(part=part_of(row, path), group=group, **fields))
    return items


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


def _tidy(cell: str) -> str:
    return " ".join(re.sub("[\0\u200b]", "", unicodedata.normalize("NFC", cell)).split())


def label_key(cell: str) -> str:
    """What two spellings of one label or group share."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", _tidy(cell)).casefold()


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", _tidy(cell).casefold())


def columns_of(header: Sequence[str], settings: DataSettings) -> dict[str, list[int]]:
    """For each role, the places of the columns that fit it best."""
    headings = [heading(cell) for cell in header]
    found: dict[str, list[int]] = {}
    for role, usual in COLUMNS.items():
        named = getattr(settings, f"{role}_column", None)
        for names in [[heading(named)]] if named else map(str.split, usual):
            if places := [at for at, heading in enumerate(headings) if heading in names]:
                found.setdefault(role, places)
    return found


def _rows(path: Path, settings: DataSettings, roles: list[str]) -> Iterator[Row]:
    text = read_text(path, settings.encoding)
    separator, start, header = _find_header(text, path, settings, roles[0])
    columns = {role: at for role, at in columns_of(header, settings).items() if role in roles}
    for role in roles:
        if (named := getattr(settings, f"{role}_column", None)) and role not in columns:
            raise DataError(f"{path} has no column {named!r}. It has: {', '.join(header)}.")
        if len(places := columns.get(role, [])) > 1:
            raise DataError(
                f"{path} has the columns {' and '.join(repr(header[at]) for at in places)}. "
                + ("Keep one." if role == "split" else f"Choose one with --data.{role}-column.")
            )
    for line, cells in records(text, separator, path):
        if line <= start or not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, line {line:,}, has more cells than the header. "
                f"Put quotes around a value that holds {separator!r}."
            )
        cells += [""] * len(header)
        given = {role: cells[places[0]] for role, places in columns.items()}
        yield Row(
            line, {r: "" if r != "text" and MISSING.fullmatch(c) else c for r, c in given.items()}
        )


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


def labels_of(cells: list[str]) -> list[list[str]]:
    """Each cell's classes, in their commonest spelling.

    ; and | part classes. So do commas, unless they are within names, such as "tench, Tinca tinca":
    then no piece is ever found apart from the others.
    """
    names = {label_key(name) for cell in set(cells) for name in re.split("[;|]", cell)}
    pieces = Counter(
        piece for name in names for piece in {label_key(p) for p in name.split(",")} if piece
    )
    separators = "[;|,]" if max(pieces.values(), default=0) > 1 else "[;|]"
    rows = [
        [_tidy(name) for name in re.split(separators, _whole(cell)) if name.strip()]
        for cell in cells
    ]
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for name in row:
            spellings[label_key(name)][_whole(name)] += 1
    usual = {
        key: min(seen, key=lambda n: (-seen[n], n.swapcase())) for key, seen in spellings.items()
    }
    return [[usual[label_key(name)] for name in row] for row in rows]


def _whole(cell: str) -> str:
    """1 for the 1.0 or 1.00 that a spreadsheet makes of it."""
    return re.sub(r"^(-?\d+)(\.0+|,00+)$", r"\1", cell)


def part_of(row: Row, path: Path) -> Part:
    if (name := label_key(row.cells.get("split", "train"))) not in PART_NAMES:
        raise DataError(
            f"{path}, line {row.line:,}, has the split {name!r}. Write train, val or test."
        )
    return PART_NAMES[name]


def _listing(folder: Path) -> dict[str, list[str]]:
    """The names in a folder, by their spelling without case, and without their suffix too."""
    names = defaultdict(list)
    for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208
        for key in {_tidy(name).casefold(), _tidy(name.rpartition(".")[0]).casefold()}:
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
            matches = listing(path).get(_tidy(name).casefold(), [])
            if len(matches) > 1 and name not in matches:
                raise DataError(f"{given} could be any of these in {path}:\n{listed(matches)}")
            path = path / (name if name in matches or not matches else matches[0])
        if path.is_file():
            return path
    return direct
