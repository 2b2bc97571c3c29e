"""Copies and likeness among signals."""

from collections.abc import Iterable

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.leakage.alignment import fisher
from partwhole.data.leakage.copies import are_of_a_look
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.likeness import in_pieces
from partwhole.data.leakage.signatures import Signatures, values_keys
from partwhole.data.stacks import Stacks, blocks_of

PLACES, RADII = 128, (0.02, 0.06, 0.18)
LEAST_FREEDOM, PLAIN_SCALE = 6, 30
"""A pure wave or one pulse has few degrees of freedom, and another may lie near it by chance.
Distances between such signals count so many times, which leaves room for rounding alone."""
LARGEST_DISTANCE = 0.1


def signal_signatures(signals: Stacks) -> Signatures:
    keys = signals.each(values_keys)
    return Signatures.of(keys, lambda some: _descriptors(signals.within(some)), RADII)


def signal_copies(signals: Stacks, signatures: Signatures) -> Array:
    """The same, but for rounding, and where there is detail to tell by, gain and slight noise."""

    def are_same(a: int, b: int) -> bool:
        if signals[a].shape != signals[b].shape:
            return False
        gaps = np.linalg.norm(_changes(signals[a]) - _changes(signals[b]), axis=1)
        return bool(gaps.max() < LARGEST_DISTANCE)

    near = signatures.near(RADII[-1])
    is_copy = np.array([are_same(a, b) for a, b in near.tolist()], bool)
    for at in filter(len, np.split(np.flatnonzero(is_copy), range(4096, is_copy.sum(), 4096))):
        first, second = (
            _descriptors(blocks_of(signals[i] for i in side.tolist())) for side in near[at].T
        )
        is_copy[at] = np.linalg.norm(first - second, axis=1) < LARGEST_DISTANCE
    is_copy &= ~are_of_a_look(near, is_copy, len(signals))
    return np.concatenate([signatures.same(), near[is_copy]])


def signal_likenesses(signals: Stacks) -> list[Likeness]:
    """The best correlation at any delay."""

    def spectra(indices: Array) -> Array:
        return np.fft.rfft(_unit(np.array([_outline(signals[at]) for at in indices.tolist()])))

    def measure(a: Array, b: Array) -> Array:
        return fisher(np.fft.irfft(spectra(a) * spectra(b).conj()).max(1))

    return [Likeness(in_pieces(measure), is_costly=True)]


def _unit(rows: Array) -> Array:
    return np.divide(rows, np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-300))  # type: ignore[no-any-return]


def _changes(signal: Array) -> Array:
    """From step to step, where two recordings of a wave differ most. Each channel has length 1."""
    return _unit(signal[..., 1:] - signal[..., :-1])


def _outline(signal: Array) -> Array:
    """The channels end to end, each about its mean, as the means of equal stretches."""
    sums = np.append(0, _unit(signal - signal.mean(1, keepdims=True)).cumsum())
    ends = np.interp(np.linspace(0, signal.size, PLACES + 1), np.arange(len(sums)), sums)
    return np.asarray(np.diff(ends))


def _descriptors(blocks: Iterable[Array]) -> Array:
    return np.concatenate([*map(_described, blocks)])


def _described(signals: Array) -> Array:
    """Some of the changes. A plain signal has its size and level too, which may be its class."""
    changes, values = _changes(signals).reshape(len(signals), -1), signals.reshape(len(signals), -1)
    some = changes[:, :: changes.shape[1] // PLACES or 1][:, :PLACES]
    found = np.zeros((len(signals), PLACES + 2))
    found[:, : some.shape[1]] = some
    rows = found[:, :PLACES] = _unit(found[:, :PLACES])
    powers = np.square(rows), np.square(np.fft.rfft(rows).view(float))
    waves = powers[1][:, ::2] + powers[1][:, 1::2]
    waves /= waves.sum(1, keepdims=True).clip(1e-300)
    sharpest = np.maximum(np.vecdot(powers[0], powers[0]), np.vecdot(waves, waves))
    for at in np.flatnonzero(sharpest * LEAST_FREEDOM > 1).tolist():
        if span := np.ptp(values[at]):
            found[at, PLACES:] = np.log(span), np.arcsinh(values[at].mean() / span)
        found[at] *= PLAIN_SCALE
    return found
