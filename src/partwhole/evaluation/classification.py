"""Scoring predicted classes."""

from jaxtyping import Int
from torch import Tensor

from partwhole.evaluation.clustering import contingency


def accuracy(predicted: Int[Tensor, " items"], labels: Int[Tensor, " items"]) -> float:
    return int((predicted == labels).sum()) / len(labels)


def class_mean(values: Tensor, labels: Int[Tensor, " items"]) -> float:
    """The mean over the classes that are present of each one's mean value."""
    counts = labels.bincount()
    return float((labels.bincount(values.double()) / counts)[counts > 0].mean())


def confusion(
    predicted: Int[Tensor, " items"], labels: Int[Tensor, " items"], classes: int
) -> Int[Tensor, "classes classes"]:
    """Counts, with a row for each true class and a column for each predicted one."""
    return contingency(labels, predicted, (classes, classes))


def beats_guessing(score: float, labels: Int[Tensor, " items"]) -> bool:
    """Whether an accuracy is clearly above that of always naming the commonest class.

    A one-sided binomial test at 1%: strict, because a run reports the best of several scores.
    """
    from scipy.special import bdtrc

    count = len(labels)
    commonest = int(labels.bincount().max()) / count
    return bool(bdtrc(round(score * count) - 1, count, commonest) < 0.01)
