"""How much labels can read from frozen features."""

import warnings

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from threadpoolctl import threadpool_limits
from torch import Tensor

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
    """The classes that logistic regression on standardised features gives the queries.

    The loss is the summed cross-entropy plus λ |W|² / 2. Unless `strength` gives it, λ is a
    tenth of the number of features and at least 1, so that wide features do not overfit.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if len(classes := labels.unique()) == 1:
        return labels[:1].expand(len(queries))
    # Two classes get one column of weights, which costs twice what a softmax's two would.
    inverse = (1 + (len(classes) == 2)) / (strength or max(1, train.shape[1] / 10))
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=inverse, max_iter=iterations))
    # It stops at its budget. A second pool of threads would only contend with the first.
    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore"):
        probe.fit(train.numpy(), labels.numpy())
    return labels.new_tensor(probe.predict(queries.numpy()))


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
