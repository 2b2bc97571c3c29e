"""Registers a C++ round of EM routing as `torch.ops.partwhole.em_round`."""

from typing import Any

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op, reference_gradients
from partwhole.ops.em.reference import Sums, cast_votes, reference_round


def fused_round(
    parts: Tensor, weight: Tensor, wiring: Tensor, offsets: Tensor, wholes: Tensor
) -> Sums:
    """A part is a row of its flattened pose, then its presence."""
    sums: Tensor = torch.ops.partwhole.em_round(parts, weight, wiring, offsets, wholes)
    return sums


def _allocate(*inputs: Tensor) -> Tensor:
    return inputs[4].new_empty(inputs[4].shape)


def _forward(*inputs: Tensor) -> Tensor:
    call_kernel("em_round_forward", *inputs, sums := _allocate(*inputs))
    return sums


def _allocate_gradients(upstream: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(upstream.new_empty(inputs[at].shape) for at in (0, 1, 4))


def _backward(*inputs: Tensor) -> tuple[Tensor, ...]:
    call_kernel("em_round_backward", *inputs, *(gradients := _allocate_gradients(*inputs)))
    return gradients


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    parts, weight, wiring, offsets, wholes = inputs = ctx.saved_tensors

    def reference(parts: Tensor, weight: Tensor, wholes: Tensor) -> Tensor:
        poses = torch.unflatten(parts[..., :-1], 2, (-1, weight.shape[2]))
        votes = cast_votes(poses, weight, wiring, offsets)
        return reference_round(votes, parts[..., -1], wiring, wholes)

    if torch.is_grad_enabled():
        gradients = reference_gradients(reference, (parts, weight, wholes), upstream)
    else:
        gradients = torch.ops.partwhole.em_round_backward(upstream, *inputs)
    return *gradients[:2], None, None, gradients[2]


_INPUTS = "Tensor parts, Tensor weight, Tensor wiring, Tensor offsets, Tensor wholes"
define_op("em_round", f"({_INPUTS}) -> Tensor", _allocate, _forward)
define_op(
    "em_round_backward",
    f"(Tensor upstream, {_INPUTS}) -> (Tensor, Tensor, Tensor)",
    _allocate_gradients,
    _backward,
)
torch.library.register_autograd("partwhole::em_round", _differentiate, setup_context=_save)
