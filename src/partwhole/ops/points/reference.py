"""Searches among points in plain PyTorch: the definitions."""

import torch
from jaxtyping import Float, Int
from torch import Tensor


def take(
    rows: Float[Tensor, "batch points dim"], indices: Int[Tensor, "batch *places"]
) -> Float[Tensor, "batch *places dim"]:
    """The rows of each cloud at its own indices."""
    flat = indices.flatten(1)[..., None].expand(-1, -1, rows.shape[2])
    return torch.unflatten(rows.gather(1, flat), 1, indices.shape[1:])


def squared_distances(
    queries: Float[Tensor, "batch queries dim"], points: Float[Tensor, "batch points dim"]
) -> Float[Tensor, "batch queries points"]:
    """Summed one axis after another, which fixes the rounding."""
    pairs = zip(
        queries.mT[..., None].unbind(1),
        points.transpose(1, 2).contiguous()[:, :, None].unbind(1),
        strict=True,
    )
    total, *others = ((query - point).square() for query, point in pairs)
    for other in others:
        total += other
    return total


def farthest_points(points: Tensor, start: Tensor, count: int) -> Tensor:
    places = torch.arange(count, device=points.device)

    def step(at: Tensor, last: Tensor, gaps: Tensor, chosen: Tensor) -> tuple[Tensor, ...]:
        gaps = torch.minimum(gaps, squared_distances(take(points, last), points)[:, 0])
        last = (gaps := gaps.scatter(1, last, -1)).argmax(1, keepdim=True)
        return at + 1, last, gaps, torch.where(places == at, last, chosen)

    first, far = start[:, None].clone(), torch.full_like(points[..., 0], torch.inf).contiguous()
    state: tuple[Tensor, ...] = places.new_ones(()), first, far, first.repeat(1, count)
    if torch.compiler.is_exporting():  # As a loop in the graph, rather than hundreds of copies.
        state = torch.while_loop(lambda at, *_: at < count, step, state)
    else:
        for _ in range(count - 1):
            state = step(*state)
    return state[3]


def nearest_neighbors(points: Tensor, queries: Tensor, k: int) -> Tensor:
    distances = squared_distances(queries, points)
    if distances.dtype != torch.float32 or torch.compiler.is_exporting():
        return distances.argsort(stable=True)[..., :k]
    # top-k is much faster than a sort, but breaks ties at random. A distance's bits order as it
    # does, and with the index behind them there are no ties.
    keys = distances.view(torch.int32).long() << 32 | torch.arange(
        points.shape[1], device=points.device
    )
    return keys.topk(k, largest=False).indices


def mutual_nearest(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    distances = squared_distances(a, b)
    return distances.argmin(2), distances.argmin(1)
