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
