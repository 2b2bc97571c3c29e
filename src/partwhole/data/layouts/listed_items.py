"""A table with a file or a text on each row."""

import re
from collections.abc import Sequence
from pathlib import Path

from partwhole.data.collection import Account, Collection, Item, Known
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.annotations import annotate
from partwhole.data.layouts.columns import chosen_columns, heading, offered_columns
from partwhole.data.layouts.headers import FILE_NAME
from partwhole.data.layouts.locating import Locator, Wanted
from partwhole.data.layouts.place import Place
from partwhole.data.readers.tables import NUMBER, Table
from partwhole.data.split_names import split_in
from partwhole.errors import DataError, leave_out, log

ID = re.compile(r".*(id|name|path|file|image|img|photo|picture|scan|mesh|shape)s?|\d+|")
CLEARLY_LONGER = 2


def read_files(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    """A path is relative to the table. A bare id is looked for in the folders beside it."""
    table, locator = place.listed, Locator(place, kind.holds_item)
    named = chosen_columns(table, place.settings, ["path"])
    at = named["path"] if named else file_columns(table, locator)[0]
    notes, cells = annotate(table, {at}, place.settings, known), table.body.values(at)
    rows, account = filled_rows(table, cells, "a table of files", "path", at)
    own = split_in(place.path.name.partition(".")[0])[0]
    wanted = [
        Wanted(
            cells[row],
            notes.splits[row] if notes.splits else own,
            "".join(notes.labels[row] or ()) if notes.labels else "",
        )
        for row in rows
    ]
    items = [Item(str(path), path) for path in locator.all(wanted, place.settings.folder)]
    items, account = notes.on(items, rows, table, account)
    return Collection(place.given, items, account=account)


def read_texts(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    table = place.listed
    named = chosen_columns(table, place.settings, ["text"])
    at = named["text"] if named else _text_column(table)
    notes, cells = annotate(table, {at}, place.settings, known), table.body.column(at)
    rows, account = filled_rows(table, cells, "a table of texts", "text", at)
    items = [Item(row, kind.from_string(cells[row])) for row in rows]
    items, account = notes.on(items, rows, table, account)
    return Collection(place.given, items, account=account)


def filled_rows(
    table: Table, cells: Sequence[object], layout: str, role: str, at: int
) -> tuple[list[int], Account]:
    """The rows whose cell in the items' column is true, and an account that counts the others."""
    empty = [f"line {table.body.lines[row]:,}" for row, cell in enumerate(cells) if not cell]
    name = table.names[at]
    leave_out(empty, f"rows of {table.path} with nothing in the column {name!r}:")
    account = Account(layout, columns={role: name}).counting("incomplete", len(empty))
    return [row for row, cell in enumerate(cells) if cell], account


def file_columns(table: Table, locator: Locator) -> list[int]:
    """Those whose cells name files that are there. The one with the most different cells leads."""
    found, some = {}, table.body.head(100)
    for at, name in enumerate(table.names[:32]):
        cells = [*filter(None, some.values(at))]
        is_named = ID.fullmatch(heading(name)) and (table.header or at < 2)
        is_like = cells and (is_named or FILE_NAME.search(cells[0])) and len(cells[0]) < 500
        if is_like and 2 * len({*cells}) > len(cells) and locator.finds(cells):
            found[at] = not NUMBER.fullmatch(cells[0]), bool(name), len({*cells})
    return sorted(found, key=found.__getitem__, reverse=True)


def text_columns(table: Table) -> dict[int, float]:
    """The mean length of each column of words that differ from row to row, the longest first."""
    lengths, some = {}, table.body.head(100)
    for at in range(min(table.body.width, 100)):
        cells = [*filter(None, some.values(at))]
        is_varied = 2 * len({*cells}) > len(cells) >= len(some) / 2
        if is_varied and 2 * sum(map(_is_prose, cells)) > len(cells):
            lengths[at] = sum(map(len, cells)) / len(cells)
    return dict(sorted(lengths.items(), key=lambda pair: -pair[1]))


def _is_prose(cell: str) -> bool:
    """Several words, in a script with spaces or without, and more letters than digits."""
    letters = sum(map(str.isalpha, cell[:200]))
    has_words = " " in cell or not cell.isascii()
    return has_words and letters > sum(map(str.isdigit, cell[:200])) and not _is_file(cell)


def _is_file(cell: str) -> bool:
    return len(cell) < 200 and Path(cell).suffix.lower() in (".jpg", ".jpeg", ".png", ".txt")


def _text_column(table: Table) -> int:
    (best, length), *others = text_columns(table).items()
    choices = offered_columns("text", [at for at, _ in others], table.names)
    if others and length < CLEARLY_LONGER * others[0][1]:
        raise DataError(
            f"{table.path} has several columns of texts, and none named text. Choose one:\n"
            f"{offered_columns('text', [best], table.names)}\n{choices}"
        )
    if others:
        log.warning(
            "%s: the texts are taken from %r, the longest column. For another, pass:\n%s",
            *(table.path, table.names[best], choices),
        )
    return best
