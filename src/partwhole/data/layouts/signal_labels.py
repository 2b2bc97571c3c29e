"""Which column holds the labels of a table of signals, where no name tells."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partwhole.data.collection import Known
from partwhole.data.layouts.columns import offered_columns
from partwhole.data.layouts.label_columns import find_labels
from partwhole.data.layouts.labels import label_key, plain_number, plain_numbers
from partwhole.data.readers.tables import Body, Table
from partwhole.errors import DataError
from partwhole.settings import DataSettings

EVERY = ("all",)
FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
FEWEST_ROWS_TO_JUDGE = 12


@dataclass(frozen=True)
class SignalLabels:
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

    def marks(self, free: list[int], steps: list[int]) -> Sequence[int]:
        """A column for each class, beside steps that a header numbers."""
        if len(beside := {*free} - {*steps}) < 2:
            return ()
        if sum({*self.cells(at)} <= {"0", "1", ""} for at in beside) < 2:
            return ()
        found = find_labels(self.table, {*range(len(self.names))} - beside, self.known).places
        return found if len(found) > 1 else ()

    def label(
        self, free: list[int], steps: list[int], books: Collection[int], *, are_named: bool
    ) -> list[int]:
        """The one column beside the signal, or else one of its ends, unless the steps `are_named`.

        The columns of `books` are named like ids or times.
        """
        beside = [at for at in sorted({*free} - {*steps}) if any(self.cells(at))]
        plain = [at for at in beside if at not in books]
        beside = plain or [at for at in beside if 2 * len({*self.cells(at)}) <= len(self.body)]
        is_told = beside and (are_named or beside[0] == free[0])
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
        last = steps[-1:] if is_last and all(self.cells(steps[-1])) else []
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
        if len({*self.cells(at)}) < 2 or (counts[0] > len(own) / 2 and (near % 1 == 0).all()):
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
        return len({*self.cells(at)}) == len(self.body) >= FEWEST_ROWS_TO_JUDGE

    def _leads(self, at: int, count: int) -> bool:
        """Whether the first of so many numbers is a label, in rows that need not have one."""
        assert self.known is not None
        if self.known.steps in (count, count - 1):
            return self.known.steps == count - 1
        return self._holds_classes(at)

    def cells(self, at: int) -> list[str]:
        if at not in self._read:
            self._read[at] = plain_numbers(self.body.values(at))
        return self._read[at]

    @cached_property
    def _read(self) -> dict[int, list[str]]:
        return {}

    def _holds_classes(self, at: int) -> bool:
        classes = {*map(label_key, self.known.classes if self.known else ())}
        cells = {*map(label_key, {*self.cells(at)})}
        return classes.issuperset(cells - {"", "-1"}) and bool(classes & cells)

    def _fraction(self, at: int) -> tuple[int, str] | None:
        """The line and the cell of the first value that is not whole."""
        for body in self.body.head(100), self.body:
            cells = body.values(at)
            if odd := {cell for cell in {*cells} if FRACTION.fullmatch(plain_number(cell))}:
                row = next(row for row, cell in enumerate(cells) if cell in odd)
                return body.lines[row], cells[row]
        return None
