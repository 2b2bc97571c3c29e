"""Finding copies among pictures that all look alike, as those of one camera over one product do.

Two shots of alike things share their edges. Only copies share their grain as well.
"""

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data.collection import Array
from partwhole.data.leakage.signatures import NO_PAIRS

SIDE, PARTNERS, ROWS_AT_ONCE = 64, 4, 1024
LARGEST_GAP = 0.04
"""As a share of a thumbnail's range."""
SHARED_GRAIN, ABOVE_USUAL = (0.4, 0.6), 0.1
"""The grain's signs must correlate this much more than in the usual pair, within these bounds."""


def grainy_copies(thumbnails: Float[Tensor, "items side side"]) -> Array:
    """Pairs of indices [pairs, 2] of grey thumbnails that differ only in their light, if at all."""
    if len(thumbnails) < 2:
        return NO_PAIRS
    images = thumbnails[:, None].float()
    images = F.layer_norm(images, images.shape[1:], eps=1e-12)
    around = F.avg_pool2d(F.pad(images, (1, 1, 1, 1), mode="replicate"), 3, 1)
    grain = F.normalize((images - around).mul_(1e4).clamp_(-1, 1).flatten(1))
    spans, found = images.amax((1, 2, 3)) - images.amin((1, 2, 3)), []
    some = grain[:: -(-len(grain) // 64)]
    usual = (some @ some.T)[~torch.eye(len(some), dtype=torch.bool)].median()
    least = (usual + ABOVE_USUAL).clamp(*SHARED_GRAIN)
    for rows in torch.arange(len(images)).split(ROWS_AT_ONCE):
        likeness = (grain[rows] @ grain[: rows[-1] + 1].T).tril_(int(rows[0]) - 1)
        best, partners = likeness.topk(min(PARTNERS, likeness.shape[1]))
        at, which = (best > least).nonzero().T
        one, other = rows[at], partners[at, which]
        gaps = (around[one] - around[other]).abs().amax((1, 2, 3))
        found.append(torch.stack([other, one], 1)[gaps < LARGEST_GAP * spans[one]].numpy())
    return np.concatenate(found)
