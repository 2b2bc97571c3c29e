"""How much labels can read from frozen features."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.evaluation.linear import fit_logistic

GRID = 4


def pooled(features: Tensor) -> Float[Tensor, "batch dim"]:
    """Vectors as they are, and maps averaged down to at most 4 x 4."""
    if features.ndim == 4:
        height, width = (min(side, GRID) for side in features.shape[2:])
        features = F.adaptive_avg_pool2d(features, (height, width))
    return features.flatten(1).float()


def linear_probe(
    train: Float[Tensor, "known dim"],
    labels: Int[Tensor, " known"],
    queries: Float[Tensor, "items dim"],
    iterations: int = 100,
    strength: float | None = None,
) -> Int[Tensor, " items"]:
    """The classes that logistic regression on standardised features gives the queries."""
    strength = strength or usual_strength(train)
    fitted = fit_logistic(train, labels, int(labels.max()) + 1, strength, iterations)
    return fitted.logits(queries).argmax(1)


def usual_strength(features: Float[Tensor, "items dim"]) -> float:
    """A tenth of the number of features and at least 1, so that wide features do not overfit."""
    return max(1, features.shape[1] / 10)


def cross_validated_accuracy(
    features: Float[Tensor, "items dim"],
    labels: Int[Tensor, " items"],
    groups: Int[Tensor, " items"],
) -> float:
    """A quick linear probe within one small set: each half is labelled from the other.

    Groups are numbered from 0, and stay whole. There must be two or more.
    """
    classes = labels.new_zeros(int(groups.max()) + 1).scatter_reduce(0, groups, labels, "amax")
    halves = torch.isin(groups, classes.argsort(stable=True)[::2])
    right = (
        linear_probe(features[known], labels[known], features[~known], 30) == labels[~known]
        for known in (halves, ~halves)
    )
    return sum(int(half.sum()) for half in right) / len(labels)
