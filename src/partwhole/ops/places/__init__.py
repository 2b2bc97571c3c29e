"""Comparing each part of an image with the parts that other images have near its place."""

import torch
from jaxtyping import Float, Int, Int8
from torch import Tensor

from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.numerics import widened
from partwhole.ops.places import fused as fused
from partwhole.ops.places import reference


def match_nearby(
    parts: Float[Tensor, "batch rows columns dim"],
    wholes: Int8[Tensor, "wholes rows columns dim"],
    steps: Float[Tensor, " dim"],
    chosen: Int[Tensor, "batch chosen"],
    reach: int,
    backend: Backend = "auto",
) -> Float[Tensor, "batch chosen rows columns"]:
    """out[b, k, p] = min over q of |parts[b, p] - steps * wholes[chosen[b, k], q]|

    The places p and q are at most `reach` apart along each axis. Autograd does not follow it.
    """
    if (
        parts.ndim != 4
        or wholes.dtype != torch.int8
        or (wholes.shape[1:], steps.shape) != (parts.shape[1:], parts.shape[3:])
        or chosen.shape[:-1] != parts.shape[:1]
        or reach < 0
    ):
        raise ValueError(
            "Expected parts [batch, rows, columns, dim], wholes [wholes, rows, columns, dim] of "
            f"int8, steps [dim], indices [batch, chosen] and a reach from 0, but got "
            f"{list(parts.shape)}, {list(wholes.shape)} of {wholes.dtype}, {list(steps.shape)}, "
            f"{list(chosen.shape)} and {reach}."
        )
    parts = widened(parts.detach())
    home = torch.ops.partwhole if use_kernel(backend, parts, wholes) else reference
    distances: Tensor = home.match_nearby(parts, wholes, steps.to(parts), chosen.long(), reach)
    return distances
