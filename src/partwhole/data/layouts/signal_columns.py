"""Which columns of a table are a signal's steps, and which one is its label."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from partwhole.data.collection import Array, Known, natural_order
from partwhole.data.layouts.annotations import role_columns
from partwhole.data.layouts.columns import (
    ROLES,
    columns_of,
    heading,
    is_turned_off,
    offered_columns,
)
from partwhole.data.layouts.label_columns import find_labels, named_range
from partwhole.data.layouts.labels import label_key, plain_number
from partwhole.data.readers.tables import Body, Table
from partwhole.errors import DataError, log, offered
from partwhole.settings import DataSettings

EVERY = ("all",)
ROW_NAMES = {"id", "index", "unnamed0", "name", "row"}
ROW = "sample|record|recording|row|trial|run|session|batch|case|item|file|signal|user|fold|serial"
BOOKKEEPING = re.compile(
    rf"(.* )?(id|idx|index|name|timestamp)|({ROW}) ?(id|no|nr|num|number)?|no|nr|number|time|date"
    "|datetime"
)
"""The name of a column that tells which row this is, and not what was measured."""
FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
FEWEST_IN_A_SERIES, FEWEST_ROWS_TO_JUDGE = 3, 12


class Layout(NamedTuple):
    roles: dict[str, int]
    labels: Sequence[int]
    steps: list[int]
    names: tuple[str, ...] = ()
    """Of the steps, where only their names can tell their order in another table."""


def keeps_books(name: str) -> bool:
    return bool(BOOKKEEPING.fullmatch(spaced(name)))


def spaced(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


@dataclass(frozen=True)
class Columns:
    table: Table
    settings: DataSettings
    known: Known | None

    @property
    def body(self) -> Body:
        return self.table.body

    @cached_property
    def names(self) -> list[str]:
        return self.table.names

    @cached_property
    def numeric(self) -> dict[int, None]:
        """The columns that have a number, in order."""
        return dict.fromkeys(self.body.numeric)

    @property
    def needs_labels(self) -> bool:
        return self.known is None or self.known.needs_labels

    def layout(self) -> Layout:
        is_bare = self.known and not self.table.header and len(self.names) == self.known.steps
        if is_bare and not self.needs_labels and len(self.numeric) == len(self.names):
            return Layout({}, (), [*self.numeric])
        labels: Sequence[int] = named_range(self.table, self.settings)
        roles = self._roles(ROLES[1:] if labels else ROLES)
        named = columns_of(self.table.header, self.settings).values()
        taken = {*labels, *roles.values(), *(at for places in named for at in places)}
        free = [at for at in range(len(self.names)) if at not in taken and not self._names_rows(at)]
        while free and free[-1] not in self.numeric and not any(self._cells(free[-1])):
            free.pop()
        listed = self._listed() or self._series(free)
        steps = listed or [at for at in free if at in self.numeric and not self._keeps_books(at)]
        if "label" in roles:
            labels = [roles["label"]]
        elif not labels and not is_turned_off(self.settings, "label"):
            labels = self._marks(free, steps) or self._label(free, steps)
        steps = [at for at in steps if at not in roles.values() and at not in labels]
        if self.known is None and self.settings.step_columns is None:
            self._tell_of(sorted({*free} - {*steps, *labels}))
            self._require_steps(steps)
        names = tuple(self.names[at] for at in steps)
        is_numbered = len({re.sub(r"\d+$", "#", name) for name in names}) == 1
        if is_numbered and self.settings.step_columns in (None, EVERY):
            return self._in_order(Layout(roles, labels, steps))
        are_telling = self.table.header and all(names) and len({*map(heading, names)}) == len(names)
        return Layout(roles, labels, steps, names if are_telling and not listed else ())

    def _in_order(self, found: Layout) -> Layout:
        """By the header's numbers, unless they are a falling scale, like wavenumbers or lags."""
        steps = sorted(found.steps, key=lambda at: natural_order(self.names[at]))
        first, last = (self.names[found.steps[end]] for end in (0, -1))
        numbers = [int(re.findall(r"\d+", self.names[at])[-1]) for at in steps if len(steps) > 1]
        if self.settings.step_columns == EVERY or not numbers:
            return found._replace(steps=steps)
        gaps = np.diff(numbers)
        if (
            self.known
            and self.known.steps not in (None, len(steps))
            and gaps.max() > 3 * gaps.min()
        ):
            raise DataError(
                f"{self.table.path} lacks steps after {self.names[steps[gaps.argmax()]]}."
            )
        is_count = numbers[0] <= 1 and gaps.max() == 1 and not re.search("lag|-", first.lower())
        if steps == found.steps[::-1] and not is_count:
            return found._replace(names=(f"{first}:{last}",))
        return found._replace(steps=steps)

    def _roles(self, roles: Sequence[str]) -> dict[str, int]:
        try:
            return role_columns(self.table, self.settings, self.known, roles)
        except DataError:
            if self.needs_labels:
                raise
            return {}

    def _names_rows(self, at: int) -> bool:
        return heading(self.names[at]) in ROW_NAMES or (at == 0 and not self.names[at])

    def _keeps_books(self, at: int) -> bool:
        return self.settings.step_columns != EVERY and keeps_books(self.names[at])

    def _listed(self) -> list[int]:
        """The columns that `step_columns` gives."""
        if (wanted := self.settings.step_columns) in (None, EVERY):
            return []
        places = {str(at + 1): at for at in range(len(self.names))}
        places |= {heading(name): at for at, name in enumerate(self.table.header)}
        steps = list[int]()
        for entry in wanted or ():
            ends = [
                heading(end)
                for end in ([entry] if entry in self.table.header else entry.split(":"))
            ]
            if all(end in places for end in ends):
                first, last = places[ends[0]], places[ends[-1]]
                steps += range(first, last + 1) if first <= last else range(first, last - 1, -1)
            elif self.table.header or self.known is None:
                raise DataError(
                    f"{self.table.path} has no column {entry!r}, which is of the signal. Add it."
                )
        return steps

    def _series(self, free: list[int]) -> list[int]:
        """The columns that a header numbers, such as t0, t1 and t2, if those are most."""
        if not self.table.header or self.settings.step_columns == EVERY:
            return []
        forms = {
            at: re.sub(r"-?\d+([.,]\d+)?", "#", self.names[at].casefold())
            for at in sorted({*free} & {*self.numeric})
        }
        counts = Counter(form for form in forms.values() if "#" in form)
        usual = {form for form, count in counts.items() if count >= FEWEST_IN_A_SERIES}
        series = [
            at
            for at, form in forms.items()
            if at >= len(self.table.header) or form in usual or f"{form}#" in usual
        ]
        return series if 2 * len(series) >= len(forms) else []

    def _marks(self, free: list[int], steps: list[int]) -> Sequence[int]:
        """A column for each class, beside steps that a header numbers."""
        if len(beside := {*free} - {*steps}) < 2 or not self._series(free):
            return ()
        if sum({*self._cells(at)} <= {"0", "1", ""} for at in beside) < 2:
            return ()
        found = find_labels(self.table, {*range(len(self.names))} - beside, self.known).places
        return found if len(found) > 1 else ()

    def _label(self, free: list[int], steps: list[int]) -> list[int]:
        """The one column beside the signal, or else one of its ends."""
        beside = [at for at in sorted({*free} - {*steps}) if any(self._cells(at))]
        plain = [at for at in beside if not self._keeps_books(at)]
        beside = plain or [at for at in beside if 2 * len({*self._cells(at)}) <= len(self.body)]
        is_told = beside and (self._listed() or self._series(free) or beside[0] == free[0])
        ends = [] if is_told or not steps else self._ends(free, steps)
        if any(at not in self.numeric for at in beside):
            ends = [at for at in ends if self._stands_apart(at, steps)]
        if self.known and (own := [at for at in beside if self._holds_classes(at)]):
            return own[:1]
        if not self.needs_labels:
            return [at for at in ends if self._leads(at, len(steps))][:1]
        likely = sorted(ends + [at for at in beside if not self._fraction(at)])
        # Where no name tells, the label comes first, unless words come later.
        if len({name.rstrip("0123456789") for name in self.names}) == 1:
            later = [at for at in likely[1:] if at not in self.numeric or at in ends]
            likely = likely[:1] + later
        self._require_one(likely, free)
        return likely[:1]

    def _ends(self, free: list[int], steps: list[int]) -> list[int]:
        """The first column may be the label if it is whole, and the last if it stands apart."""
        first = [at for at in steps[:1] if at == free[0] and not self._fraction(at)]
        is_last = len(steps) > 3 and steps[-1] == free[-1] and not self._fraction(steps[-1])
        last = steps[-1:] if is_last and all(self._cells(steps[-1])) else []
        if self.known:
            own = [at for at in first + last if self._holds_classes(at)]
            own.sort(key=lambda at: not self._stands_apart(at, steps))
            if self.known.steps == len(steps):
                return [at for at in own[:1] if self.needs_labels and self._stands_apart(at, steps)]
            if own:
                return own[:1]
        if not (last and self._stands_apart(last[0], steps)):
            return first
        is_label = first and self._stands_apart(first[0], steps) and not self._counts_rows(first[0])
        return first + last if is_label else last

    def _stands_apart(self, at: int, steps: list[int]) -> bool:
        """Whether an end has few values, and is less like its neighbour than that is like its."""
        columns = steps[:3] if at == steps[0] else steps[:-4:-1]
        if len(columns) < 3:
            return True
        own, near, far = np.nan_to_num(self.body.head(5000).matrix(columns, None)).T
        counts = [len(np.unique(column)) for column in (own, near)]
        if len({*self._cells(at)}) < 2 or (counts[0] > len(own) / 2 and (near % 1 == 0).all()):
            return False
        is_far = abs(own - near).mean() > 3 * abs(near - far).mean()
        return bool(is_far or 2 * counts[0] <= counts[1] or (near % 1 != 0).any())

    def _require_one(self, likely: list[int], free: list[int]) -> None:
        path = self.table.path
        if len(likely) > 1 and self.known is None and self.settings.step_columns != EVERY:
            raise DataError(
                f"{path} has no column named label, and its labels could be in the column "
                f"{' or '.join(repr(self.names[at]) for at in likely[:3])}. Choose one:\n"
                + offered_columns("label", likely, self.names)
            )
        if not likely and free and (fraction := self._fraction(free[0])):
            whole = [at for at in free[:300] if self._is_few(at)]
            raise DataError(
                f"{path}, line {fraction[0]:,}, starts with {fraction[1]}, which is not a label. "
                + (
                    f"Choose the column of labels:\n{offered_columns('label', whole, self.names)}"
                    if whole
                    else "Put each row's label first or last."
                )
            )
        if likely and self.known is None and self._counts_rows(likely[0]) and len(free) > 1:
            whole = [at for at in [*free[:300], free[-1]] if self._is_few(at)] or free[1:2]
            raise DataError(
                f"{path} has another value in each row of the column {self.names[likely[0]]!r}, "
                "which is no label. Choose the right one:\n"
                + offered_columns("label", [*dict.fromkeys(whole)], self.names)
            )

    def _is_few(self, at: int) -> bool:
        values = {*self.body.head(5000).values(at)}
        are_whole = not any(FRACTION.fullmatch(plain_number(cell)) for cell in values)
        return are_whole and 2 <= len(values) <= max(len(self.body) / 2, 2)

    def _counts_rows(self, at: int) -> bool:
        return len({*self._cells(at)}) == len(self.body) >= FEWEST_ROWS_TO_JUDGE

    def _leads(self, at: int, count: int) -> bool:
        """Whether the first of so many numbers is a label, in rows that need not have one."""
        assert self.known is not None
        if self.known.steps in (count, count - 1):
            return self.known.steps == count - 1
        return self._holds_classes(at)

    def _cells(self, at: int) -> list[str]:
        if at not in self._read:
            cells = self.body.values(at)
            spelled = {cell: plain_number(cell) for cell in {*cells}}
            self._read[at] = [spelled[cell] for cell in cells]
        return self._read[at]

    @cached_property
    def _read(self) -> dict[int, list[str]]:
        return {}

    def _holds_classes(self, at: int) -> bool:
        classes = {*map(label_key, self.known.classes if self.known else ())}
        cells = {*map(label_key, {*self._cells(at)})}
        return classes.issuperset(cells - {"", "-1"}) and bool(classes & cells)

    def _fraction(self, at: int) -> tuple[int, str] | None:
        """The line and the cell of the first value that is not whole."""
        for body in self.body.head(100), self.body:
            cells = body.values(at)
            if odd := {cell for cell in {*cells} if FRACTION.fullmatch(plain_number(cell))}:
                row = next(row for row, cell in enumerate(cells) if cell in odd)
                return body.lines[row], cells[row]
        return None

    def _tell_of(self, left_out: list[int]) -> None:
        if names := [repr(self.names[at]) for at in left_out if at in self.numeric]:
            log.warning(
                "%s: left out of the signal: %s. If one holds groups, pass --data.group-column. "
                "To keep them in, pass --data.step-columns all.",
                *(self.table.path, ", ".join(names)),
            )

    def _require_steps(self, steps: list[int]) -> None:
        """Refuse a column at either end that no name gives away, and that is unlike the rest."""
        if len(self.body) < FEWEST_ROWS_TO_JUDGE or len(steps) < 4:
            return
        inner = [self._values(at) for at in steps[1:-1][:: max(len(steps) // 8, 1)]]
        for at, rest in (steps[0], steps[1:]), (steps[-1], steps[:-1]):
            if fault := _unlike(self._values(at), inner, has_name=bool(self.table.header)):
                raise DataError(
                    f"{self.table.path} has the column {self.names[at]!r}, which {fault}, "
                    "unlike the rest. It may be an id, a time or a group.\nTo leave it out:\n"
                    + offered("step_columns", [f"{self.names[rest[0]]}:{self.names[rest[-1]]}"])
                    + f"\nTo keep it in:\n{offered('step_columns', EVERY)}"
                )

    def _values(self, at: int) -> Array:
        values = self.body.matrix([at], None)
        return np.extract(np.isfinite(values), values)


def _rises(values: Array) -> bool:
    changes = np.diff(values)
    return bool((changes >= 0).all() and np.count_nonzero(changes) >= FEWEST_ROWS_TO_JUDGE - 1)


def _unlike(own: Array, others: Sequence[Array], *, has_name: bool) -> str | None:
    """How a column differs. One with a name of its own may well have units of its own."""
    if len(own) < FEWEST_ROWS_TO_JUDGE or not np.ptp(own) or not len(rest := np.hstack(others)):
        return None
    if _rises(own) and not any(map(_rises, others)):
        return "rises from row to row"
    if has_name:
        return None
    if (own % 1 == 0).all() and (rest % 1 != 0).mean() > 0.9:
        return "holds whole numbers"
    is_far = np.median(abs(own - np.median(rest))) > 5 * np.ptp(rest) > 0
    return "holds far larger numbers" if is_far else None
