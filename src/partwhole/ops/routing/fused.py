"""Registers the C++ routing as `torch.ops.partwhole.dynamic_routing`."""

from typing import Any

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op, reference_gradients
from partwhole.ops.routing.reference import routing_reference


def _allocate(
    poses: Tensor, weight: Tensor, bias: Tensor, iterations: int, *_: bool
) -> tuple[Tensor, Tensor]:
    shape = (poses.shape[0], *weight.shape[1:3])
    return poses.new_empty(shape), poses.new_empty(iterations, *shape)


def _forward(
    poses: Tensor, weight: Tensor, bias: Tensor, iterations: int, leaky: bool, detach: bool
) -> tuple[Tensor, Tensor]:
    results = _allocate(poses, weight, bias, iterations)
    call_kernel("routing_forward", poses, weight, bias, leaky, *results)
    return results


def _allocate_gradients(
    upstream: Tensor, poses: Tensor, weight: Tensor, *_: object
) -> tuple[Tensor, ...]:
    return tuple(poses.new_empty(s) for s in (poses.shape, weight.shape, weight.shape[1:3]))


def _backward(
    upstream: Tensor, poses: Tensor, weight: Tensor, totals: Tensor, leaky: bool, detach: bool
) -> tuple[Tensor, ...]:
    gradients = _allocate_gradients(upstream, poses, weight)
    call_kernel("routing_backward", upstream, poses, weight, totals, leaky, detach, *gradients)
    return gradients


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    poses, weight, bias, ctx.iterations, ctx.leaky, ctx.detach = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(poses, weight, bias, output[1])


def _differentiate(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    poses, weight, bias, totals = ctx.saved_tensors
    if torch.is_grad_enabled():
        gradients = reference_gradients(
            lambda p, w, b: routing_reference(p, w, b, ctx.iterations, ctx.leaky, ctx.detach)[0],
            (poses, weight, bias),
            upstream,
        )
    else:
        gradients = torch.ops.partwhole.dynamic_routing_backward(
            upstream, poses, weight, totals, ctx.leaky, ctx.detach
        )
    return *gradients, None, None, None


define_op(
    "dynamic_routing",
    "(Tensor poses, Tensor weight, Tensor bias, int iterations, bool leaky, bool detach)"
    " -> (Tensor wholes, Tensor totals)",
    _allocate,
    _forward,
)
define_op(
    "dynamic_routing_backward",
    "(Tensor upstream, Tensor poses, Tensor weight, Tensor totals, bool leaky, bool detach)"
    " -> (Tensor, Tensor, Tensor)",
    _allocate_gradients,
    _backward,
)
torch.library.register_autograd("partwhole::dynamic_routing", _differentiate, setup_context=_save)
