"""Routing by agreement."""

import torch
from jaxtyping import Float, Shaped
from torch import Tensor

from partwhole.errors import SettingError
from partwhole.ops.backends import Backend, use_kernel, use_triton
from partwhole.ops.numerics import result_dtype, widened
from partwhole.ops.routing import fused as fused
from partwhole.ops.routing.reference import routing_reference, single_product


def dynamic_routing(
    poses: Float[Tensor, "batch parts part_dim"],
    weight: Float[Tensor, "parts wholes whole_dim part_dim"],
    iterations: int = 3,
    backend: Backend = "auto",
    *,
    bias: Float[Tensor, "wholes whole_dim"] | None = None,
    leaky: bool = False,
    detach: bool = False,
    prior: Float[Tensor, "parts wholes"] | None = None,
    presence: Shaped[Tensor, "batch parts"] | None = None,
) -> Float[Tensor, "batch wholes whole_dim"]:
    """Let parts vote for wholes, and send each part to the wholes that agree with it.

    Args:
        poses: The part capsules.
        weight: A matrix for each part and whole, which turns the part's pose into its vote.
        iterations: How often the wholes are computed. One means uniform couplings.
        backend: "auto" runs the fused kernel wherever it can, and the reference elsewhere.
        bias: Added to each whole's total before the squash.
        leaky: Let a part send some of itself to no whole.
        detach: Treat the couplings as constants, so gradients skip the earlier iterations.
        prior: The logits to start from, in place of zeros. Past one iteration it has no kernel.
        presence: A mask that is false for padding, or numbers that multiply each part's couplings.
            A part at zero is left out, whatever its pose holds, and gets no gradient.
    """
    inputs = _checked(poses, weight, bias, iterations, prior)
    presence = checked_presence(presence, inputs[0])
    has_kernel = use_kernel(backend, *inputs, *[] if presence is None else [presence])
    if prior is not None and iterations > 1 and backend in ("fused", "triton"):
        raise SettingError(
            f"The {backend} backend cannot route from a prior. Use the backend 'auto'."
        )
    if iterations == 1 and backend != "reference":
        wholes = single_product(*inputs, leaky, prior, presence)
    elif use_triton(backend, *inputs):
        from partwhole.ops.routing.gpu import triton_routing

        wholes = triton_routing(*inputs, iterations, leaky, detach, presence)
    elif has_kernel and prior is None:
        wholes = torch.ops.partwhole.dynamic_routing(*inputs, iterations, leaky, detach, presence)[
            0
        ]
    else:
        wholes = routing_reference(*inputs, iterations, leaky, detach, prior, presence)[0]
    return wholes.to(result_dtype(poses))


def routing_couplings(
    poses: Float[Tensor, "batch parts part_dim"],
    weight: Float[Tensor, "parts wholes whole_dim part_dim"],
    iterations: int = 3,
    *,
    bias: Float[Tensor, "wholes whole_dim"] | None = None,
    leaky: bool = False,
    detach: bool = False,
    prior: Float[Tensor, "parts wholes"] | None = None,
    presence: Shaped[Tensor, "batch parts"] | None = None,
) -> Float[Tensor, "batch parts wholes"]:
    """The share of each part that `dynamic_routing` sends to each whole in its last iteration.

    The kernel never holds these, so they come from the reference.
    """
    inputs = _checked(poses, weight, bias, iterations, prior)
    presence = checked_presence(presence, inputs[0])
    couplings = routing_reference(*inputs, iterations, leaky, detach, prior, presence)[1]
    return couplings.to(result_dtype(poses))


def checked_presence(presence: Tensor | None, poses: Tensor) -> Tensor | None:
    """In the type of the poses."""
    if presence is not None and presence.shape != poses.shape[:2]:
        raise ValueError(
            f"presence must be {list(poses.shape[:2])}, with a value for each part, "
            f"but got {list(presence.shape)}."
        )
    return None if presence is None else presence.to(poses.dtype)


def _checked(
    poses: Tensor, weight: Tensor, bias: Tensor | None, iterations: int, prior: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The three inputs in one floating type, once their shapes are known to agree."""
    if weight.ndim != 4 or weight.numel() == 0:
        raise ValueError(
            f"weight must be a non-empty [parts, wholes, whole_dim, part_dim], "
            f"but got {list(weight.shape)}."
        )
    parts, wholes, whole_dim, part_dim = weight.shape
    if poses.shape[1:] != (parts, part_dim):
        raise ValueError(
            f"poses must be [batch, {parts}, {part_dim}] to suit weight {list(weight.shape)}, but "
            f"got {list(poses.shape)}. The layer needs the number and size of the capsules below."
        )
    if bias is None:
        bias = weight.new_zeros(wholes, whole_dim)
    if bias.shape != (wholes, whole_dim):
        raise ValueError(f"bias must be [{wholes}, {whole_dim}], but got {list(bias.shape)}.")
    if prior is not None and prior.shape != (parts, wholes):
        raise ValueError(f"prior must be [{parts}, {wholes}], but got {list(prior.shape)}.")
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1 (uniform routing), but got {iterations}.")
    poses = widened(poses)
    dtype = torch.promote_types(poses.dtype, weight.dtype)
    return poses.to(dtype), weight.to(dtype), bias.to(dtype)
