"""Pooling features over neighbourhoods."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.neighbourhoods import fused as fused
from partwhole.ops.numerics import result_dtype, widened
from partwhole.ops.points import take


def neighbor_max(
    features: Float[Tensor, "batch points width"],
    neighbors: Int[Tensor, "batch centres k"],
    backend: Backend = "auto",
) -> Float[Tensor, "batch centres width"]:
    """out[c] = max over k of features[neighbors[c, k]]. The first maximum takes the gradient."""
    if (features.ndim, neighbors.ndim) != (3, 3) or (
        features.shape[0] != neighbors.shape[0] or neighbors.shape[2] == 0
    ):
        raise ValueError(
            "Expected features [batch, points, width] and neighbors [batch, centres, k], but got "
            f"{list(features.shape)} and {list(neighbors.shape)}."
        )
    if use_kernel(backend, features):
        maxima: Tensor = torch.ops.partwhole.neighbor_max(widened(features), neighbors.long())[0]
    else:
        maxima = take(features, neighbors.long()).max(2).values
    return maxima.to(result_dtype(features))


def neighbor_moments(
    points: Float[Tensor, "batch points 3"],
    neighbors: Int[Tensor, "batch centres k"],
    counts: Sequence[int],
    backend: Backend = "auto",
) -> Float[Tensor, "9 batch centres scales"]:
    """The mean and covariance of each centre's first n neighbours, for each n of `counts`.

    The rows are x, y, z, and then xx, yy, zz, yz, zx, xy, which divide by n. Points that need a
    gradient take the reference.
    """
    if (points.ndim, neighbors.ndim) != (3, 3) or points.shape[::2] != (neighbors.shape[0], 3):
        raise ValueError(
            "Expected points [batch, points, 3] and neighbors [batch, centres, k], but got "
            f"{list(points.shape)} and {list(neighbors.shape)}."
        )
    if not counts or any(a >= b for a, b in pairwise([0, *counts, neighbors.shape[2] + 1])):
        raise ValueError(f"counts must rise from 1 to {neighbors.shape[2]}, but are {counts}.")
    points, neighbors = widened(points), neighbors.long()
    if use_kernel(backend, points) and not points.requires_grad:
        moments: Tensor = torch.ops.partwhole.neighbor_moments(points, neighbors, counts)
        return moments
    groups, scales = take(points, neighbors).movedim(3, 0), []
    for count in counts:
        mean = groups[..., :count].mean(3)
        x, y, z = groups[..., :count] - mean[..., None]
        products = torch.stack([x * x, y * y, z * z, y * z, z * x, x * y])
        scales.append(torch.cat([mean, products.mean(3)]))
    return torch.stack(scales, 3)
