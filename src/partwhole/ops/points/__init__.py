"""Searches among points.

Distances come from differences, never from |a|² + |b|² - 2 a·b, so they are exact on duplicates
and far from the origin. Of equally distant points, the one with the lower index comes first.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.numerics import result_dtype, widened
from partwhole.ops.points import fused as fused
from partwhole.ops.points import reference
from partwhole.ops.points.reference import take

Points = Float[Tensor, "batch points dim"]

__all__ = ["chamfer_distance", "farthest_points", "nearest_neighbors", "take"]


def farthest_points(
    points: Points,
    count: int,
    backend: Backend = "auto",
    *,
    start: Int[Tensor, " batch"] | None = None,
) -> Int[Tensor, "batch count"]:
    """Keep adding the point that is farthest from those already chosen. No index repeats.

    The first is each cloud's `start`, or its point 0.
    """
    (points,) = _checked(points=points.detach())
    _require_at_most("count", count, points)
    if start is None:
        start = points.new_zeros(points.shape[0], dtype=torch.long)
    if start.shape != points.shape[:1] or start.is_floating_point():
        raise ValueError(f"start must be an index for each cloud, but got {list(start.shape)}.")
    run = torch.ops.partwhole if use_kernel(backend, points) else reference
    chosen: Tensor = run.farthest_points(points, start.long(), count)
    return chosen


def nearest_neighbors(
    points: Points, queries: Float[Tensor, "batch queries dim"], k: int, backend: Backend = "auto"
) -> Int[Tensor, "batch queries k"]:
    """The indices of the `k` points that are nearest to each query, nearest first."""
    points, queries = _checked(points=points.detach(), queries=queries.detach())
    _require_at_most("k", k, points)
    run = torch.ops.partwhole if use_kernel(backend, points, queries) else reference
    nearest: Tensor = run.nearest_neighbors(points, queries, k)
    return nearest


def chamfer_distance(a: Points, b: Points, backend: Backend = "auto") -> Float[Tensor, " batch"]:
    """mean_i min_j |a_i - b_j| + mean_j min_i |a_i - b_j|. The distances are not squared.

    The pairs are found without gradients. Where two points coincide, the gradient is zero.
    """
    dtype, (a, b) = result_dtype(a), _checked(a=a, b=b)
    if a.shape[1] == 0 or b.shape[1] == 0:
        raise ValueError("An empty cloud has no Chamfer distance.")
    run = torch.ops.partwhole if use_kernel(backend, a.detach(), b.detach()) else reference
    of_a, of_b = run.mutual_nearest(a.detach(), b.detach())
    there, back = (
        torch.linalg.vector_norm(gap, dim=2) for gap in (a - take(b, of_a), b - take(a, of_b))
    )
    distance: Tensor = there.mean(1) + back.mean(1)
    return distance.to(dtype)


def _checked(**clouds: Tensor) -> list[Tensor]:
    """The clouds in one floating type, once their shapes are known to agree."""
    first, *others = tensors = list(clouds.values())
    if any(t.ndim != 3 or t.shape[2] == 0 for t in tensors) or any(
        other.shape[::2] != first.shape[::2] for other in others
    ):
        found = " and ".join(f"{name} {list(cloud.shape)}" for name, cloud in clouds.items())
        raise ValueError(f"Expected [batch, points, dim], with one batch and dim, but got {found}.")
    dtype = torch.promote_types(widened(first).dtype, tensors[-1].dtype)
    return [tensor.to(dtype) for tensor in tensors]


def _require_at_most(name: str, count: int, points: Tensor) -> None:
    if not 1 <= count <= points.shape[1]:
        raise ValueError(
            f"{name} must be from 1 to the {points.shape[1]} points of a cloud, but is {count}."
        )
