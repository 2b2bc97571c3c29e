"""Telling measurements in other units than a run was trained on, each by itself."""

from collections.abc import Sequence

import numpy as np

from partwhole.data.collection import Array, Collection
from partwhole.errors import DataError, listed

Limits = Sequence[Sequence[float]]
"""For each channel: the lowest value, the highest, and the least that one item's values span."""

MARGIN = 5
"""An item may reach so many times as far from the middle, or span so many times less."""


def limits_of(ranges: Array, collection: Collection) -> Limits:
    """From the lowest and highest values [items, channels, 2] of the data that a run is made on.

    They cover a stray held-out item, which changes no score. Many of those are other units.
    """
    is_given = np.array([item.part != "train" for item in collection.items])
    is_odd = _are_odd(
        ranges, limits := _limits(ranges[~is_given] if not is_given.all() else ranges)
    )
    if is_odd.sum() > max(is_given.sum() / 10, 2):
        require_units(ranges, limits, collection)
    return _limits(ranges[~is_given | is_odd]) if is_odd.any() else limits


def require_units(ranges: Array, limits: Limits | None, collection: Collection) -> None:
    if limits is None or not len(odd := np.flatnonzero(_are_odd(ranges, limits))):
        return
    lines = [f"{collection.items[at].name}: {_told(ranges[at])}" for at in odd.tolist()]
    raise DataError(
        f"{collection.name} has items that seem to be in other units than the training data, which "
        f"has the range {_told(np.array(limits)[:, :2])}:\n{listed(lines, 3)}\n"
        "Give them in the same units. If they are, pass --data.any-units."
    )


def _limits(ranges: Array) -> Limits:
    spans = np.ptp(ranges, axis=2)
    least = np.where(spans.any(0), spans.min(0, where=spans > 0, initial=np.inf), 0)
    return np.stack([ranges.min((0, 2)), ranges.max((0, 2)), least], 1).tolist()  # type: ignore[no-any-return]


def _are_odd(ranges: Array, limits: Limits) -> Array:
    """A flat item is the same in any units, and a channel that was always flat shows none."""
    low, high, least = np.array(limits, float).T
    spans, reach = np.ptp(ranges, axis=2), abs(ranges - ((low + high) / 2)[:, None]).max(2)
    is_far = (reach > MARGIN * (high - low) / 2) & (high > low)
    return np.asarray(np.any(is_far | ((spans > 0) & (spans < least / MARGIN)), axis=1))


def _told(ranges: Array) -> str:
    return ", ".join(f"{low:g} to {high:g}" for low, high in ranges[:3]) + ", ..." * (
        len(ranges) > 3
    )


def need_doubles(low: Array | float, high: Array | float) -> bool:
    """Whether values lie so far from zero that float32 would lose their differences."""
    return bool(np.any((np.maximum(np.abs(low), np.abs(high)) > 100 * (high - low)) & (high > low)))
