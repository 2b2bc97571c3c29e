"""Pairs of images that should get the same embedding, found without labels.

This is partwhole's addition to SCAE. It is no part of the published method.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Batch, Source
from partwhole.evaluation.neighbours import cosine_neighbours

PIXEL_COMPONENTS = 50
LARGEST_SIDE = 32
NEIGHBOUR_SHARE = 0.8


def pixel_features(source: Source) -> Float[Tensor, "items components"]:
    """The leading principal components of the pixels, at no more than 32 x 32."""

    def pixels(images: Tensor) -> Tensor:
        size = [min(side, LARGEST_SIDE) for side in images.shape[2:]]
        return torch.nn.functional.adaptive_avg_pool2d(images, (size[0], size[1])).flatten(1)

    sample = torch.cat([pixels(batch.inputs) for batch in source.sample(6000).batches(1000)])
    mean = sample.mean(0)
    axes = torch.svd_lowrank(sample - mean, min(PIXEL_COMPONENTS + 20, *sample.shape), niter=3)[2]
    axes = axes[:, :PIXEL_COMPONENTS]
    return torch.cat([(pixels(batch.inputs) - mean) @ axes for batch in source.batches(1000)])


def find_partners(features: Float[Tensor, "items dim"], count: int, clusters: int) -> Tensor:
    """Each item's nearest neighbours. A small set gets fewer, so that they stay in one cluster."""
    return cosine_neighbours(features, min(count, max(len(features) // (4 * clusters), 1))).cpu()


def second_views(batch: Batch, partners: Tensor | None) -> Tensor:
    """For each image a neighbour four times in five, and otherwise itself, freshly augmented."""
    assert batch.source is not None
    indices = batch.indices.cpu()
    if partners is not None:
        chosen = partners[indices, torch.randint(partners.shape[1], indices.shape)]
        indices = chosen.where(torch.rand(indices.shape) < NEIGHBOUR_SHARE, indices)
    return batch.source.batch(indices, augment=True).inputs
