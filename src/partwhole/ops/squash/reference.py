"""Squash in plain PyTorch: the definition."""

import torch
from jaxtyping import Float
from torch import Tensor


def squash_reference(s: Float[Tensor, "*batch dim"]) -> Float[Tensor, "*batch dim"]:
    """v = s |s| / (1 + |s|²).

    Equation 1 of Sabour, Frosst and Hinton (2017), with |s| cancelled so zero needs no epsilon.
    """
    length = torch.linalg.vector_norm(s, dim=-1, keepdim=True)
    gain: Tensor = length / (1 + length.square())
    return s * gain
