"""Registers the C++ pooling as `neighbor_max` and `neighbor_moments` in `torch.ops.partwhole`."""

from typing import Any

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op


def _allocate(features: Tensor, neighbors: Tensor) -> tuple[Tensor, Tensor]:
    shape = *neighbors.shape[:2], features.shape[2]
    return features.new_empty(shape), features.new_empty(shape, dtype=torch.int32)


def _forward(features: Tensor, neighbors: Tensor) -> tuple[Tensor, Tensor]:
    call_kernel(
        "neighbor_max_forward", features, neighbors, *(results := _allocate(features, neighbors))
    )
    return results


def _allocate_gradient(upstream: Tensor, winners: Tensor, points: int) -> Tensor:
    return upstream.new_empty(upstream.shape[0], points, upstream.shape[2])


def _backward(upstream: Tensor, winners: Tensor, points: int) -> Tensor:
    gradient = _allocate_gradient(upstream, winners, points)
    call_kernel("neighbor_max_backward", upstream, winners, gradient)
    return gradient


def _save(ctx: Any, inputs: tuple[Tensor, Tensor], output: tuple[Tensor, Tensor]) -> None:
    ctx.points = inputs[0].shape[1]
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(output[1])


def _differentiate(ctx: Any, upstream: Tensor | None, _: None) -> tuple[Tensor | None, None]:
    (winners,) = ctx.saved_tensors
    if upstream is None:
        return None, None
    if torch.is_grad_enabled():
        zeros = _allocate_gradient(upstream, winners, ctx.points).zero_()
        return zeros.scatter_add(1, winners.long(), upstream), None
    return torch.ops.partwhole.neighbor_max_backward(upstream, winners, ctx.points), None


def _allocate_moments(points: Tensor, neighbors: Tensor, counts: list[int]) -> Tensor:
    return points.new_empty(9, *neighbors.shape[:2], len(counts))


def _moments(points: Tensor, neighbors: Tensor, counts: list[int]) -> Tensor:
    moments = _allocate_moments(points, neighbors, counts)
    call_kernel("neighbor_moments", points, neighbors, torch.tensor(counts), moments)
    return moments


define_op(
    "neighbor_moments",
    "(Tensor points, Tensor neighbors, int[] counts) -> Tensor",
    _allocate_moments,
    _moments,
)
define_op(
    "neighbor_max",
    "(Tensor features, Tensor neighbors) -> (Tensor maxima, Tensor winners)",
    _allocate,
    _forward,
)
define_op(
    "neighbor_max_backward",
    "(Tensor upstream, Tensor winners, SymInt points) -> Tensor",
    _allocate_gradient,
    _backward,
)
torch.library.register_autograd("partwhole::neighbor_max", _differentiate, setup_context=_save)
