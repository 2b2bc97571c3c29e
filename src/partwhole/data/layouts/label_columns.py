"""Which columns hold the labels of a table where none has a usual name."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from partwhole.data.collection import Known
from partwhole.data.layouts.columns import heading, offered_columns, some_of, span_of
from partwhole.data.layouts.labels import label_key, plain_number
from partwhole.data.readers.tables import NUMBER, Table
from partwhole.errors import log, offered
from partwhole.settings import DataSettings

LIKELY = re.compile(
    r"(.*(label|class|categor(y|ies)|sentiment|emotion|intent|activity|gesture|species|breed"
    r"|diagnosis|topic|genre|finding|attribute)s?(id|ids|idx|index|name|text)?)|dx|y|tag|polarity"
)
FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?", re.IGNORECASE)
MARKS = {"0", "1", "true", "false"}, {"-1", "1"}, {"yes", "no"}, {"x"}


class LabelColumns(NamedTuple):
    places: Sequence[int] = ()
    """One, or one for each class."""
    doubt: str = ""


def named_range(table: Table, settings: DataSettings) -> list[int]:
    """The columns of a setting such as cat:dog or cat,dog."""
    named, names = settings.label_column or "", table.names
    if not re.search("[:,]", named) or named in names:
        return []
    places = list[int]()
    for entry in named.split(","):
        if (span := span_of(entry, names)) is None:
            return []
        places += span
    return places


def find_labels(table: Table, taken: Collection[int], known: Known | None) -> LabelColumns:
    """By a run's classes, by a column for each class, by a likely name, or as the only choice."""
    names, body = table.names, table.body
    free = [at for at in range(len(names)) if at not in taken]
    values = {at: {*map(_key, {*body.values(at)})} - {""} for at in free}
    marks = [at for at in free if table.header and any(values[at] <= own for own in MARKS)]
    if known and known.classes:
        return _of_classes(table, values, marks, known.classes)
    marks = [at for at in marks if values[at]]
    few = [
        at
        for at in free
        if 2 <= len(values[at]) <= max(len(body) * (0.9 if _is_likely(names[at]) else 0.5), 2)
        and not any(map(FRACTION.fullmatch, values[at]))
    ]
    words = [at for at in few if not all(map(NUMBER.fullmatch, values[at]))]
    likely = [at for at in few if _is_likely(names[at])]
    if len(likely) == 1 and not (likely[0] in marks and len(marks) > 1):
        return _chosen(table, likely, few)
    if len(marks) > 1 and (_is_one_hot(table, marks) or (len(marks) > 2 and {*few} <= {*marks})):
        return _chosen(table, marks, few)
    if len(few) == 1 and (words or marks or not table.header):
        return _chosen(table, few, few)
    if len(words) == 1 and not table.header:
        return _chosen(table, words, few)
    return LabelColumns(doubt=_doubt(table, [*dict.fromkeys(likely + words + few)], marks))


def _key(cell: str) -> str:
    return label_key(plain_number(unicodedata.normalize("NFKC", cell) if len(cell) == 1 else cell))


def is_marked(cell: str) -> bool:
    return _key(cell) in ("1", "true", "yes", "x")


def _is_likely(name: str) -> bool:
    return bool(LIKELY.fullmatch(heading(name)))


def _is_one_hot(table: Table, marks: Sequence[int]) -> bool:
    rows = zip(*(table.body.values(at) for at in marks), strict=True)
    return all(sum(map(is_marked, row)) == 1 for row in {*rows})


def _of_classes(
    table: Table, values: dict[int, set[str]], marks: list[int], classes: Sequence[str]
) -> LabelColumns:
    keys = {*map(label_key, classes)}
    if sum(label_key(table.names[at]) in keys for at in marks) > max(len(keys) / 2, 1):
        own = [at for at in marks if label_key(table.names[at]) in keys or "1" in values[at]]
        return LabelColumns(own)

    def fit(at: int) -> tuple[float, bool, int]:
        found = [cell for cell in values[at] if cell in keys or keys & {*re.split(r"\W+", cell)}]
        share = len(found) / max(len(values[at]), 1)
        return min(share, 0.5), _is_likely(table.names[at]), len(keys & values[at])

    are_few = [at for at in values if len(values[at]) <= max(2 * len(keys), len(table.body) / 2)]
    best = max(are_few, key=fit, default=None)
    if best is not None and (fit(best)[0] == 0.5 or (fit(best)[1] and len(values[best]) > 1)):
        return LabelColumns([best])
    return LabelColumns(doubt=_doubt(table, [at for at in are_few if values[at]], []))


def _chosen(table: Table, places: list[int], few: list[int]) -> LabelColumns:
    if others := [at for at in few if at not in places]:
        log.warning(
            "%s: the labels are taken from %s. For another column, pass one of:\n%s",
            table.path,
            some_of([repr(table.names[at]) for at in places]),
            offered_columns("label", others, table.names),
        )
    return LabelColumns(places)


def _doubt(table: Table, choices: list[int], marks: list[int]) -> str:
    names = table.names
    told = f"{table.path} has the columns {some_of(names)}, of which none is named label."
    if not choices:
        return f"{told} Add one."
    lines = [f"{told} Choose one:", offered_columns("label", choices, names)]
    if len(marks) > 1:
        is_run = marks == [*range(marks[0], marks[-1] + 1)]
        value = (
            f"{names[marks[0]]}:{names[marks[-1]]}" if is_run else ",".join(names[m] for m in marks)
        )
        lines += ["Or, with a column for each class:", offered("label_column", [value])]
    return "\n".join(lines)
