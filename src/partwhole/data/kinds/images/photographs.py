"""Telling photographs from digits, drawings and noise."""

from contextlib import suppress

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data.collection import Collection
from partwhole.data.kinds.images.blocks import image_blocks
from partwhole.data.kinds.images.survey import usual_depth, usual_size
from partwhole.errors import Unreadable

SIDE, LOOKED_AT, TONES, THICK = 32, 24, 32, 5
LEAST_SHADING, LEAST_SMOOTHNESS = 0.012, 0.4


def shading(greys: Float[Tensor, "items height width"]) -> Float[Tensor, " items"]:
    """The share of each image that lies in a thick region of other tones than its commonest two.

    It is zero for noise, whose neighbouring pixels are unrelated.
    """
    centred = greys - greys.mean((1, 2), keepdim=True)
    alike = (centred[:, 1:] * centred[:, :-1]).mean((1, 2))
    is_smooth = alike > LEAST_SMOOTHNESS * centred.square().mean((1, 2))
    low, high = (end[:, None] for end in greys.flatten(1).aminmax(dim=1))
    tones = (F.unfold(greys[:, None], 3).median(1).values - low) / (high - low).clamp_min(1e-30)
    left = torch.ones_like(tones, dtype=torch.bool)
    for _ in range(2):
        near = (tones[:, None] - torch.linspace(0, 1, 2 * TONES + 1)[:, None]).abs() <= 1 / TONES
        commonest = (near & left[:, None]).sum(2).argmax(1)
        left &= ~near[torch.arange(len(near)), commonest]
    left = torch.unflatten(left.float(), 1, (greys.shape[1] - 2, -1))
    return (F.avg_pool2d(left, THICK, 1) == 1).float().mean((1, 2)) * is_smooth


def are_photographs(collection: Collection) -> bool:
    """Whether a few training images are mostly in grey or colour, not tiny, and shaded."""
    if min(usual_size(collection, 2**62)) < SIDE:
        return False
    pool = collection.indices("train") or range(len(collection))
    depth, found = usual_depth(collection) if collection.has_files else None, []
    for at in sorted(pool, key=collection.digests.__getitem__)[:LOOKED_AT]:
        with suppress(Unreadable):
            (block,) = image_blocks(collection.subset([at]), (SIDE, SIDE), alpha=False, depth=depth)
            pixels = torch.from_numpy(block["pixels"]).float()
            found.append(float(shading(pixels.mean(1))) * (pixels.shape[1] in (1, 3)))
    return bool(found) and float(torch.tensor(found).median()) >= LEAST_SHADING
