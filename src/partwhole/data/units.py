"""Telling measurements in other units than a run was trained on."""

from collections.abc import Sequence

import numpy as np

from partwhole.data.collection import Array, Collection
from partwhole.errors import DataError, listed

Limits = Sequence[Sequence[float]]
"""For each channel: the lowest value, the highest, and the least that one item's values span."""

GROSS = 25
"""One item may reach so many times as far from the middle, or span so many times less."""
USUAL, FEWEST = 2.5, 5
"""Of a few items or more, most must span within this factor, with their middles in the range."""


def limits_of(ranges: Array, collection: Collection) -> Limits:
    """From the lowest and highest values [items, channels, 2] of the data that a run is made on.

    They cover a stray item of a split that the user holds out, which changes no score.
    """
    is_held = np.array([item.split != "train" for item in collection.items])
    limits = _limits(ranges if is_held.all() else ranges[~is_held])
    for split in "validation", "test":
        if (own := collection.indices(split)) and _odd(ranges[own], limits).mean() > 0.5:
            require_units(ranges[own], limits, collection.subset(own))
    return _limits(ranges[~is_held | _odd(ranges, limits, together=False) | is_held.all()])


def require_units(
    ranges: Array, limits: Limits | None, collection: Collection, *, may_be_faint: bool = False
) -> None:
    """An image `may_be_faint`, as a dark frame is, unless most are."""
    if limits is None or not (is_odd := _odd(ranges, limits, may_be_faint=may_be_faint)).any():
        return
    odd = np.flatnonzero(is_odd).tolist()
    lines = [f"{collection.items[at].name}: {_told(ranges[at])}" for at in odd]
    raise DataError(
        f"{collection.name} has items that seem to be in other units than the training data, which "
        f"has the range {_told(np.array(limits)[:, :2])}:\n{listed(lines, 3)}\n"
        "Give them in the same units. If they are, pass --data.any-units, or in Python give "
        "run.read(inputs, any_units=True)."
    )


def _limits(ranges: Array) -> Limits:
    spans = np.ptp(ranges, axis=2)
    least = np.where(spans.any(0), spans.min(0, where=spans > 0, initial=np.inf), 0)
    return np.stack([ranges.min((0, 2)), ranges.max((0, 2)), least], 1).tolist()  # type: ignore[no-any-return]


def _odd(
    ranges: Array, limits: Limits, *, may_be_faint: bool = False, together: bool = True
) -> Array:
    """A flat item is the same in any units, and a channel that was always flat shows none."""
    low, high, least = np.array(limits, float).T
    spans, width = np.ptp(ranges, axis=2), np.where(high > low, high - low, np.inf)
    offsets = ranges - ((low + high) / 2)[:, None]
    shrinkage = least / np.where(spans, spans, np.inf)
    is_faint = (shrinkage > GROSS).any(1)
    is_odd = (abs(offsets).max(2) > GROSS * width / 2).any(1)
    if not may_be_faint or is_faint.mean() > 0.5:
        is_odd |= is_faint
    is_off = (abs(offsets.mean(2)) > width / 2) | (np.maximum(spans / width, shrinkage) > USUAL)
    if together and len(ranges) >= FEWEST and is_off.any(1).mean() > 0.5:
        is_odd |= is_off.any(1)
    return np.asarray(is_odd)


def _told(ranges: Array) -> str:
    return ", ".join(f"{low:g} to {high:g}" for low, high in ranges[:3]) + ", ..." * (
        len(ranges) > 3
    )


def need_doubles(low: Array | float, high: Array | float) -> bool:
    """Whether values lie so far from zero that float32 would lose their differences."""
    return bool(np.any((np.maximum(np.abs(low), np.abs(high)) > 100 * (high - low)) & (high > low)))
