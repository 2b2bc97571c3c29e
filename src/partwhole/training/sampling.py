"""Which items are in the batch of each step."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor


def steps_per_epoch(count: int, batch_size: int) -> int:
    return -(-count // batch_size)


@lru_cache(maxsize=1)
def _epoch_order(count: int, seed: int, epoch: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng([seed, epoch]).permutation(count))


def batch_indices(count: int, batch_size: int, seed: int, step: int) -> Tensor:
    """An epoch visits every item. Its last batch is filled up from its first."""
    epoch, within = divmod(step, steps_per_epoch(count, batch_size))
    places = within * batch_size + torch.arange(min(batch_size, count))
    return _epoch_order(count, seed, epoch)[places % count]


def balanced_pool(labels: Tensor) -> Tensor:
    """Indices, repeated until each class is drawn at least a third as often as the largest.

    With marks [items, classes], an item counts as of its rarest class.
    """
    counts = labels.sum(0) if labels.ndim == 2 else labels.bincount()
    repeats = (counts.max() / (3 * counts.clamp_min(1))).ceil().long()
    each = (labels * repeats).amax(1).clamp_min(1) if labels.ndim == 2 else repeats[labels]
    return torch.arange(len(labels)).repeat_interleave(each)
