"""Which column of a table plays each role, by its name or as a setting says."""

import re
from collections.abc import Sequence

from partwhole.data.collection import Known
from partwhole.data.layouts.labels import tidy
from partwhole.data.readers.tables import Table
from partwhole.errors import DataError, nearest, offered
from partwhole.settings import DataSettings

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
        "lesionid speakerid",
    ),
    "split": ("split subset",),
}
ROLES = ("label", "group", "split")
NONE, BY_PLACE = "none", re.compile(r"\d+|last|none", re.IGNORECASE)


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", tidy(cell).casefold())


def named_column(settings: DataSettings, role: str) -> str | None:
    return getattr(settings, f"{role}_column", None)


def is_turned_off(settings: DataSettings, role: str) -> bool:
    return (named_column(settings, role) or "").lower() == NONE


def columns_of(header: Sequence[str], settings: DataSettings) -> dict[str, list[int]]:
    """For each role, the places of the columns whose names fit it best."""
    # No usual name ends in a digit, which spares the work on rows of numbers.
    has_own = any(named_column(settings, role) for role in COLUMNS)
    headings = {at: heading(c) for at, c in enumerate(header) if has_own or not c[-1:].isdigit()}
    found: dict[str, list[int]] = {}
    for role, usual in COLUMNS.items():
        if (named := named_column(settings, role)) and BY_PLACE.fullmatch(named):
            continue
        for names in [[heading(named)]] if named else map(str.split, usual):
            if places := [at for at, own in headings.items() if own in names]:
                found.setdefault(role, places)
    return found


def place_of(name: str, names: Sequence[str]) -> int | None:
    """Of a column that is given by its name, by its number from 1, or as the last."""
    for spelled in str, heading:
        if spelled(name) in (own := [*map(spelled, names)]):
            return own.index(spelled(name))
    number = len(names) if name.lower() == "last" else int(name) if name.isdecimal() else 0
    return number - 1 if 0 < number <= len(names) else None


def span_of(entry: str, names: Sequence[str]) -> range | None:
    """Of one column, or of a range such as cat:dog. None if an end is no column."""
    ends = [
        place_of(end.strip(), names) for end in ([entry] if entry in names else entry.split(":"))
    ]
    return None if ends[0] is None or ends[-1] is None else range(ends[0], ends[-1] + 1)


def chosen_columns(
    table: Table, settings: DataSettings, roles: Sequence[str], known: Known | None = None
) -> dict[str, int]:
    """The one column of each role that has any. Later data need not have a run's own."""
    names, usual, chosen = table.names, columns_of(table.header, settings), {}
    for role in (role for role in roles if not is_turned_off(settings, role)):
        if named := named_column(settings, role):
            if (at := place_of(named, names)) is not None:
                chosen[role] = at
            elif not known or role not in ROLES or (role == "label" and known.needs_labels):
                likeliest = nearest(named, names, 0)
                raise DataError(
                    f"{table.path} has no column {named!r}. It has: {some_of(names)}. Try:\n"
                    + offered(f"{role}_column", [likeliest])
                )
        elif len(places := usual.get(role, [])) > 1:
            raise DataError(
                f"{table.path} has the columns {' and '.join(repr(names[at]) for at in places)}. "
                f"Choose one:\n{offered_columns(role, places, names)}"
            )
        elif places:
            chosen[role] = places[0]
    return chosen


def offered_columns(role: str, places: Sequence[int], names: Sequence[str]) -> str:
    """By number where a name would not lead to that column."""
    are_clear = [names[at][:1] not in "-" and place_of(names[at], names) == at for at in places]
    values = (names[at] if clear else at + 1 for at, clear in zip(places, are_clear, strict=True))
    return offered(f"{role}_column", values)


def some_of(names: Sequence[str]) -> str:
    return ", ".join([*(name[:40] for name in names[:12]), *["..."] * (len(names) > 12)])
