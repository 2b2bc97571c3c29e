"""A table with a signal on each row, and its label in one of the columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from partwhole.data.collection import Account, Array, Collection, Item, Known, labelled_if_possible
from partwhole.data.kinds.base import Kind
from partwhole.data.layouts.annotations import Annotations, described
from partwhole.data.layouts.label_columns import LabelColumns
from partwhole.data.layouts.place import Place
from partwhole.data.layouts.signal_columns import Columns

Shaping = Callable[[Array, list[str]], Sequence[Array]]
"""From the numbers [rows, columns] and the columns' names to each row's item."""


def read_signal_table(place: Place, kind: type[Kind], known: Known | None) -> Collection:
    def signals(rows: Array, names: list[str]) -> Sequence[Array]:
        channels = _channels(names) if not known or known.channels != 1 else None
        return without_padding(rows) if channels is None else [*map(upright, rows[:, channels])]

    return read_rows(place, known, "a table with a signal on each row", signals)


def read_rows(place: Place, known: Known | None, layout: str, shaping: Shaping) -> Collection:
    """It settles the settings that read another table's columns in the same order."""
    table, settings = place.numbers, place.settings
    roles, labels, steps, stored = Columns(table, settings, known).layout()
    names = [table.names[at] for at in steps]
    is_bare = not table.header and len(settings.step_columns or ()) == len(steps)
    contents = shaping(
        table.body.matrix(steps, table.path),
        list(settings.step_columns or ()) if is_bare else names,
    )
    notes = labelled_if_possible(
        lambda: described(table, roles, LabelColumns(labels), settings, known), Annotations(), known
    )
    told = f"{names[0]} to {names[-1]} ({len(names):,})" if names else "none"
    items, account = notes.on(
        [*map(Item, range(len(contents)), contents)],
        range(len(contents)),
        table,
        Account(layout, columns={"values": told}, is_of_one_kind=True),
    )
    if table.header and not stored and _channels(names) is not None:
        stored = tuple(names)
    settled = {"step_columns": stored} if stored and not settings.step_columns else {}
    return Collection(place.given, items, settled=settled, account=account)


def without_padding(rows: Array) -> list[Array]:
    """Each row, without the missing values at its end."""
    if rows.size and not np.isnan(rows[:, -1]).any():
        return [*rows]
    ends = (~np.isnan(rows) * np.arange(1, 1 + rows.shape[1], dtype=np.int32)).max(1, initial=0)
    return [row[:end] for row, end in zip(rows, ends.tolist(), strict=True)]


def upright(signal: Array) -> Array:
    """[channels, length], padded until its channels are the shorter axis. One channel is a row."""
    if len(signal) == 1:
        return np.ascontiguousarray(signal[0])
    lacking = len(signal) - signal.shape[1]
    padded = (
        np.pad(signal, ((0, 0), (0, lacking)), constant_values=np.nan) if lacking > 0 else signal
    )
    return np.ascontiguousarray(padded)


def _channels(names: Sequence[str]) -> Array | None:
    """The columns [channels, steps] of names such as x0, y0, x1, y1, or t0_ch1."""
    numbers = [[*re.finditer(r"\d+", name)] for name in names]
    if len({*map(len, numbers)}) != 1 or not numbers[0]:
        return None
    counts = [len({own[at][0] for own in numbers}) for at in range(len(numbers[0]))]
    step = max(reversed(range(len(counts))), key=counts.__getitem__)
    channels = defaultdict[str, dict[int, int]](dict)
    for at, (name, own) in enumerate(zip(names, numbers, strict=True)):
        channels[name[: own[step].start()] + "#" + name[own[step].end() :]][int(own[step][0])] = at
    steps = {tuple(sorted(own)) for own in channels.values()}
    has_words = any(re.search(r"[^\W\d_]", name) for name in channels)
    if len(channels) < 2 or len(steps) > 1 or sum(map(len, channels.values())) < len(names):
        return None
    order = steps.pop()
    is_grid = has_words and len(order) > 2
    return np.array([[own[n] for n in order] for own in channels.values()]) if is_grid else None
