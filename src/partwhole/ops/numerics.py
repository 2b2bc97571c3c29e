"""Keeping arithmetic in range."""

import torch
from torch import Tensor


def widened(tensor: Tensor) -> Tensor:
    """At least float32: sums of squares overflow and underflow in half precision."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def result_dtype(tensor: Tensor) -> torch.dtype:
    """An op returns its input's type, but keeps float32 under autocast and for integers."""
    if tensor.is_floating_point() and not torch.is_autocast_enabled(tensor.device.type):
        return tensor.dtype
    return torch.promote_types(tensor.dtype, torch.float32)


def safe_log(x: Tensor) -> Tensor:
    """log x, but -1e8 with no gradient below 1e-16, as in the authors' code."""
    vanished = x < 1e-16
    return x.masked_fill(vanished, 1).log().masked_fill(vanished, -1e8)
