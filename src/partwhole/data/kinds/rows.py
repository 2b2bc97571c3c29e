"""Whether the rows of 2-D arrays are those of an image, the steps of a signal, or points."""

from collections.abc import Sequence

import numpy as np

from partwhole.data.collection import Array
from partwhole.data.kinds.base import Claim

MOST_CHANNELS = 16


def is_thin(item: Array) -> bool:
    """Floats with one short axis, and one that is four times as long or more, can be a signal."""
    if item.ndim != 2 or item.dtype in (np.uint8, bool):
        return False
    short, long = sorted(item.shape)
    return bool(short <= MOST_CHANNELS and long >= 4 * short)


def claim_points(items: Sequence[Array], *, flat: bool) -> Claim:
    """As points in the plane, which a third column may mark as present, or else in space."""
    item = items[0]
    if item.ndim != 2 or item.dtype in (np.uint8, bool) or item.dtype.kind == "U":
        return Claim.NONE
    if item.shape[1] not in (2, 3, 6) or len(item) <= item.shape[1]:
        return Claim.NONE
    if flat != (item.shape[1] == 2 or np.isin(item[:, 2], (0, 1)).all()):
        return Claim.NONE
    alike = [other for other in items if other.shape[1:] == item.shape[1:]]
    return Claim.POSSIBLE if is_thin(item) and not _are_shapes(alike) else Claim.UNORDERED


def _are_shapes(items: Sequence[Array]) -> bool:
    """Rows that do not follow one another, and whose proportions differ from item to item."""
    following, proportions = [], []
    for item in items:
        rows = np.nan_to_num(item[:4096, :3].astype(float))
        rows -= rows.mean(0)
        following.append(abs((rows[1:] * rows[:-1]).sum()) / max(np.square(rows).sum(), 1e-300))
        spreads = np.linalg.svdvals(rows)
        proportions.append(np.log(spreads / max(spreads[0], 1e-300) + 1e-3))
    chance = 6 / np.sqrt(min(len(items[0]), 4096))
    return bool(np.median(following) < 0.3 and np.ptp(proportions, axis=0).max() > chance)
