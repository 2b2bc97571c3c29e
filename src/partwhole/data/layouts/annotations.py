"""The label, group and split that a table gives each of its rows."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from partwhole.data.collection import (
    Account,
    Item,
    Known,
    label_fields,
    labelled_if_possible,
)
from partwhole.data.layouts.columns import ROLES, chosen_columns, heading, is_turned_off
from partwhole.data.layouts.label_columns import LabelColumns, find_labels, is_marked, named_range
from partwhole.data.layouts.labels import Classes, label_key, labels_of, plain_numbers, tidy
from partwhole.data.readers.tables import Table
from partwhole.data.split_names import SplitName, split_in, splits_of
from partwhole.errors import DataError, leave_out, offered
from partwhole.settings import DataSettings

PERHAPS_A_SPLIT = re.compile(
    r"usage|set|dataset|partition|fold|phase|mode|stage|.*(split|traintest)"
)


class Annotations(NamedTuple):
    labels: Sequence[Classes] = ()
    groups: Sequence[str] = ()
    splits: Sequence[SplitName | None] = ()
    """None for a row that names no split."""
    columns: dict[str, str] = {}  # noqa: RUF012
    doubt: str = ""

    def on(
        self, items: Sequence[Item], rows: Sequence[int], table: Table, account: Account
    ) -> tuple[list[Item], Account]:
        """Each item with what its row gives. One whose row names no split is left out."""
        fields: Any = cache(lambda names: tuple(label_fields(names).values()))
        group, found, lost = cache(label_key), [], []
        for item, row in zip(items, rows, strict=True):
            if not (split := self.splits[row] if self.splits else item.split):
                lost.append(f"line {table.body.lines[row]:,}")
                continue
            names = self.labels[row] if self.labels else None
            label, several = (item.label, item.several) if names is None else fields(tuple(names))
            own = group(self.groups[row]) if self.groups else None
            found.append(
                Item(item.id, item.content, label, split, own or item.group, *item[5:7], several)
            )
        leave_out(lost, f"rows of {table.path} whose split is not train, val or test:")
        told = account._replace(columns={**account.columns, **self.columns}, doubt=self.doubt)
        return found, told.counting("incomplete", len(lost))


def annotate(
    table: Table, taken: Collection[int], settings: DataSettings, known: Known | None
) -> Annotations:
    """From the columns that are not `taken` by the items themselves."""

    def read() -> Annotations:
        marks = named_range(table, settings)
        roles = role_columns(table, settings, known, ROLES[1:] if marks else ROLES)
        roles = {role: at for role, at in roles.items() if at not in taken}
        if "label" in roles or marks or is_turned_off(settings, "label"):
            found = LabelColumns(marks or [at for role, at in roles.items() if role == "label"])
        else:
            found = find_labels(table, {*taken, *roles.values()}, known)
        return described(table, roles, found, settings, known)

    return labelled_if_possible(read, Annotations(), known)


def role_columns(
    table: Table, settings: DataSettings, known: Known | None, roles: Sequence[str] = ROLES
) -> dict[str, int]:
    """A column such as "usage" or "set" is the split if that is all that it holds."""
    chosen = chosen_columns(table, settings, roles, known)
    if "split" in chosen or settings.split_column:
        return chosen
    for at, name in enumerate(table.header):
        if at not in chosen.values() and PERHAPS_A_SPLIT.fullmatch(heading(name)):
            values = [split_in(cell) for cell in {*table.body.values(at)} - {""}]
            if ("train", "") in values and all(split and not rest for split, rest in values):
                return chosen | {"split": at}
    return chosen


def described(
    table: Table,
    roles: dict[str, int],
    found: LabelColumns,
    settings: DataSettings,
    known: Known | None,
) -> Annotations:
    body, names, labels = table.body, table.names, found.places
    columns = {role: names[at] for role, at in roles.items()}
    classes: Sequence[Classes] = ()
    if len(labels) > 1:
        classes = _marked(table, labels)
    elif labels:
        classes = labels_of(plain_numbers(body.values(labels[0])), table.path, settings, known)
    return Annotations(
        classes,
        plain_numbers(body.values(roles["group"])) if "group" in roles else (),
        _splits(table, roles["split"], known) if "split" in roles else (),
        columns | ({"label": ", ".join(names[at] for at in labels)} if labels else {}),
        found.doubt,
    )


def _marked(table: Table, places: Sequence[int]) -> list[Classes]:
    """From a column for each class. Among rows of one class each, a row of none has no label."""
    names, is_one = [tidy(table.names[at]) for at in places], cache(is_marked)
    rows = [*zip(*(table.body.values(at) for at in places), strict=True)]
    classes = [[n for n, cell in zip(names, row, strict=True) if is_one(cell)] for row in rows]
    has_several = any(len(own) > 1 for own in classes)
    return [
        own if own or (has_several and any(row)) else None
        for own, row in zip(classes, rows, strict=True)
    ]


def _splits(table: Table, at: int, known: Known | None) -> list[SplitName | None]:
    cells = table.body.values(at)
    splits = splits_of({*cells})
    if known and not known.needs_labels:
        return [splits.get(cell, "train") for cell in cells]
    if not splits:
        raise DataError(
            f"{table.path}, line {table.body.lines[0]:,}, has the split {cells[0]!r}. Write train, "
            f"val or test, or let partwhole make the split:\n{offered('split_column', ['none'])}"
        )
    return [splits.get(cell) for cell in cells]
