"""Copies and likeness among signals."""

from collections.abc import Sequence

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.leakage.alignment import fisher
from partwhole.data.leakage.copies import are_of_a_look
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.likeness import in_pieces
from partwhole.data.leakage.signatures import Signatures, values_key

PLACES, RADII = 128, (0.02, 0.06, 0.18)
LEAST_FREEDOM, PLAIN_SCALE = 6, 30
"""A pure wave or one pulse has few degrees of freedom, and another may lie near it by chance.
Distances between such signals count so many times, which leaves room for rounding alone."""
LARGEST_DISTANCE = 0.1


def signal_signatures(signals: Sequence[Array]) -> Signatures:
    keys = np.array([values_key(signal) for signal in signals], np.uint64)
    return Signatures.of(keys, lambda some: _descriptors(signals[some]), RADII)


def signal_copies(signals: Sequence[Array], signatures: Signatures) -> Array:
    """The same, but for rounding, and where there is detail to tell by, gain and slight noise."""

    def are_same(a: int, b: int) -> bool:
        if signals[a].shape != signals[b].shape:
            return False
        gaps = np.linalg.norm(_changes(signals[a]) - _changes(signals[b]), axis=1)
        return bool(gaps.max() < LARGEST_DISTANCE)

    near = signatures.near(RADII[-1])
    is_copy = np.array([are_same(a, b) for a, b in near.tolist()], bool)
    for at in np.split(np.flatnonzero(is_copy), range(4096, int(is_copy.sum()), 4096)):
        first, second = (_descriptors([signals[i] for i in side.tolist()]) for side in near[at].T)
        is_copy[at] = np.linalg.norm(first - second, axis=1) < LARGEST_DISTANCE
    is_copy &= ~are_of_a_look(near, is_copy, len(signals))
    return np.concatenate([signatures.same(), near[is_copy]])


def signal_likenesses(signals: Sequence[Array]) -> list[Likeness]:
    """The best correlation at any delay."""

    def spectra(indices: Array) -> Array:
        return np.fft.rfft(_unit(np.array([_outline(signals[at]) for at in indices.tolist()])))

    def measure(a: Array, b: Array) -> Array:
        return fisher(np.fft.irfft(spectra(a) * spectra(b).conj()).max(1))

    return [Likeness(in_pieces(measure), is_costly=True)]


def _unit(rows: Array) -> Array:
    return np.divide(rows, np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300))  # type: ignore[no-any-return]


def _changes(signal: Array) -> Array:
    """From step to step, where two recordings of a wave differ most. Each channel has length 1."""
    return _unit(signal[:, 1:] - signal[:, :-1])


def _outline(signal: Array) -> Array:
    """The channels end to end, each about its mean, as the means of equal stretches."""
    sums = np.append(0, _unit(signal - signal.mean(1, keepdims=True)).cumsum())
    ends = np.interp(np.linspace(0, signal.size, PLACES + 1), np.arange(len(sums)), sums)
    return np.asarray(np.diff(ends))


def _descriptors(signals: Sequence[Array]) -> Array:
    """Some of the changes. A plain signal has its size and level too, which may be its class."""
    rows, extents = np.zeros((len(signals), PLACES)), np.zeros((len(signals), 2))
    for row, extent, signal in zip(rows, extents, signals, strict=True):
        changes = _changes(signal).ravel()
        some = changes[:: len(changes) // PLACES or 1][:PLACES]
        row[: len(some)] = some
        if span := signal.max() - signal.min():
            extent[:] = np.log(span), np.arcsinh(signal.mean() / span)
    rows = _unit(rows)
    sharpest = np.maximum((rows**4).sum(1), (_unit(abs(np.fft.rfft(rows))) ** 4).sum(1))
    is_plain = (sharpest * LEAST_FREEDOM > 1)[:, None]
    return np.hstack([rows, extents * is_plain]) * np.where(is_plain, PLAIN_SCALE, 1.0)
