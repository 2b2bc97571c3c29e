"""Telling what a table holds, and handing it to that layout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from partwhole.data.collection import Collection, Known
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.columns import (
    columns_of,
    heading,
    named_column,
    offered_columns,
    some_of,
)
from partwhole.data.layouts.embedded import embedded_as, item_column, read_embedded
from partwhole.data.layouts.headers import holds_numbers, named_header
from partwhole.data.layouts.listed_items import file_columns, read_files, read_texts, text_columns
from partwhole.data.layouts.locating import Locator
from partwhole.data.layouts.pixel_tables import holds_pixels, read_pixel_table
from partwhole.data.layouts.place import Place, suffix_of
from partwhole.data.layouts.signal_logs import is_log, read_log
from partwhole.data.layouts.signal_tables import read_signal_table
from partwhole.data.layouts.splitting import Part, joined
from partwhole.data.layouts.ts_files import read_ts
from partwhole.data.readers.compression import plain_name
from partwhole.data.readers.delimited import Delimited
from partwhole.data.readers.tables import Table
from partwhole.data.split_names import SplitName, split_in, splits_of
from partwhole.errors import DataError, leave_out, log, offered
from partwhole.settings import DataSettings

Reader = Callable[[Place, type[Kind], Known | None], Collection]
ROWS_JUDGED, MANY_NUMBERS = 100, 16


def read_table(place: Place, kind: type[Kind], known: Known | None) -> Collection | None:
    """With the other sheets of a workbook that are splits, or the NAME_TEST beside NAME_TRAIN."""
    if not place.is_table:
        return None
    parts = [table_part(place, kind, None)]
    if place.sheets:
        parts = _sheets(place, kind)
    elif place.held is None and (known is None or known.needs_labels):
        parts += _test_beside(place, kind, known)
    return joined(place.given, parts, place.settings, known)


def table_part(place: Place, kind: type[Kind], split: SplitName | None) -> Part:
    return Part(partial(_read, place, kind), split, "" if place.held else place.given)


def _read(
    place: Place, kind: type[Kind], settings: DataSettings, known: Known | None
) -> Collection:
    if settings != place.settings:
        place = replace(place, settings=settings)
    return _reader(place, kind, known)(place, kind, known)


def _sheets(place: Place, kind: type[Kind]) -> list[Part]:
    splits = {} if place.settings.table else splits_of(place.sheets)
    chosen = [*splits] if "train" in splits.values() else [place.sheet]
    others = [name for name in place.sheets if name not in chosen]
    if others and not place.settings.table:
        log.warning("%s has other sheets. To read one:\n%s", place.path, offered("table", others))
    return [
        table_part(replace(place, held=place.sheets[name]), kind, splits.get(name))._replace(
            name=f"{place.given}, sheet {name}"
        )
        for name in sorted(chosen, key=lambda name: splits.get(name) != "train")
    ]


def _test_beside(place: Place, kind: type[Kind], known: Known | None) -> list[Part]:
    """As the UCR archive names its sets. Any other table is read alone."""
    (split, rest), suffix = split_in(plain_name(place.path).stem), suffix_of(place.path)
    if split != "train" or place.unpacked:
        return []
    beside = [
        path
        for path in sorted(place.path.parent.iterdir())
        if suffix_of(path) == suffix
        and split_in(plain_name(path).stem) in (("test", rest), ("validation", rest))
    ]
    stem = plain_name(place.path).stem.casefold()
    wanted = stem.removesuffix("_train") + "_test"
    pair = [path for path in beside if plain_name(path).stem.casefold() == wanted]
    if not pair or not {"steps", "pixels"} & {_role(place, kind)}:
        if known is None:
            leave_out(
                [*map(str, beside)], f"tables beside it. To read them, give {place.path.parent}"
            )
        return []
    return [table_part(Place(str(pair[0]), place.settings), kind, "test")]


def contents_of(place: Place) -> Iterator[str]:
    """How it may hold its items, as `Kind.columns` names the ways, the likeliest first."""
    settings = place.settings
    if suffix_of(place.path) == ".ts" and place.held is None:
        yield "steps"
        return
    top = _first_rows(place)
    if top and (at := item_column(top, settings)) is not None and not settings.text_column:
        if "text" in columns_of(top.header, settings):
            yield from ["text"] * bool(embedded_as(top, at))
        yield from embedded_as(top, at) or ["items"]
    yield from (role for role in ("path", "text") if named_column(settings, role))
    has_numbers = holds_numbers(place.raw)
    numbers = place.first_numbers
    is_wide = numbers is not None and len(numbers.body.numeric) >= MANY_NUMBERS
    named = columns_of(top.header, settings) if top else {}
    locator = Locator(place)
    if top and "path" in named:
        cells = top.body.values(named["path"][0])
        is_numbers = is_wide or (has_numbers and is_log(place, None))
        if not (is_numbers or "text" in named) or locator.finds(cells):
            yield "path"
    if "text" in named:
        yield "text"
    is_prose = top is not None and bool(text_columns(top))
    if top and not named.keys() & {"path", "text"} and not is_wide and file_columns(top, locator):
        yield "path"
    if holds_pixels(numbers, settings):
        yield "pixels"
    if is_prose and not is_wide:
        yield "text"
    if has_numbers or is_log(place, None):
        yield from ("steps", "pixels")
    if "path" in named:
        yield "path"


def _first_rows(place: Place) -> Table | None:
    raw = place.raw
    try:
        return place.first_rows(ROWS_JUDGED)
    except DataError:
        if isinstance(raw, Delimited) and holds_numbers(raw) and not _has_items(raw, place):
            return None
        raise


def _has_items(raw: Delimited, place: Place) -> bool:
    return named_header(raw, place.settings, ["path", "text"]) is not None


def _role(place: Place, kind: type[Kind]) -> str | None:
    return next((own for own in contents_of(place) if own in (*kind.columns, "items")), None)


def _reader(place: Place, kind: type[Kind], known: Known | None) -> Reader:
    role = _role(place, kind)
    if suffix_of(place.path) == ".ts" and place.held is None:
        if role is None:
            raise DataError(f"{place.path} holds signals, and this model reads {kind.noun}.")
        return read_ts
    top = _first_rows(place)
    if role not in ("text", None) and top and item_column(top, place.settings) is not None:
        return read_embedded
    if role == "steps" or (role is None and "steps" in kind.columns):
        return read_log if is_log(place, known) else read_signal_table
    if role is None:
        raise _nothing_found(top or place.numbers, kind)
    return {"path": read_files, "text": read_texts, "pixels": read_pixel_table}[role]


def _nothing_found(table: Table, kind: type[Kind]) -> DataError:
    role, noun = ("text", "texts") if "text" in kind.columns else ("path", "files")
    if not len(table.body):
        return DataError(f"{table.path} has no rows.")
    first = [table.body.column(at)[0] for at in range(min(table.body.width, 13))]
    told = (
        f"Its columns are: {some_of(table.header)}"
        if table.header
        else f"It starts: {some_of(first)}"
    )
    lengths = {at: max(map(len, table.body.column(at))) for at in range(len(first))}
    words = sorted(lengths.keys() - table.body.numeric, key=lambda at: -lengths[at])
    if "\0" in "".join(table.header + first):
        step = f"It looks like UTF-16. Pass:\n{offered('encoding', ['utf-16'])}"
    elif role == "text" and words:
        step = f"Choose one:\n{offered_columns(role, words, table.names)}"
    else:
        step = (
            f"No column names files that are in {table.path.parent.absolute()} or below it. Put "
            "them there, or add a column named path."
            if role == "path"
            else "Add a column named text."
        )
    return DataError(f"{table.path} has no column of {noun}. {told}.\n{step}")


def holds_many(place: Place, content: str) -> bool:
    """Whether a .txt file is a table, rather than one item that happens to hold a column's name."""
    if not isinstance(place.raw, Delimited):
        return True
    if (found := named_header(place.raw, place.settings, [content])) is None:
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
