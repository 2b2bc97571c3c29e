"""Ranking items by Euclidean distance, and scoring the rankings."""

from collections.abc import Iterable

import torch
from jaxtyping import Float, Int
from torch import Tensor

QUERIES_AT_ONCE = 1024


def nearest(
    queries: Float[Tensor, "queries dim"], gallery: Iterable[Float[Tensor, "items dim"]], count: int
) -> tuple[Float[Tensor, "queries k"], Int[Tensor, "queries k"]]:
    """The distances to the `count` nearest items, and their places, nearest first.

    The gallery comes in blocks, and only one is held at a time.
    """
    centre = queries.mean(0)  # Expanding the square loses digits far from the origin.
    queries = queries - centre
    best, places, seen = queries[:, :0], queries[:, :0].long(), 0
    for block in gallery:
        block = block - centre
        norms, most = block.square().sum(1), min(count, len(block))
        tops = [
            torch.addmm(norms, some, block.T, alpha=-2).topk(most, largest=False)
            for some in queries.split(QUERIES_AT_ONCE)
        ]
        best = torch.cat([best, torch.cat([top.values for top in tops])], 1)
        places = torch.cat([places, seen + torch.cat([top.indices for top in tops])], 1)
        best, order = best.sort(stable=True)
        best, places, seen = best[:, :count], places.gather(1, order[:, :count]), seen + len(block)
    return (best + queries.square().sum(1, keepdim=True)).clamp_min(0).sqrt(), places


def nearest_others(
    items: Float[Tensor, "items dim"], queries: Int[Tensor, " queries"], count: int
) -> Int[Tensor, "queries k"]:
    """The nearest items to some of them, without the query itself."""
    distances = torch.cdist(items[queries].double(), items.double())
    distances[torch.arange(len(queries)), queries] = torch.inf
    return distances.argsort(stable=True)[:, : min(count, len(items) - 1)]


def mean_average_precision(
    items: Float[Tensor, "items dim"],
    labels: Int[Tensor, " items"],
    groups: Int[Tensor, " items"] | None = None,
    *,
    with_query: bool = False,
) -> float | None:
    """Rank all items against each one, and average the precision at each hit of its class.

    Others of the query's group are passed over, since finding a copy shows nothing.
    A query with no other item of its class has no precision, and is not counted.
    """
    precisions, groups = [], torch.arange(len(items)) if groups is None else groups
    for queries in torch.arange(len(items)).split(256):
        ranked = nearest_others(items, queries, len(items))
        ranked = torch.column_stack([queries, ranked])
        counted = groups[ranked] != groups[queries, None]
        counted[:, 0] = with_query
        hits = ((labels[ranked] == labels[queries, None]) & counted).double()
        precision = hits.cumsum(1) / counted.cumsum(1).clamp_min(1)
        precisions.append((precision * hits).sum(1) / hits.sum(1))
    mean = torch.cat(precisions).nanmean()
    return None if mean.isnan() else float(mean)


def majority_vote(neighbours: Int[Tensor, "queries k"]) -> Int[Tensor, " queries"]:
    """The commonest label of each row. A tie goes to the one that comes first."""
    votes = (neighbours[:, :, None] == neighbours[:, None]).sum(2)
    return neighbours.gather(1, votes.argmax(1, keepdim=True))[:, 0]
