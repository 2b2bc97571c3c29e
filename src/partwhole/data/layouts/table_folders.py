"""A folder with tables, which hold its items, or list its files, or add to its class folders."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from partwhole.data.collection import Collection, Item, Known
from partwhole.data.file_names import ABOUT
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.folder_names import may_only_hold
from partwhole.data.layouts.folders import read_files_in
from partwhole.data.layouts.place import TABLES, Place, suffix_of
from partwhole.data.layouts.splitting import joined
from partwhole.data.layouts.table_choice import chosen_tables, tables_in
from partwhole.data.layouts.tables import contents_of, table_part
from partwhole.data.split_names import SplitName, split_in
from partwhole.errors import DataError, leave_out, log, offered, taken_warnings

FEWEST_FILES = 5
"""Fewer pictures than this beside a table are about the data."""


def loose_files(place: Place) -> list[Path]:
    """Those that may be items: all but the tables and notes that lie beside the classes."""
    near = place.beside
    notes = {path for path in near if suffix_of(path) in (*TABLES, ".md") or ABOUT.match(path.name)}
    are_items = len(notes) > 10 * max(len(tables_in(place)), FEWEST_FILES)
    return place.files if are_items else [path for path in place.files if path not in notes]


def own_tables(place: Place, known: Known | None) -> dict[Path, SplitName | None]:
    """Those that are the data of a folder without files of items."""
    tables = tables_in(place)
    if tables[1:]:
        tables = [path for path in tables if _holds(place.within(path)) != ""] or tables
    return chosen_tables(tables, place, known, are_lists=False) if tables else {}


def read_table_folder(place: Place, kind: type[Kind], known: Known | None) -> Collection | None:
    settings = place.settings
    if not place.is_folder or settings.layout in ("folders", "names") or kind.is_read_late:
        return None
    if not (tables := tables_in(place)):
        return None
    files = [*filter(kind.holds_item, loose_files(place))]
    lists = [path for path in tables if files and suffix_of(path) != ".json"]
    lists = [path for path in lists if _holds(place.within(path)) == "path"]
    is_for_inputs = known is not None and not known.needs_labels
    if len(files) < FEWEST_FILES and not lists:
        if is_for_inputs and files and settings.layout != "long":
            return None
        return _read(place, own_tables(place, known), kind, known)
    return _with_files(place, lists, kind, known) if lists and not is_for_inputs else None


def _holds(place: Place) -> str | None:
    """How it holds items, or "" if it holds none, or None if it cannot be read."""
    with suppress(DataError), taken_warnings():
        return next(contents_of(place), "")
    return None


def _read(
    place: Place, chosen: dict[Path, SplitName | None], kind: type[Kind], known: Known | None
) -> Collection:
    others = [str(path) for path in tables_in(place) if path not in chosen]
    leave_out(others, "tables. To read another, name it with --data.table")
    counts, parts = Counter(chosen.values()), []
    for path, split in chosen.items():
        own = place.within(path)
        parts.append(
            table_part(replace(own, is_one_of_many=True) if counts[split] > 2 else own, kind, split)
        )
    found = joined(place.given, parts, place.settings, known)
    layout = found.account.layout + ", for each split" * (len({*chosen.values()}) > 1)
    return replace(found, account=found.account._replace(layout=layout))


def _with_files(
    place: Place, lists: list[Path], kind: type[Kind], known: Known | None
) -> Collection:
    """Folders that name classes give the labels. Otherwise the tables do."""
    with taken_warnings() as of_files:
        rest = [path for path in place.files if path not in lists]
        files = kind.own_files(rest, place.path, place.settings)
    folders = fault = None
    with taken_warnings() as of_folders, suppress(DataError):
        folders = read_files_in(place, files, known)
    classes = folders.subset(folders.indices("train")).classes if folders else []
    has_classes = len(classes) > 1 and not all(map(may_only_hold, classes))
    has_classes &= place.settings.layout != "tables"
    with taken_warnings() as of_tables:
        try:
            chosen = chosen_tables(lists, place, known, are_lists=True)
            tables = _read(place, chosen, kind, Known(classes) if has_classes else known)
        except DataError as error:
            if folders is None or place.settings.layout == "tables":
                raise
            fault = error
    _tell(of_files)
    if folders and fault:
        _tell(of_folders)
        if not has_classes:
            return _without_labels(folders, str(fault))
        log.warning("Its tables are not read. %s", fault)
        return folders
    if folders and (
        has_classes or (len(classes) > 1 and not tables.classes and not tables.account.doubt)
    ):
        _tell(of_folders)
        return _completed(folders, tables)
    _tell(of_tables)
    return _with_unlisted(tables, files, folders, place.path)


def _tell(records: Sequence[logging.LogRecord]) -> None:
    for record in records:
        log.handle(record)


def _without_labels(folders: Collection, doubt: str) -> Collection:
    items = [item._replace(label=None) for item in folders.items]
    return replace(folders, items=items, account=folders.account._replace(doubt=doubt))


def _completed(folders: Collection, tables: Collection) -> Collection:
    """With the splits, groups and labels that the tables give, and the folders do not."""
    rows = {item.content: item for item in tables.items}
    splits = [{item.split for item in own.items} for own in (folders, tables)]
    takes_splits = splits[0] == {"train"} and len(splits[1]) > 1
    items, unlisted, pairs = list[Item](), [], set()
    for item in folders.items:
        if (row := rows.get(item.content)) is None:
            unlisted += [item.name] * takes_splits
            items += [item] * (not takes_splits)
            continue
        pairs |= {(item.label, row.label)} if item.label and row.label else set()
        split = row.split if takes_splits else item.split
        own = item if item.label else item._replace(label=row.label, several=row.several)
        items.append(own._replace(split=split, group=item.group or row.group))
    leave_out(unlisted, "files on no split's list:")
    if len(pairs) > len({own for own, _ in pairs}):
        log.warning(
            "%s gives other labels than the folders, whose names are taken. For its own, pass:\n%s",
            *(tables.account.files[0], offered("layout", ["tables"])),
        )
    if all(new[2:5] == old[2:5] for new, old in zip(items, folders.items, strict=False)):
        return replace(folders, items=items)
    layout = f"{folders.account.layout}, with what its tables add"
    return replace(folders, items=items, account=tables.account._replace(layout=layout, doubt=""))


def _with_unlisted(
    tables: Collection, files: list[Path], folders: Collection | None, root: Path
) -> Collection:
    """A file that no table lists has no label. Folders give the splits if the tables give none."""
    is_split = any(item.split != "train" for item in tables.items)
    places = {} if is_split or not folders else {i.content: i.split for i in folders.items}
    listed = {item.content for item in tables.items}
    items = [i._replace(split=places.get(i.content, i.split)) for i in tables.items]
    for path in (path for path in files if path not in listed and suffix_of(path) not in TABLES):
        splits = (split_in(name)[0] for name in path.parent.relative_to(root).parts)
        items.append(Item(str(path), path, split=next(filter(None, splits), "train")))
    return replace(tables, items=items)
