"""A table of files or texts and their labels, as people and spreadsheets save it."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

from partwhole.data.collection import Item, Known, labelled_if_possible
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.columns import (
    COLUMNS,
    MISSING,
    ROLES,
    chosen_columns,
    columns_of,
    described,
    heading,
    named_column,
    roles_of,
)
from partwhole.data.layouts.labels import tidy
from partwhole.data.layouts.place import Place
from partwhole.data.readers.tables import Rows
from partwhole.errors import DataError, listed


def read_table(place: Place, kind: type[Kind], known: Known | None) -> list[Item] | None:
    """Paths are relative to the table. A label cell may name several classes."""
    if not place.is_table:
        return None
    path, content = place.path, _content(place, kind)
    header, body = header_and_body(place, content)
    at = chosen_columns(header, place.settings, [content], path)[content]
    find, items = cache(listing), list[Item]()
    for line, given in zip(body.lines, body.column(at), strict=True):
        if not given or (content == "path" and MISSING.fullmatch(given)):
            fault = "names no file" if content == "path" else "has no text"
            raise DataError(f"{path}, line {line:,}, {fault}. Fill it in, or remove it.")
        file = locate(given, path.parent, find) if content == "path" else None
        items.append(Item(str(file), file) if file else Item(len(items), kind.from_string(given)))

    def labelled() -> list[Item]:
        columns = chosen_columns(header, place.settings, ROLES, path, known)
        return described(items, roles_of(body, columns, path), place, known)

    return labelled_if_possible(labelled, items, known)


def _content(place: Place, kind: type[Kind]) -> str:
    """The first role in which the kind's items can be, of those that are named, or else found."""
    roles = [role for role in kind.columns if role in COLUMNS]
    named = [role for role in roles if named_column(place.settings, role)]
    return (named or [role for role in roles if find_header(place, role)] or roles)[0]


def find_header(place: Place, content: str) -> tuple[Rows, int] | None:
    """The first rows, and of them the first with this role and the most of the other ones."""
    headers = [
        ((len(columns), -top.lines[at], top.widths[at]), top, at)
        for top in place.table.tops
        for at in range(len(top))
        if content in (columns := columns_of(top[at], place.settings))
    ]
    return max(headers, key=lambda header: header[0])[1:] if headers else None


def header_and_body(place: Place, content: str) -> tuple[list[str], Rows]:
    if (found := find_header(place, content)) is None:
        text = place.table.text.lstrip()[:1000]
        first, noun = text.partition("\n")[0][:80], "files" if content == "path" else "texts"
        raise DataError(
            f"{place.path} has no header with a column of {noun}. "
            f"It starts: {first!r}\nName the columns {content} and label, or give "
            f"--data.{content}-column and --data.label-column."
            + "\nIt looks like UTF-16. Pass --data.encoding utf-16."
            * ("\0" in text)
        )
    top, at = found
    body = place.table.rows(top.separator).below(top.lines[at], header := top[at])
    if (beyond := body.count(body.is_filled & (body.places >= len(header))) > 0).any():
        raise DataError(
            f"{place.path}, line {body.lines[beyond.argmax()]:,}, has more cells than the header. "
            f"Put quotes around a value that holds {top.separator!r}."
        )
    return header, body


def holds_many(place: Place, content: str) -> bool:
    """Whether a .txt file is a table, rather than one item that happens to hold a column's name."""
    if (found := find_header(place, content)) is None:
        return False
    (top, at), settings = found, place.settings
    if len(columns_of(header := top[at], settings)) > 1:
        return True
    if at or len(top) < 2 or (top.widths != len(header)).any():
        return False
    if len(header) > 1 or heading(header[0]) == heading(named_column(settings, content) or content):
        return True
    raise DataError(
        f"{place.path} may be one text, or a table with the column {header[0]!r}.\n"
        "For a table, give it the suffix .csv. For one text, give it the suffix .text."
    )


def listing(folder: Path) -> dict[str, list[str]]:
    """The names in a folder, by their spelling without case, and without their suffix too."""
    names = defaultdict(list)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():  # noqa: PTH112, PTH208
        for key in {tidy(name).casefold(), tidy(name.rpartition(".")[0]).casefold()}:
            names[key].append(name)
    return names


def locate(given: str, folder: Path, names_in: Callable[[Path], dict[str, list[str]]]) -> Path:
    """As Windows would find it. A path from another computer is found by its longest ending."""
    plain = Path(given.replace("\0", "").strip("\"'").replace("\\", "/"))
    if os.path.isfile(direct := folder / os.path.expanduser(plain)):  # noqa: PTH111, PTH113
        return direct
    is_foreign = re.match(r"[A-Za-z]:/|/", plain.as_posix())
    # Never by its bare name, which a file of another class may have too.
    for skipped in range(1, max(len(plain.parts) - 1, 2)) if is_foreign else [0]:
        path = folder
        for name in plain.parts[skipped:]:
            matches = names_in(path).get(tidy(name).casefold(), [])
            if len(matches) > 1 and name not in matches:
                raise DataError(f"{given} could be any of these in {path}:\n{listed(matches)}")
            path = path / (name if name in matches or not matches else matches[0])
        if os.path.isfile(path):  # noqa: PTH113
            return path
    return direct
