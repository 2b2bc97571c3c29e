"""Which value is white in a picture. Each one tells for itself, whatever comes with it."""

import numpy as np

from partwhole.data.collection import Array

WHITE = {np.dtype(bool): 1, np.dtype(np.uint8): 255, np.dtype(np.uint16): 65535}
DIMMEST_16_BITS = 2**13
"""Values of 16 bits that stay under this are of 12 bits or fewer, and no picture's."""


def apparent_whites(low: Array, high: Array) -> Array:
    """1 or 255 where these values can be a picture's, with room for overshoot, and else 0."""
    as_bytes = (low >= -32) & (high >= 32) & (high <= 287)
    return np.where((low >= -0.25) & (high <= 1.25), 1, 255 * as_bytes)


def whites(
    dtype: np.dtype, ranges: Array, trained: int | None = None, faintest: float | None = None
) -> Array:
    """For each picture's lowest and highest value [items, 2], its white, or 0 if it has none.

    A run that was `trained` on floats keeps their white for any picture that is not far fainter
    than its own `faintest`, which could otherwise not be told from a picture that ends at 1,
    unless it ends at a byte divided by 255.
    """
    low, high = ranges.T
    is_like_own = np.maximum(high, -low) >= (np.inf if faintest is None else faintest / 2)
    if dtype == np.uint16:
        deep = np.where(high >= DIMMEST_16_BITS, 65535, 255 * (high <= 255))
        return np.where(is_like_own & (trained in (None, 65535)), 65535, deep)
    if dtype in WHITE:
        return np.full(len(ranges), WHITE[dtype])
    found = apparent_whites(low, high)
    is_dim = (found == 0) & (low >= 0) & (high < 32)
    is_divided = (high <= 1) & (abs(255 * high - (255 * high).round()) < 1e-4) & (faintest != 1)
    is_own = is_like_own & (trained == 255) & (low >= -32) & (high <= 287) & ~is_divided
    return np.where(is_dim | is_own, 255, found)


def ranges_of(block: Array) -> Array:
    rows = block.reshape(len(block), -1)
    return np.stack([rows.min(1), rows.max(1)], 1).astype(float)


def as_bytes(block: Array, white: Array) -> tuple[Array, Array]:
    """The pictures as bytes, and which of them lose nothing by that."""
    scaled = block * (255 / white.clip(1)).astype(np.float32)[:, None, None, None]
    levels = scaled.round().clip(0, 255)
    return levels.astype(np.uint8), (abs(scaled - levels).max((1, 2, 3)) < 1e-3) & (white > 0)
