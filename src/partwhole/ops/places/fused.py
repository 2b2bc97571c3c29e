"""Registers the C++ matching as `torch.ops.partwhole.match_nearby`."""

from typing import Any

from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op


def _allocate(*given: Any) -> Tensor:
    parts, _, _, chosen, _ = given
    distances: Tensor = parts.new_empty(*chosen.shape, *parts.shape[1:3])
    return distances


def _match(*given: Any) -> Tensor:
    call_kernel("match_nearby", *given, distances := _allocate(*given))
    return distances


_SCHEMA = "(Tensor parts, Tensor wholes, Tensor steps, Tensor chosen, int reach) -> Tensor"
define_op("match_nearby", _SCHEMA, _allocate, _match)
