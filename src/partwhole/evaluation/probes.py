"""How much labels can read from frozen features."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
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
    classes, targets = labels.unique(return_inverse=True)
    deviation, mean = torch.std_mean(train, 0, correction=0)
    deviation = deviation.where(deviation > 1e-6 * deviation.max(), torch.inf)
    known = (train - mean).div_(deviation)
    weight, bias = known.new_zeros(known.shape[1], len(classes)), known.new_zeros(len(classes))
    penalty = (strength or max(1, known.shape[1] / 10)) / len(known)
    marks = F.one_hot(targets, len(classes))

    def closure() -> Tensor:
        logits = torch.addmm(bias, known, weight)
        errors = (logits.softmax(1) - marks) / len(known)
        weight.grad, bias.grad = (errors.T @ known).T.contiguous() + penalty * weight, errors.sum(0)
        return F.cross_entropy(logits, targets) + penalty * weight.square().sum() / 2

    search = torch.optim.LBFGS(
        [weight, bias], max_iter=iterations, history_size=20, line_search_fn="strong_wolfe"
    )
    search.step(closure)
    predicted: Tensor = classes[torch.addmm(bias, (queries - mean) / deviation, weight).argmax(1)]
    return predicted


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
