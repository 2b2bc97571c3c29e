"""A few bytes that know an item again, in another file, type or scale.

A key is a hash of the exact values. A sketch is 128 bits of a descriptor x, by the universal
quantiser of Boufounos (2012):

    bit[i] = floor(a[i] · x / step + u[i]) mod 2

The share of bits in which two sketches differ grows with the distance between their descriptors up
to about one step, and is a half beyond. So a sketch finds what is near, and tells nothing else.
Runs store both, so neither may ever change.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.units import need_doubles

BITS, MOST_DIFFERING = 128, 16
STEP = 6.4
"""In radii. Two descriptors that lie one radius apart then differ in `MOST_DIFFERING` bits."""
ORDERS, WINDOW, ITEMS_AT_ONCE = 16, 2, 1024
NO_PAIRS = np.empty((0, 2), int)


def key_of(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def values_key(values: Array) -> int:
    """The same for any type that holds these values, to the precision of float32."""
    if values.dtype != np.uint8:
        is_far = values.size and need_doubles(float(values.min()), float(values.max()))
        values = values.astype("<f8" if is_far else "<f4") + 0  # Without negative zeros.
    return key_of(str(values.shape).encode() + values.tobytes())


def values_keys(block: Array) -> Array:
    """That of each array in a block of floats."""
    rows = block.reshape(len(block), -1)
    low, high = rows.min(1), rows.max(1)
    if need_doubles(low, high):
        return np.array([*map(values_key, block)], np.uint64)
    shape = str(block.shape[1:]).encode()
    digests = [hashlib.sha256(shape + row.data).digest() for row in rows.astype("<f4") + 0]
    return np.frombuffer(b"".join(digests), "<u8")[::4].astype(np.uint64)


@cache
def _uniform(name: str, count: int) -> Array:
    """Numbers from 0 to 1 that no release of a library can change."""
    levels = np.frombuffer(hashlib.shake_128(name.encode()).digest(2 * count), "<u2")
    return (levels.astype(np.float64) + 0.5) / 2**16


@dataclass(frozen=True)
class Signatures:
    keys: Array
    """[items] of uint64."""
    sketches: dict[float, Array] = field(default_factory=dict)
    """[items, 2] of uint64 for each radius, rising."""
    _pairs: dict[float, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls, keys: Array, describe: Callable[[slice], Array], radii: Sequence[float]
    ) -> "Signatures":
        """`describe` gives the descriptors of some items. One of zeros is near nothing."""
        sketches = {radius: np.stack([keys, ~keys], 1) for radius in radii}
        for start in range(0, len(keys), ITEMS_AT_ONCE):
            rows = describe(some := slice(start, start + ITEMS_AT_ONCE))
            planes = (_uniform("planes", rows.shape[1] * BITS) - 0.5).reshape(-1, BITS) * 12**0.5
            along, is_shaped = rows @ planes.astype(rows.dtype), rows.any(1)
            for radius, sketch in sketches.items():
                steps = along / (STEP * radius) + 2 * _uniform("dither", BITS)
                parities = np.floor(steps, out=steps).astype(np.int64).astype(np.uint8)
                bits = np.packbits(parities & 1, 1).view("<u8")
                sketch[some][is_shaped] = bits[is_shaped]
        return cls(keys, sketches)

    def same(self) -> Array:
        """Pairs [pairs, 2] that join the items of each key."""
        _, firsts, places = np.unique(self.keys, return_index=True, return_inverse=True)
        pairs = np.stack([firsts[places], np.arange(len(places))], 1)
        return np.compress(pairs[:, 0] != pairs[:, 1], pairs, 0)

    def near(self, radius: float) -> Array:
        """Pairs of items with different keys that are within about `radius`.

        Of a crowd of such items, each is paired with only some.
        """
        if radius not in self._pairs:
            distinct = np.unique(self.keys, return_index=True)[1]
            pairs = np.sort(distinct[near_pairs(self.sketches[radius][distinct])], 1)
            numbers = np.unique(pairs[:, 0] * len(self.keys) + pairs[:, 1])
            self._pairs[radius] = np.stack(np.divmod(numbers, len(self.keys)), 1)
        return self._pairs[radius]


def near_pairs(stored: Array, queries: Array | None = None) -> Array:
    """Pairs of a query and a stored sketch that differ in few bits, some of them repeated.

    Sketches are sorted in several orders of their bits, and only neighbours are compared, which
    takes linear time. Without `queries`, the stored sketches are paired among themselves.
    """
    found = [NO_PAIRS]
    for number in range(ORDERS if len(stored) else 0):
        ranks = _shuffled(stored, number)
        order = np.argsort(ranks)
        if queries is None:
            sides = [(order[step:], order[:-step]) for step in range(1, WINDOW + 1)]
        else:
            asked = np.argsort(own := _shuffled(queries, number))
            places = np.searchsorted(ranks[order], own[asked])
            sides = [(asked, order.take(places + s, mode="clip")) for s in range(-WINDOW, WINDOW)]
        for a, b in sides:
            first = (stored if queries is None else queries).take(a, 0)
            counts = np.bitwise_count(first ^ stored.take(b, 0))
            is_near = counts[:, 0] + counts[:, 1] <= MOST_DIFFERING
            found.append(np.stack([a[is_near], b[is_near]], 1))
    return np.concatenate(found)


def _shuffled(sketches: Array, number: int) -> Array:
    """64 of the bits, with others in front for each `number`."""
    mask, turn = np.uint64(key_of(bytes([number]))), 1 + 62 * number // ORDERS
    chosen = (sketches[:, 0] & mask) | (sketches[:, 1] & ~mask)
    return np.bitwise_or(chosen << np.uint64(turn), chosen >> np.uint64(64 - turn))  # type: ignore[no-any-return]
