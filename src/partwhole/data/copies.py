"""Finding pictures that are the same, though resized or saved again."""

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data.collection import Array

CORRELATION = 0.995
MOST_COPIES = 8
"""A picture with more close matches than this is a common look, such as a plain stroke."""


def near_copies(thumbnails: Float[Tensor, "items pixels"]) -> Array:
    """Pairs of indices [pairs, 2] whose thumbnails correlate above 0.995."""
    from scipy.spatial import KDTree

    unit = F.normalize(thumbnails - thumbnails.mean(1, keepdim=True), dim=1)
    # A flat image correlates with nothing.
    shaped = (thumbnails.amax(1) > thumbnails.amin(1)).nonzero()[:, 0]
    if len(shaped) < 2:
        return np.empty((0, 2), int)
    # A projection only shortens distances, so a tree on a few axes misses no pair in range.
    sample = unit[shaped[:: len(shaped) // 2000 + 1]].double()
    axes = torch.linalg.eigh(sample.T @ sample).eigenvectors[:, -24:].float()
    points = (unit @ axes)[shaped].numpy()
    _, found = KDTree(points, balanced_tree=False).query(
        points,
        MOST_COPIES + 2,
        distance_upper_bound=np.sqrt(2 - 2 * CORRELATION),
        workers=torch.get_num_threads(),
    )
    rows, columns = np.nonzero((found < len(points)) & (found != np.arange(len(points))[:, None]))
    candidates = shaped[torch.from_numpy(np.stack([rows, found[rows, columns]], 1))]
    close = [(unit[some[:, 0]] * unit[some[:, 1]]).sum(1) for some in candidates.split(4096)]
    pairs = candidates[torch.cat(close) > CORRELATION].numpy()
    is_common = np.bincount(pairs[:, 0], minlength=len(unit)) > MOST_COPIES
    rare: Array = pairs[~is_common[pairs].any(1)]
    return rare
