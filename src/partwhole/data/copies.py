"""Finding pictures that are the same, though resized or saved again."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Array

CORRELATION = 0.995
LARGEST_GAP, LARGEST_GAP_RESIZED, LARGEST_TINT = 0.12, 0.25, 0.1
"""As shares of a thumbnail's range. Saving again spreads its error, and another stroke does not."""
TABLES, BITS, SHARED_BITS, WINDOW = 24, 62, 20, 4
MOST_DIFFERING = 95
"""Of all 1,488 signs. At the least correlation 47 differ, with a deviation of 7."""


def near_copies(thumbnails: Array, shapes: Array, tints: Array) -> Array:
    """Pairs of indices [pairs, 2], from thumbnails in bytes, [channels, height, width] and tints.

    Copies correlate above 0.995, differ nowhere by much, and unless one is grey, have one tint.
    """
    rows = torch.from_numpy(thumbnails)
    pairs = []
    for some in _candidates(rows).split(4096):
        a, b = some.T.numpy()
        first, second = rows[a].float(), rows[b].float()
        is_resized = (shapes[a, 1:] != shapes[b, 1:]).any(1)
        gap = (first - second).abs().amax(1).numpy() / 255
        is_close = gap < np.where(is_resized, LARGEST_GAP_RESIZED, LARGEST_GAP)
        is_grey = (shapes[a, 0] == 1) | (shapes[b, 0] == 1)
        has_tint = is_grey | (abs(tints[a] - tints[b]).max(1) < LARGEST_TINT)
        correlates = ((_unit(first) * _unit(second)).sum(1) > CORRELATION).numpy()
        pairs.append(some.numpy()[correlates & is_close & has_tint])
    return _without_common_looks(np.concatenate(pairs), thumbnails)


def _unit(rows: Tensor) -> Tensor:
    return F.normalize(rows - rows.mean(1, keepdim=True), dim=1)


def _candidates(thumbnails: Tensor) -> Tensor:
    """Neighbours in the order of random sign hashes, which takes linear time.

    Two pictures at the least correlation share 20 signs in half of the tables.
    """
    planes = torch.randn(
        thumbnails.shape[1], TABLES * BITS, generator=torch.Generator().manual_seed(0)
    )
    shaped = (thumbnails.amax(1) > 0).nonzero()[:, 0]  # A flat image correlates with nothing.
    codes = torch.empty(len(shaped), TABLES, dtype=torch.long)
    for some, out in zip(shaped.split(512), codes.split(512), strict=True):
        signs = (_unit(thumbnails[some].float()) @ planes > 0).view(-1, TABLES, BITS)
        torch.sum(signs << torch.arange(BITS), 2, out=out)
    found = torch.empty(0, dtype=torch.long)
    for table in codes.T:
        ordered, order = table.sort(stable=True)
        starts = ordered >> (BITS - SHARED_BITS)
        for step in range(1, WINDOW + 1):
            alike = starts[step:] == starts[:-step]
            a, b = order[step:][alike], order[:-step][alike]
            differing = np.bitwise_count((codes[a] ^ codes[b]).numpy()).sum(1, dtype=np.int16)
            a, b = (shaped[side[torch.from_numpy(differing <= MOST_DIFFERING)]] for side in (a, b))
            found = torch.cat([found, torch.minimum(a, b) * len(thumbnails) + torch.maximum(a, b)])
        found = found.unique()
    return torch.stack([found // len(thumbnails), found % len(thumbnails)], 1)


def _without_common_looks(pairs: Array, thumbnails: Array) -> Array:
    """A crowd of different thumbnails that all match is a look, such as one part on one bench."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(thumbnails)
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    crowd = connected_components(graph, directed=False)[1]
    matched = np.unique(pairs)
    distinct = np.unique(
        np.column_stack([crowd[matched], [hash(thumbnails[at].tobytes()) for at in matched]]),
        axis=0,
    )
    sizes = np.bincount(distinct[:, 0].astype(int), minlength=count)
    is_look = sizes[crowd[pairs[:, 0]]] > max(12, count / 10)
    kept: Array = pairs[~is_look]
    return kept
