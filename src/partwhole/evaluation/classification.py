"""Scoring predicted classes."""

from jaxtyping import Bool, Int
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


def effective_count(labels: Int[Tensor, " items"]) -> float:
    """As many items in equal classes would give a balanced accuracy the same variance."""
    counts = labels.unique(return_counts=True)[1]
    return len(counts) ** 2 / float((1 / counts).sum())


def beats_guessing(score: float, labels: Int[Tensor, " items"], *, balanced: bool = False) -> bool:
    """Whether an accuracy is clearly above that of always naming the commonest class.

    A one-sided binomial test at 1%: strict, because a run reports the best of several scores.
    """
    from scipy.special import bdtrc

    count = round(effective_count(labels)) if balanced else len(labels)
    chance = 1 / len(labels.unique()) if balanced else int(labels.bincount().max()) / count
    return bool(bdtrc(round(score * count) - 1, count, chance) < 0.01)


def majority(labels: Tensor) -> float:
    """The accuracy of always giving the answer that is commonest among these items."""
    return int(labels.unique(dim=0, return_counts=True)[1].max()) / len(labels)


def varying(truth: Bool[Tensor, "items classes"]) -> list[int]:
    """The classes that some items have and others lack."""
    return list((truth.any(0) & ~truth.all(0)).nonzero()[:, 0].tolist())
