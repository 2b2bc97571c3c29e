"""Pairs of images that should get the same embedding, found without labels.

This is partwhole's addition to SCAE. It is no part of the published method.
"""

from collections.abc import Iterable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Batch, Source
from partwhole.evaluation.neighbours import cosine_neighbours

COMPONENTS, MOST_FITTED = 50, 6000
LARGEST_SIDE = 32
NEIGHBOUR_SHARE = 0.8


def pixel_features(source: Source) -> Float[Tensor, "items components"]:
    """The leading principal components of the pixels, at no more than 32 x 32."""

    def pixels(images: Tensor) -> Tensor:
        size = [min(side, LARGEST_SIDE) for side in images.shape[2:]]
        return torch.nn.functional.adaptive_avg_pool2d(images, (size[0], size[1])).flatten(1)

    sample = [pixels(batch.inputs) for batch in source.sample(MOST_FITTED).batches(1000)]
    return principal_components(sample, (pixels(batch.inputs) for batch in source.batches(1000)))


def principal_components(sample: Sequence[Tensor], blocks: Iterable[Tensor]) -> Tensor:
    """The rows of these blocks along the leading axes of the sample's."""
    mean = (rows := torch.cat([*sample])).mean(0)
    axes = torch.svd_lowrank(rows - mean, min(COMPONENTS + 20, *rows.shape), niter=3)[2]
    return torch.cat([(block - mean) @ axes[:, :COMPONENTS] for block in blocks])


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
