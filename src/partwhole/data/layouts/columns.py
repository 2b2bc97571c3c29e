"""Which column of a table plays each role, and the labels, groups and splits that they give."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from partwhole.data.collection import SPLIT_NAMES, Item, Known, label_fields
from partwhole.data.layouts.labels import label_key, labels_of, tidy
from partwhole.data.layouts.place import Place
from partwhole.data.readers.tables import Rows
from partwhole.errors import DataError
from partwhole.settings import DataSettings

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


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", tidy(cell).casefold())


def columns_of(header: Sequence[str], settings: DataSettings) -> dict[str, list[int]]:
    """For each role, the places of the columns that fit it best."""
    # No usual name ends in a digit, which spares the work on rows of numbers.
    has_own = any(named_column(settings, role) for role in COLUMNS)
    headings = {at: heading(c) for at, c in enumerate(header) if has_own or not c[-1:].isdigit()}
    found: dict[str, list[int]] = {}
    for role, usual in COLUMNS.items():
        named = named_column(settings, role)
        for names in [[heading(named)]] if named else map(str.split, usual):
            if places := [at for at, own in headings.items() if own in names]:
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
        named = named_column(settings, role)
        if named and role not in columns and not (known and role == "group"):
            raise DataError(f"{path} has no column {named!r}. It has: {_some(header)}.")
        if len(places := columns.get(role, [])) > 1:
            raise DataError(
                f"{path} has the columns {' and '.join(repr(header[at]) for at in places)}. "
                + ("Keep one." if role == "split" else f"Choose one with --data.{role}-column.")
            )
    return {role: places[0] for role, places in columns.items()}


def named_column(settings: DataSettings, role: str) -> str | None:
    return getattr(settings, f"{role}_column", None)


def _some(header: Sequence[str]) -> str:
    return ", ".join([*header[:12], "..."] if len(header) > 12 else header)


def roles_of(rows: Rows, columns: dict[str, int], path: Path) -> dict[str, list[str]]:
    """The cells of each role's column. A missing value is empty."""
    cells = {role: rows.column(at) for role, at in columns.items()}
    for line, cell in zip(rows.lines, cells.get("split", ()), strict=False):
        if (name := label_key(cell)) not in SPLIT_NAMES:
            raise DataError(
                f"{path}, line {line:,}, has the split {name!r}. Write train, val or test."
            )
    return {role: ["" if MISSING.fullmatch(c) else c for c in own] for role, own in cells.items()}


def described(
    items: Sequence[Item], cells: Mapping[str, list[str]], place: Place, known: Known | None
) -> list[Item]:
    """The items, with the classes, group and split that their cells give."""
    labels, groups, splits = (cells.get(role, [""] * len(items)) for role in ROLES)
    rows = zip(
        items, labels_of(labels, place.path, place.settings, known), groups, splits, strict=True
    )
    return [
        item._replace(
            split=SPLIT_NAMES[label_key(split)] if split else item.split,
            group=label_key(group) or None,
            **(label_fields(classes) if classes else {}),
        )
        for item, classes, group, split in rows
    ]
