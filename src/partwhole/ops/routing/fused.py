"""Registers the C++ routing as `torch.ops.partwhole.dynamic_routing`."""

from typing import Any

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op, reference_gradients
from partwhole.ops.routing.reference import routing_reference


def _allocate(
    poses: Tensor, weight: Tensor, bias: Tensor, iterations: int, *_: object
) -> tuple[Tensor, Tensor]:
    shape = (poses.shape[0], *weight.shape[1:3])
    return poses.new_empty(shape), poses.new_empty(iterations, *shape)


def _or_empty(presence: Tensor | None) -> Tensor:
    return torch.empty(0, 0, dtype=torch.float32) if presence is None else presence


def _forward(
    poses: Tensor,
    weight: Tensor,
    bias: Tensor,
    iterations: int,
    leaky: bool,
    detach: bool,
    presence: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    results = _allocate(poses, weight, bias, iterations)
    call_kernel("routing_forward", poses, weight, bias, _or_empty(presence), leaky, *results)
    return results


def _allocate_gradients(
    upstream: Tensor, poses: Tensor, weight: Tensor, learns_presence: bool, *_: object
) -> tuple[Tensor, ...]:
    each_part = poses.shape[:2] if learns_presence else (0, 0)
    return tuple(map(poses.new_empty, (poses.shape, weight.shape, weight.shape[1:3], each_part)))


def _backward(
    upstream: Tensor,
    poses: Tensor,
    weight: Tensor,
    learns_presence: bool,
    presence: Tensor | None,
    totals: Tensor,
    leaky: bool,
    detach: bool,
) -> tuple[Tensor, ...]:
    gradients = _allocate_gradients(upstream, poses, weight, learns_presence)
    given = upstream, poses, weight, _or_empty(presence), totals
    call_kernel("routing_backward", *given, leaky, detach, *gradients)
    return gradients


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    poses, weight, bias, ctx.iterations, ctx.leaky, ctx.detach, presence = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(poses, weight, bias, presence, output[1])


def _differentiate(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    poses, weight, bias, presence, totals = ctx.saved_tensors
    learns_presence = presence is not None and presence.requires_grad

    def reference(p: Tensor, w: Tensor, b: Tensor, a: Tensor | None = presence) -> Tensor:
        return routing_reference(p, w, b, ctx.iterations, ctx.leaky, ctx.detach, presence=a)[0]

    if torch.is_grad_enabled():
        leaves = [poses, weight, bias, *[presence] * learns_presence]
        gradients = reference_gradients(reference, leaves, upstream)
    else:
        gradients = torch.ops.partwhole.dynamic_routing_backward(
            upstream, poses, weight, learns_presence, presence, totals, ctx.leaky, ctx.detach
        )
    return *gradients[:3], None, None, None, gradients[3] if learns_presence else None


define_op(
    "dynamic_routing",
    "(Tensor poses, Tensor weight, Tensor bias, int iterations, bool leaky, bool detach,"
    " Tensor? presence=None) -> (Tensor wholes, Tensor totals)",
    _allocate,
    _forward,
)
define_op(
    "dynamic_routing_backward",
    "(Tensor upstream, Tensor poses, Tensor weight, bool learns_presence, Tensor? presence,"
    " Tensor totals, bool leaky, bool detach) -> (Tensor, Tensor, Tensor, Tensor)",
    _allocate_gradients,
    _backward,
)
torch.library.register_autograd("partwhole::dynamic_routing", _differentiate, setup_context=_save)
