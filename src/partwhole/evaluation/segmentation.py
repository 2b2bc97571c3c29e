"""Scoring the labels of points."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

PointLabels = Int[Tensor, "shapes points"]


def shape_ious(
    predicted: PointLabels, labels: PointLabels, categories: Int[Tensor, " parts"]
) -> Float[Tensor, " shapes"]:
    """Each shape's mean intersection over union, over the parts of its true category.

    A part that is absent from both the truth and the prediction scores 1.
    """

    def counts(parts: Tensor, counted: Tensor | float = 1.0) -> Tensor:
        ones = torch.ones_like(parts, dtype=torch.float64) * counted
        return ones.new_zeros(len(parts), len(categories)).scatter_add_(1, parts, ones)

    shared = counts(labels, predicted == labels)
    union = counts(labels) + counts(predicted) - shared
    own = categories == categories[labels[:, :1]]
    return ((shared / union).where(union > 0, 1) * own).sum(1) / own.sum(1)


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
