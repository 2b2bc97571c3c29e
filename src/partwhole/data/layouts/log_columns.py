"""Which columns of a log are its channels, its clock, and the names of its recordings."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.layouts.columns import ROLES, columns_of, named_column, place_of, span_of
from partwhole.data.layouts.label_columns import LIKELY
from partwhole.data.layouts.signal_columns import keeps_books, spaced
from partwhole.data.layouts.signal_labels import EVERY
from partwhole.data.readers.tables import Table
from partwhole.errors import DataError
from partwhole.settings import DataSettings

NUMBERED = r"( ?(id|no|nr|num|number|name|idx|index))?"
TIME = re.compile(
    r"(.* )?(time|timestamp|datetime|date|seconds?|secs?|millis\w*|elapsed)( .*)?|t|ts|ms"
    rf"|(time ?step|time ?point|step|frame|tick|measurement|sample|reading){NUMBERED}"
)
RECORDING = re.compile(
    r"id|(recording|record|rec|series|sequence|seq|trial|session|run|segment|experiment|exp|case"
    rf"|instance|clip|take|file|signal|window|unit|sample|example|repetition|rep|device){NUMBERED}"
)
PERSON = re.compile(rf"(user|wearer|person|volunteer){NUMBERED}")
CHANNEL = re.compile(rf"(channel|dim|dimension|variable|sensor|axis|kind|feature){NUMBERED}")
FEW_CHANNELS = 32


@dataclass(frozen=True)
class LogColumns:
    table: Table
    settings: DataSettings

    @cached_property
    def _words(self) -> list[str]:
        return [*map(spaced, self.table.header)]

    @cached_property
    def _roles(self) -> dict[str, list[int]]:
        found = columns_of(self.table.header, self.settings)
        for role in ROLES:
            named = named_column(self.settings, role)
            if named and (at := place_of(named, self.table.names)) is not None:
                found[role] = [at]
        return found

    def _named(self, pattern: re.Pattern[str]) -> list[int]:
        taken = {at for role in ROLES for at in self._roles.get(role, ())}
        words = enumerate(self._words)
        return [at for at, own in words if pattern.fullmatch(own) and at not in taken]

    def _variety(self, at: int) -> float:
        """The share of the rows that have a value of their own."""
        return len({*self.table.body.column(at)}) / max(len(self.table.body), 1)

    def _changes(self, at: int) -> float:
        cells = np.array(self.table.body.head(5000).column(at))
        return float((cells[1:] != cells[:-1]).sum() / max(len(cells) - 1, 1))

    @property
    def may_be_log(self) -> bool:
        return self.table.body.width <= FEW_CHANNELS or bool(self._named(TIME))

    @cached_property
    def people(self) -> list[int]:
        return self._roles.get("group", [])[:1] or self._named(PERSON)[:1]

    @cached_property
    def recordings(self) -> list[int]:
        named = self._named(RECORDING)
        is_clock = [at for at in named if at in self._named(TIME) and self._changes(at) > 0.5]
        return [at for at in named if at not in is_clock and self._variety(at) <= 0.25]

    @property
    def keys(self) -> list[int]:
        """Together they tell one recording from another."""
        return self.people + self.recordings

    @cached_property
    def time(self) -> int | None:
        """Without a header, a column that almost always rises."""
        if self.table.header:
            clocks = [at for at in self._named(TIME) if at not in self.recordings]
            return max(clocks, key=self._changes, default=None)
        if len((first := self.table.body.head(5000)).numeric) < 2:
            return None
        rises = (np.diff(first.matrix(first.numeric[:4], None), axis=0) > 0).sum(0)
        return next(
            (first.numeric[at] for at in np.flatnonzero(rises > 0.9 * len(first)).tolist()), None
        )

    def times(self) -> Array | None:
        """As numbers, where the clock has no gaps, and is in numbers or from the year down."""
        if self.time is None:
            return None
        if self.time in self.table.body.head(100).numeric:
            times = self.table.body.matrix([self.time], None)[:, 0]
            return times if np.isfinite(times).all() else None
        cells = self.table.body.column(self.time)
        is_sortable = re.match(r"\d{4}-\d\d-\d\d|\d\d:\d\d", cells[0])
        return np.unique(cells, return_inverse=True)[1] if is_sortable and all(cells) else None

    @cached_property
    def tidy(self) -> int | None:
        """The column that names each row's channel, where all values share one column."""
        named = [at for at in self._named(CHANNEL) if self._variety(at) <= 0.25]
        values = [at for at, words in enumerate(self._words) if words in ("value", "val")]
        return named[0] if named and values and self.time is not None else None

    @cached_property
    def channels(self) -> list[int]:
        names, wanted = self.table.names, self.settings.step_columns
        if self.tidy is not None:
            return [at for at, words in enumerate(self._words) if words in ("value", "val")][:1]
        if wanted and wanted != EVERY and (self.table.header or wanted[0][0].isdigit()):
            return [at for entry in wanted for at in self._listed(entry)]
        named = {at for places in self._roles.values() for at in places}
        taken = {*named, *self.keys, self.time, *self._named(TIME), *self._named(RECORDING)}
        free = [at for at in self.table.body.head(5000).numeric if at not in taken and names[at]]
        return [at for at in free if not keeps_books(names[at]) and not self._describes(at)]

    def _listed(self, entry: str) -> range:
        if (span := span_of(entry, self.table.names)) is None:
            raise DataError(
                f"{self.table.path} has no column {entry!r}, which is a channel. Add it."
            )
        return span

    def _describes(self, at: int) -> bool:
        """Whole numbers that seldom change are a label or an id, and no measurement."""
        values = self.table.body.matrix([at], None)[:, 0]
        values = values[~np.isnan(values)]
        if (values % 1 != 0).any() or np.count_nonzero(np.diff(values)) > len(values) / 4:
            return False
        name = self.table.names[at].casefold()
        return bool(not values.size or np.ptp(values) or (name != "y" and LIKELY.fullmatch(name)))

    @property
    def taken(self) -> set[int]:
        """Those that hold no label."""
        own = {*self.channels, *self.recordings, *self._named(PERSON), *self._named(TIME)}
        return own | {at for at in (self.time, self.tidy) if at is not None}

    @property
    def told(self) -> dict[str, str]:
        clock = [] if self.time is None else [self.time]
        roles = {"channels": self.channels, "time": clock, "recording": self.keys}
        names = self.table.names
        return {role: ", ".join(names[at] for at in own) for role, own in roles.items() if own}
