"""Registers the C++ searches in `torch.ops.partwhole`. Their indices have no gradient."""

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op


def _allocate_chosen(points: Tensor, start: Tensor, count: int) -> Tensor:
    return start.new_empty(points.shape[0], count)


def _farthest(points: Tensor, start: Tensor, count: int) -> Tensor:
    call_kernel("farthest_points", points, start, chosen := _allocate_chosen(points, start, count))
    return chosen


def _allocate_nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    return queries.new_empty(*queries.shape[:2], k, dtype=torch.long)


def _nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    call_kernel(
        "nearest_neighbors", points, queries, found := _allocate_nearest(points, queries, k)
    )
    return found


def _allocate_partners(a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    return tuple(cloud.new_empty(cloud.shape[:2], dtype=torch.long) for cloud in (a, b))


def _mutual(a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    call_kernel("mutual_nearest", a, b, *(partners := _allocate_partners(a, b)))
    return partners


_SCHEMAS = {
    "farthest_points": "(Tensor points, Tensor start, int count) -> Tensor",
    "nearest_neighbors": "(Tensor points, Tensor queries, int k) -> Tensor",
    "mutual_nearest": "(Tensor a, Tensor b) -> (Tensor, Tensor)",
}
define_op("farthest_points", _SCHEMAS["farthest_points"], _allocate_chosen, _farthest)
define_op("nearest_neighbors", _SCHEMAS["nearest_neighbors"], _allocate_nearest, _nearest)
define_op("mutual_nearest", _SCHEMAS["mutual_nearest"], _allocate_partners, _mutual)
