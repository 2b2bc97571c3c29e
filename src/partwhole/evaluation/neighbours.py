"""Nearest neighbours by cosine."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

LARGEST_GALLERY = 2**16
RUN = 64


def cosine_neighbours(features: Float[Tensor, "items dim"], count: int) -> Int[Tensor, "items k"]:
    """The `count` nearest other items to each, nearest first; fewer if there are not so many.

    Past 65,536 items, each is compared only within its block, so time grows linearly.
    """
    blocks = F.normalize(features, dim=1).tensor_split(-(-len(features) // LARGEST_GALLERY))
    count, found, start = min(count, len(blocks[-1]) - 1), [], 0
    for block in blocks:
        found.append(start + _search(block, count))
        start += len(block)
    return torch.cat(found)


def _search(unit: Tensor, count: int) -> Tensor:
    """The best items lie in the runs with the best maxima, and maxima are far faster than top-k."""
    gallery = F.pad(unit, (0, 0, 0, -len(unit) % RUN))
    similarity = unit.new_empty(64, len(gallery))
    found = []
    for start in range(0, len(unit), len(similarity)):
        queries = unit[start : start + len(similarity)]
        scores = torch.mm(queries, gallery.T, out=similarity[: len(queries)])
        scores[:, len(unit) :] = -torch.inf
        scores.diagonal(start).fill_(-torch.inf)
        runs = scores.view(len(queries), -1, RUN)
        best = runs.amax(2).topk(min(count, runs.shape[1])).indices
        places = (best[..., None] * RUN + torch.arange(RUN, device=unit.device)).flatten(1)
        found.append(places.gather(1, scores.gather(1, places).topk(count).indices))
    return torch.cat(found)
