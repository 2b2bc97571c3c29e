"""Which columns of a table are a signal's steps, and in which order."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from partwhole.data.collection import Array, natural_order
from partwhole.data.layouts.annotations import role_columns
from partwhole.data.layouts.columns import (
    BY_PLACE,
    ROLES,
    columns_of,
    heading,
    is_turned_off,
)
from partwhole.data.layouts.label_columns import named_range
from partwhole.data.layouts.signal_labels import EVERY, FEWEST_ROWS_TO_JUDGE, SignalLabels
from partwhole.errors import DataError, log, offered

ROW_NAMES = {"id", "index", "unnamed0", "name", "row"}
ROW = "sample|record|recording|row|trial|run|session|batch|case|item|file|signal|user|fold|serial"
BOOKKEEPING = re.compile(
    rf"(.* )?(id|idx|index|name|timestamp)|({ROW}) ?(id|no|nr|num|number)?|no|nr|number|time|date"
    "|datetime"
)
"""The name of a column that tells which row this is, and not what was measured."""
FEWEST_IN_A_SERIES = 3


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
class Columns(SignalLabels):
    def layout(self) -> Layout:
        is_bare = self.known and not self.table.header and len(self.names) == self.known.steps
        if is_bare and not self.needs_labels and len(self.numeric) == len(self.names):
            return Layout({}, (), [*self.numeric])
        labels: Sequence[int] = named_range(self.table, self.settings)
        roles = self._roles(ROLES[1:] if labels else ROLES)
        named = columns_of(self.table.header, self.settings).values()
        taken = {*labels, *roles.values(), *(at for places in named for at in places)}
        free = [at for at in range(len(self.names)) if at not in taken and not self._names_rows(at)]
        while free and free[-1] not in self.numeric and not any(self.cells(free[-1])):
            free.pop()
        listed = self._listed() or self._series(free)
        steps = listed or [at for at in free if at in self.numeric and not self._keeps_books(at)]
        is_by_place = BY_PLACE.fullmatch(self.settings.label_column or "")
        if is_by_place and self.known and len(steps) + 1 == self.known.steps and "label" in roles:
            steps = sorted([*steps, roles.pop("label")])  # These rows have no label.
        elif "label" in roles:
            labels = [roles["label"]]
        elif not labels and not is_turned_off(self.settings, "label"):
            books, marks = [*filter(self._keeps_books, free)], listed and self.marks(free, steps)
            labels = marks or self.label(free, steps, books, are_named=bool(listed))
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
