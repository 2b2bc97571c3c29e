"""Pooling features over neighbourhoods."""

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
