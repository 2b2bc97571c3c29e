"""Scoring the labels of points."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

PointLabels = Int[Tensor, "shapes points"]


def shape_ious(
    predicted: PointLabels,
    labels: PointLabels,
    categories: Int[Tensor, " parts"],
    names: Int[Tensor, " parts"] | None = None,
) -> Float[Tensor, " shapes"]:
    """Each shape's mean intersection over union, over the parts of its true category.

    A part that is absent from both the truth and the prediction scores 1, unless the prediction
    has a part of some other category. Where categories reuse names, `names` has each part's, and
    `predicted` is of those.
    """
    names = torch.arange(len(categories)) if names is None else names

    def counts(parts: Tensor, counted: Tensor | float = 1.0) -> Tensor:
        ones = torch.ones_like(parts, dtype=torch.float64) * counted
        return ones.new_zeros(len(parts), len(categories)).scatter_add_(1, parts, ones)

    own = counts(names.expand(len(labels), -1), categories == categories[labels[:, :1]]) > 0
    shared = counts(truth := names[labels], predicted == truth)
    union = counts(truth) + counts(predicted) - shared
    keeps_to_own = own.gather(1, predicted).all(1, keepdim=True)
    return ((shared / union).where(union > 0, keeps_to_own.double()) * own).sum(1) / own.sum(1)


def labels_by_position(
    known: Float[Tensor, "known points 3"],
    labels: Int[Tensor, "known points"],
    clouds: Float[Tensor, "shapes points 3"],
) -> PointLabels:
    """The commonest label among the 15 nearest points of other shapes: a baseline without shape."""
    from scipy.spatial import KDTree

    stride = max(labels.numel() // 50_000, 1) | 1
    gallery, votes = known.flatten(0, 1)[::stride], labels.flatten()[::stride]
    nearest = KDTree(gallery).query(clouds.flatten(0, 1), np.arange(min(15, len(votes))) + 1)[1]
    return votes[nearest].mode(1).values.view(clouds.shape[:2])
