"""Which columns of a table are a signal's steps, and which one is its label."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partwhole.data.collection import Array, Known, natural_order
from partwhole.data.layouts.columns import MISSING, ROLES, chosen_columns, columns_of, heading
from partwhole.data.layouts.labels import label_key
from partwhole.data.readers.tables import Rows
from partwhole.errors import DataError, log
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
    steps: list[int]
    names: tuple[str, ...] = ()
    """Of the steps, where only their names can tell their order in another table."""


def label_cell(cell: str) -> str:
    """A label such as 2.0000000e+00 is 2."""
    number = cell.replace(",", ".")
    is_whole = (
        re.fullmatch(r"[-+]?\d+\.\d+(e[-+]?\d+)?", number, re.IGNORECASE)
        and float(number).is_integer()
    )
    return str(int(float(number))) if is_whole else cell


@dataclass(frozen=True)
class Columns:
    path: Path
    header: list[str]
    """Empty if the table has none. Its columns then go by their numbers, from 1."""
    body: Rows
    settings: DataSettings
    known: Known | None

    @cached_property
    def names(self) -> list[str]:
        width = self.body.widths.max()
        return self.header + [str(at + 1) for at in range(len(self.header), width)]

    @cached_property
    def numeric(self) -> dict[int, None]:
        """The columns that have a number, in order."""
        return dict.fromkeys(
            np.flatnonzero(np.bincount(self.body.places[self.body.is_number])).tolist()
        )

    @property
    def needs_labels(self) -> bool:
        return self.known is None or self.known.needs_labels

    def layout(self) -> Layout:
        is_bare = self.known and not self.header and len(self.names) == self.known.steps
        if is_bare and not self.needs_labels and len(self.numeric) == len(self.names):
            return Layout({}, [*self.numeric])
        roles = self._roles()
        taken = {at for places in columns_of(self.names, self.settings).values() for at in places}
        free = [at for at in range(len(self.names)) if at not in taken and not self._names_rows(at)]
        listed = self._listed() or self._series(free)
        steps = listed or [at for at in free if at in self.numeric and not self._keeps_books(at)]
        if "label" not in roles and (label := self._label(free, steps)) is not None:
            roles["label"] = label
        steps = [at for at in steps if at not in roles.values()]
        if self.known is None and self.settings.step_columns is None:
            self._tell_of(sorted({*free} - {*steps, *roles.values()}))
            self._require_steps(steps)
        names = tuple(self.names[at] for at in steps)
        is_numbered = len({re.sub(r"\d+$", "#", name) for name in names}) == 1
        if is_numbered and self.settings.step_columns in (None, EVERY):
            return self._in_order(Layout(roles, steps))
        are_telling = self.header and all(names) and len({*map(heading, names)}) == len(names)
        return Layout(roles, steps, names if are_telling and not listed else ())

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
            raise DataError(f"{self.path} lacks steps after {self.names[steps[gaps.argmax()]]}.")
        is_count = numbers[0] <= 1 and gaps.max() == 1 and not re.search("lag|-", first.lower())
        if steps == found.steps[::-1] and not is_count:
            return found._replace(names=(f"{first}:{last}",))
        return found._replace(steps=steps)

    def _roles(self) -> dict[str, int]:
        try:
            return chosen_columns(self.names, self.settings, ROLES, self.path, self.known)
        except DataError:
            if self.needs_labels:
                raise
            return {}

    def _names_rows(self, at: int) -> bool:
        return heading(self.names[at]) in ROW_NAMES or (at == 0 and not self.names[at])

    def _keeps_books(self, at: int) -> bool:
        words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", self.names[at]).strip().lower()
        return self.settings.step_columns != EVERY and bool(BOOKKEEPING.fullmatch(words))

    def _listed(self) -> list[int]:
        """The columns that `step_columns` gives."""
        if (wanted := self.settings.step_columns) in (None, EVERY):
            return []
        places = {str(at + 1): at for at in range(len(self.names))}
        places |= {heading(name): at for at, name in enumerate(self.header)}
        steps = list[int]()
        for entry in wanted or ():
            ends = [heading(end) for end in ([entry] if entry in self.header else entry.split(":"))]
            if all(end in places for end in ends):
                first, last = places[ends[0]], places[ends[-1]]
                steps += range(first, last + 1) if first <= last else range(first, last - 1, -1)
            elif self.header or self.known is None:
                raise DataError(f"{self.path} has no column {entry!r}, which is of the signal.")
        return steps

    def _series(self, free: list[int]) -> list[int]:
        """The columns that a header numbers, such as t0, t1 and t2, if those are most."""
        if not self.header or self.settings.step_columns == EVERY:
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
            if at >= len(self.header) or form in usual or f"{form}#" in usual
        ]
        return series if 2 * len(series) >= len(forms) else []

    def _label(self, free: list[int], steps: list[int]) -> int | None:
        """The one column beside the signal, or else the first."""
        beside = [at for at in sorted({*free} - {*steps}) if any(self._cells(at))]
        plain = [at for at in beside if not self._keeps_books(at)]
        beside = plain or [at for at in beside if 2 * len({*self._cells(at)}) <= len(self.body)]
        first = [at for at in steps[:1] if at == free[0] and not self._fraction(at)]
        if beside and (self._listed() or self._series(free) or beside[0] == free[0]):
            first = []
        if self.known and (own := [at for at in beside if self._holds_classes(at)]):
            return own[0]
        if not self.needs_labels:
            return next((at for at in first if self._leads(at, len(steps))), None)
        likely = sorted(first + [at for at in beside if not self._fraction(at)])
        # Where no name tells, the label comes first, unless words come later.
        if len({name.rstrip("0123456789") for name in self.names}) == 1:
            likely = likely[:1] + [at for at in likely[1:] if at not in self.numeric]
        if len(likely) > 1 and self.known is None and self.settings.step_columns != EVERY:
            names = " or ".join(repr(self.names[at]) for at in likely[:3])
            raise DataError(
                f"{self.path} has no column named label, and its labels could be in the column "
                f"{names}.\nChoose one, as with --data.label-column {self.names[likely[0]]}"
            )
        if not likely and free and (fraction := self._fraction(free[0])):
            raise DataError(
                f"{self.path}, line {fraction[0]:,}, starts with {fraction[1]}, which is not a "
                "label.\nPut each row's label first, or name its column with --data.label-column."
            )
        if likely and self.known is None and self._counts_rows(likely[0]) and len(free) > 1:
            raise DataError(
                f"{self.path} has another value in each row of the column "
                f"{self.names[likely[0]]!r}, which is no label.\n"
                f"Name the right one, as with --data.label-column {self.names[free[1]]}"
            )
        return next(iter(likely), None)

    def _counts_rows(self, at: int) -> bool:
        return len({*self._cells(at)}) == len(self.body) >= FEWEST_ROWS_TO_JUDGE

    def _leads(self, at: int, count: int) -> bool:
        """Whether the first of so many numbers is a label, in rows that need not have one."""
        assert self.known is not None
        if self.known.steps in (count, count - 1):
            return self.known.steps == count - 1
        return self._holds_classes(at)

    def _cells(self, at: int) -> list[str]:
        return ["" if MISSING.fullmatch(c) else label_cell(c) for c in self.body.column(at)]

    def _holds_classes(self, at: int) -> bool:
        classes = {*map(label_key, self.known.classes if self.known else ())}
        return classes.issuperset(map(label_key, set(self._cells(at))))

    def _fraction(self, at: int) -> tuple[int, str] | None:
        """The line and the cell of the first value that is not whole."""
        rows = zip(self.body.lines, self._cells(at), strict=True)
        return next(((line, cell) for line, cell in rows if FRACTION.fullmatch(cell)), None)

    def _tell_of(self, left_out: list[int]) -> None:
        if names := [repr(self.names[at]) for at in left_out if at in self.numeric]:
            log.warning(
                "%s: left out of the signal: %s. If one holds groups, pass --data.group-column. "
                "To keep them in, pass --data.step-columns all.",
                *(self.path, ", ".join(names)),
            )

    def _require_steps(self, steps: list[int]) -> None:
        """Refuse a column at either end that no name gives away, and that is unlike the rest."""
        if len(self.body) < FEWEST_ROWS_TO_JUDGE or len(steps) < 4:
            return
        inner = [self._values(at) for at in steps[1:-1][:: max(len(steps) // 8, 1)]]
        for at, rest in (steps[0], steps[1:]), (steps[-1], steps[:-1]):
            if fault := _unlike(self._values(at), inner, has_name=bool(self.header)):
                raise DataError(
                    f"{self.path} has the column {self.names[at]!r}, which {fault}, unlike the "
                    "rest of the signal. It may be an id, a time or a group.\nTo leave it out, "
                    f"pass --data.step-columns {self.names[rest[0]]}:{self.names[rest[-1]]}\n"
                    "To keep it in, pass --data.step-columns all"
                )

    def _values(self, at: int) -> Array:
        values = self.body.numbers.gather(self.body.starts[self.body.widths > at] + at).to_numpy()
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
