"""A log: a row for each moment, and a column for each channel."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from partwhole.data.collection import Account, Array, Collection, Item, Known
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.annotations import Annotations, annotate
from partwhole.data.layouts.log_columns import LogColumns
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.signal_tables import upright
from partwhole.data.readers.tables import Table
from partwhole.data.source import numbered
from partwhole.errors import DataError, log, taken_warnings
from partwhole.settings import DataSettings

CHANNEL = re.compile(r"(ch|chan|channel|sensor|emg|eeg|ecg|acc\w*|gyr\w*|axis|dim|lead)\W*\d+")
ROWS_JUDGED, MOST_CHANNELS = 2000, 300
WINDOWS, LONGEST_WHOLE, PIECES = (8, 128), 2048, 5


def is_log(place: Place, known: Known | None) -> bool:
    """Its labels stay the same for many rows, and either a column tells the time or rows follow on
    from one another. A run that took one channel along each row goes on doing so."""
    if place.settings.layout in ("wide", "long"):
        return place.settings.layout == "long"
    with suppress(DataError), taken_warnings():
        top = place.first_rows(20)
        is_narrow = len(top.body) > 3 and top.body.width <= MOST_CHANNELS
        if not (is_narrow and LogColumns(top, place.settings).may_be_log):
            return False
        found = Log(place.first_rows(ROWS_JUDGED), place.settings, known)
        if found.columns.tidy is not None:
            return True
        count = len(found.columns.channels)
        return (not known or known.channels in (None, count)) and found.is_plausible
    return False


def read_log(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    """Each recording is a signal. Long ones, and those of several labels, are cut into windows."""
    if not len(place.listed.body):
        raise DataError(f"{place.path} has a header, and no rows.")
    found = Log(table := place.listed, place.settings, known, place.is_one_of_many)
    window, names = found.window(), found.channel_names
    items, rows = map(list, zip(*found.signals(window), strict=True))
    layout = f"a log, cut into windows of {window:,} rows" if window else "a log of recordings"
    account = Account(layout, columns=found.columns.told, is_of_one_kind=True)
    items, account = found.notes.on(items, rows, table, account)
    if window and not place.settings.window and known is None:
        log.warning(
            "%s is read as a log of %s, in windows of %d rows. For others, pass --data.window. "
            "If each row is a signal, pass --data.layout wide",
            *(table.path, ", ".join(names), window),
        )
    settled = {"layout": "long", "window": window, "step_columns": names if table.header else None}
    return Collection(place.given, items, settled=settled, account=account)


@dataclass(frozen=True)
class Log:
    table: Table
    settings: DataSettings
    known: Known | None
    is_one_group: bool = False

    @cached_property
    def columns(self) -> LogColumns:
        return LogColumns(self.table, self.settings)

    @cached_property
    def notes(self) -> Annotations:
        return annotate(self.table, self.columns.taken, self.settings, self.known)

    @cached_property
    def _names(self) -> list[tuple[str, ...]]:
        """Of each row's recording."""
        keys = [self.table.body.values(at) for at in self.columns.keys]
        return [*zip(*keys, strict=True)] if keys else [()] * len(self.table.body)

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        """In order: a row of the table for each moment, its recording's number, and its values."""
        columns, body = self.columns, self.table.body
        recordings, times = numbered(self._names).numpy(), columns.times()
        order = np.argsort(recordings, kind="stable")
        if times is not None and (columns.recordings or columns.tidy is not None):
            order = np.lexsort((times, recordings))
        values = body.matrix(columns.channels, self.table.path)[order]
        recordings = recordings[order]
        if times is not None:  # A clock that starts again starts a recording.
            is_new = (np.diff(recordings) != 0) | (np.diff(times[order]) < 0)
            recordings = np.append(0, is_new.cumsum())
        if columns.tidy is None:
            return order, recordings, values
        if times is None:
            raise DataError(
                f"{self.table.path} has a row for each channel, and times that are missing or "
                "cannot be ordered.\nGive each row its time, as a number or from the year down."
            )
        is_first = np.append(True, (np.diff(recordings) != 0) | (np.diff(times[order]) != 0))
        places = {name: at for at, name in enumerate(self.channel_names)}
        channels = np.array([places.get(cell, -1) for cell in body.values(columns.tidy)])[order]
        wide = np.full((is_first.sum(), len(places) + 1), np.nan)
        wide[is_first.cumsum() - 1, channels] = values[:, 0]
        return order[is_first], recordings[is_first], wide[:, :-1]

    @cached_property
    def channel_names(self) -> list[str]:
        if self.columns.tidy is None:
            return [self.table.names[at] for at in self.columns.channels]
        found = sorted({*self.table.body.values(self.columns.tidy)})
        return list(self.settings.step_columns or found)

    @cached_property
    def _stretches(self) -> list[tuple[int, int]]:
        """The moments of one recording, label and split."""
        rows, recordings, _ = self._moments
        changes = np.diff(recordings) != 0
        labels = [";".join(names or ()) for names in self.notes.labels]
        for cells in filter(None, (labels, self.notes.splits)):
            changes |= np.diff(numbered([*map(str, cells)]).numpy()[rows]) != 0
        return [*pairwise([0, *(1 + np.flatnonzero(changes)).tolist(), len(rows)])]

    @property
    def is_plausible(self) -> bool:
        columns, values = self.columns, self._moments[2]
        if not columns.channels or len(values) < 4 * len(self._stretches):
            return False
        pieces = [np.nan_to_num(values[start:end]) for start, end in self._stretches]
        spread = sum(np.square(own - own.mean(0)).sum(0) for own in pieces)
        jumps = sum(np.square(np.diff(own, axis=0)).sum(0) for own in pieces)
        is_smooth = len(values) > 30 and bool(np.median(jumps / (spread + 1e-300)) < 1)
        names = [name.casefold() for name in self.channel_names]
        steps = [name for name in names if name[-1:].isdigit() and not CHANNEL.fullmatch(name)]
        are_channels = len(names) <= 6 or (2 * len(steps) < len(names))
        if columns.time is not None and self.table.header:
            return are_channels or is_smooth
        if columns.recordings and are_channels and len(self._stretches) == self._moments[1][-1] + 1:
            return is_smooth or len(names) <= 6
        return is_smooth and are_channels and len(values) >= 16 * len(self._stretches)

    def window(self) -> int | None:
        """None where each recording is one signal."""
        if self.settings.window or (self.known and self.settings.layout == "long"):
            return self.settings.window
        typical = int(np.median([end - start for start, end in self._stretches]))
        is_each_one = len(self._stretches) == self._moments[1][-1] + 1
        if self.known and self.known.steps:
            length = self.known.steps // (self.known.channels or 1)
            return None if is_each_one and typical < 2 * length else length
        if is_each_one and len(self._stretches) >= 8 and typical <= LONGEST_WHOLE:
            return None
        return min(int(np.clip(typical // 4, *WINDOWS)), typical)

    def signals(self, window: int | None) -> Iterator[tuple[Item, int]]:
        """Each with a row that describes it. What is left at the end of a stretch is no signal."""
        rows, _, values = self._moments
        stretches, lines = self._stretches, self.table.body.lines
        if window and all(end - start < window for start, end in stretches):
            if not self.known:
                raise DataError(
                    f"{self.table.path} keeps no label for {window:,} rows on end. Pass:\n"
                    f"  --data.window {max(end - start for start, end in stretches) // 2 or 1}"
                )
            window = None
        pieces = self._pieces(window)
        for start, end in stretches:
            starts = range(start, end - window + 1, window) if window else [start]
            for at, first in enumerate(starts):
                last = first + window if window else end
                name = " ".join(self._names[rows[first]])
                told = f"lines {lines[rows[first]]} to {lines[rows[last - 1]]}"
                # A group is named by its content, which no other file shares by chance.
                since = starts[at - at % -(-len(starts) // pieces)]
                since *= not self.is_one_group
                own = hashlib.sha256(values[since : since + 8].tobytes()).hexdigest()[:12]
                group = self._group(rows[first], window) or (own if window else None)
                content = upright(values[first:last].T)
                yield Item(name if name and not window else told, content, group=group), rows[first]
        if lost := window and sum((end - start) % window for start, end in stretches):
            log.warning("Left out %s rows of %s that fill no window.", f"{lost:,}", self.table.path)

    def _group(self, row: int, window: int | None) -> str:
        names = dict(zip(self.columns.keys, self._names[row], strict=True))
        chosen = self.columns.people or (self.columns.recordings if window else ())
        return " ".join(names[at] for at in chosen).casefold()

    def _pieces(self, window: int | None) -> int:
        """Into how many groups a stretch is cut, where a class has too few to be split."""
        if not window or self.is_one_group or self.columns.keys or not self.notes.labels:
            return 1
        rows = self._moments[0]
        labels = [self.notes.labels[rows[a]] for a, b in self._stretches if b - a >= window]
        if min(Counter(map(str, labels)).values()) >= 3:
            return 1
        if self.known is None:
            log.warning(
                "%s has under three recordings of some class, so pieces of one recording are on "
                "both sides of the split, which flatters the scores. Record more.",
                self.table.path,
            )
        return PIECES
