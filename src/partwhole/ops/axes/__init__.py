"""Finding a shape's axes from the frames of its parts."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.ops.axes import fused as fused
from partwhole.ops.axes import reference
from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.numerics import widened

MOST_SHARPNESS = 64


def agreed_axes(
    votes: Float[Tensor, "6 batch parts"], sharpness: Sequence[int], backend: Backend = "auto"
) -> Float[Tensor, "batch 3 3"]:
    """The rotation R that brings the parts' symmetric matrices T nearest to diagonal together.

        maximise  Σ_p w[p] |diag(R T[p] Rᵀ)|²        w[p] = (|diag(R T[p] Rᵀ)|² / |T[p]|²)^s

    A vote holds xx, yy, zz, yz, zx and xy, and its trace is left out. So a part votes only for
    the directions that it has: a flat one for its normal, a ball for none. From R = I, each s of
    `sharpness` is one round of three Jacobi rotations (Cardoso and Souloumiac, 1996), in which
    parts count by how well they agreed with the last. There is no gradient.
    """
    if votes.ndim != 3 or votes.shape[0] != 6 or votes.shape[2] == 0:
        raise ValueError(f"Expected votes [6, batch, parts], but got {list(votes.shape)}.")
    if not all(0 <= power <= MOST_SHARPNESS for power in sharpness):
        raise ValueError(f"Each sharpness must be from 0 to {MOST_SHARPNESS}, but got {sharpness}.")
    votes = widened(votes.detach())
    run = torch.ops.partwhole if use_kernel(backend, votes) else reference
    axes: Tensor = run.agreed_axes(votes, list(sharpness))
    return axes
