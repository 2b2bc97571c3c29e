"""Registers the C++ squash as `torch.ops.partwhole.squash`."""

from typing import Any

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op, reference_gradients
from partwhole.ops.squash.reference import squash_reference


def _allocate(s: Tensor, *_: Tensor) -> Tensor:
    return s.new_empty(s.shape)


def _rows(capsules: Tensor) -> Tensor:
    return capsules.unsqueeze(0).flatten(0, -2)


def _forward(s: Tensor) -> Tensor:
    squashed = _allocate(s)
    call_kernel("squash_forward", _rows(s), _rows(squashed))
    return squashed


def _backward(upstream: Tensor, s: Tensor) -> Tensor:
    gradient = _allocate(s)
    call_kernel("squash_backward", _rows(upstream), _rows(s), _rows(gradient))
    return gradient


def _save(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate(ctx: Any, upstream: Tensor) -> Any:
    if torch.is_grad_enabled():
        return reference_gradients(squash_reference, ctx.saved_tensors, upstream)
    return torch.ops.partwhole.squash_backward(upstream, *ctx.saved_tensors)


define_op("squash", "(Tensor s) -> Tensor", _allocate, _forward)
define_op("squash_backward", "(Tensor upstream, Tensor s) -> Tensor", _allocate, _backward)
torch.library.register_autograd("partwhole::squash", _differentiate, setup_context=_save)
