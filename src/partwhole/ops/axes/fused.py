"""Registers the C++ kernel as `torch.ops.partwhole.agreed_axes`."""

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op


def _allocate(votes: Tensor, sharpness: list[int]) -> Tensor:
    return votes.new_empty(votes.shape[1], 3, 3)


def _run(votes: Tensor, sharpness: list[int]) -> Tensor:
    axes = _allocate(votes, sharpness)
    call_kernel("agreed_axes", votes, torch.tensor(sharpness, dtype=torch.long), axes)
    return axes


define_op("agreed_axes", "(Tensor votes, int[] sharpness) -> Tensor", _allocate, _run)
