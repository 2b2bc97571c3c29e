"""The capsule nonlinearity."""

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.numerics import result_dtype, widened
from partwhole.ops.squash import fused as fused
from partwhole.ops.squash.reference import squash_reference


def squash(
    s: Float[Tensor, "*batch dim"], *, backend: Backend = "auto"
) -> Float[Tensor, "*batch dim"]:
    """Shrink the length of each vector along the last axis into [0, 1), keeping its direction."""
    if s.ndim == 0:
        raise ValueError("squash takes vectors along the last axis, but got a scalar.")
    run = torch.ops.partwhole.squash if use_kernel(backend, s) else squash_reference
    squashed: Tensor = run(widened(s))
    return squashed.to(result_dtype(s))
