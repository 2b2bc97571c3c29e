"""Registers the C++ matching as `torch.ops.partwhole.match_nearby`."""

from typing import Any

from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op


def _allocate(*given: Any) -> tuple[Tensor, Tensor]:
    parts, _, _, chosen, *_ = given
    shape = *chosen.shape, *parts.shape[1:3]
    return parts.new_empty(shape), parts.new_empty(shape)


def _match(*given: Any) -> tuple[Tensor, Tensor]:
    call_kernel("match_nearby", *given, *(costs := _allocate(*given)))
    return costs


define_op(
    "match_nearby",
    "(Tensor parts, Tensor wholes, Tensor steps, Tensor chosen, int reach, float toll) "
    "-> (Tensor, Tensor)",
    _allocate,
    _match,
)
