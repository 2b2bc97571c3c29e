"""What people decide by: sensitivity, specificity, curves and thresholds, with 95% intervals.

Every measure takes weights [draws, items] and gives a value for each draw. A first row of ones
gives the measure itself, and the others are a Bayesian bootstrap over whole groups.
"""

import math
from collections.abc import Hashable, Sequence

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from partwhole.data.source import numbered, spaced
from partwhole.evaluation.classification import effective_count

Weights = Float[Tensor, "draws items"]
Scores = Float[Tensor, " items"]
Marks = Bool[Tensor, " items"]

DRAWS, MOST_WEIGHTS, Z = 1000, 4_000_000, 1.959964


def bootstrap_weights(groups: Sequence[Hashable | None]) -> Weights:
    """Items of one group share a weight, because they are not independent. None is no group."""
    places = numbered(groups)
    draws = max(min(DRAWS, MOST_WEIGHTS // len(groups)), 100)
    weights = torch.empty(1 + draws, int(places.max()) + 1, dtype=torch.float64)
    weights.exponential_(generator=torch.Generator().manual_seed(0))[0] = 1
    return weights[:, places]


def wilson(share: float, count: float) -> tuple[float, float]:
    middle = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = (
        Z
        * math.sqrt(max(share * (1 - share), 0) / count + Z**2 / (4 * count**2))
        / (1 + Z**2 / count)
    )
    return max(middle - half, 0), min(middle + half, 1)


def with_interval(
    name: str, draws: Float[Tensor, " draws"], count: float | None = None
) -> dict[str, float]:
    """The value and its interval. A share of `count` items gets at least Wilson's interval, since
    a bootstrap of items that are all right finds no doubt at all."""
    draws = draws.clamp(0, 1)  # Against rounding.
    value = float(draws[0])
    low, high = draws[1:].quantile(draws.new_tensor([0.025, 0.975])).tolist()
    least, most = wilson(value, count) if count else (value, value)
    return {
        name: value,
        f"{name}_low": min(low, least, value),
        f"{name}_high": max(high, most, value),
    }


def share(
    name: str, weights: Weights, right: Marks, among: Marks | None = None
) -> dict[str, float]:
    """How many are right, of all items or of some."""
    if among is not None:
        weights, right = weights[:, among], right[among]
    if not len(right):
        return {}
    draws = weights @ right.double() / weights.sum(1)
    return with_interval(name, draws, len(right) * independence(weights, draws))


def independence(weights: Weights, draws: Float[Tensor, " draws"]) -> float:
    """What an item is worth, from 1 down to one over the size of its group (Korn and Graubard).

    Where all are right, nothing shows that the items of a group differ, and it counts as one.
    """
    sizes = weights[1].unique(return_counts=True)[1].double()
    least, value = float(sizes.sum() / sizes.square().sum()), float(draws[0])
    if (variance := float(draws[1:].var())) < 1e-20:
        return least
    return min(max(value * (1 - value) / variance / weights.shape[1], least), 1)


def balanced_accuracy(
    weights: Weights, right: Marks, labels: Int[Tensor, " items"]
) -> dict[str, float]:
    present, places = labels.unique(return_inverse=True)
    hits, totals = (
        weights.new_zeros(len(weights), len(present)).index_add_(1, places, w)
        for w in (weights * right, weights)
    )
    draws = (hits / totals).mean(1)
    count = effective_count(labels) * independence(
        weights, weights @ right.double() / weights.sum(1)
    )
    return with_interval("balanced_accuracy", draws, count)


def _called(weights: Weights, scores: Scores, positive: Marks) -> tuple[Tensor, Tensor, Tensor]:
    """Each distinct score, falling, and the true and false positives from there upwards."""
    negated, places = (-scores).unique(return_inverse=True)
    true, false = (
        weights.new_zeros(len(weights), len(negated))
        .index_add_(1, places, weights * marks)
        .cumsum(1)
        for marks in (positive, ~positive)
    )
    return -negated, true, false


def areas(weights: Weights, scores: Scores, positive: Marks) -> tuple[Tensor, Tensor]:
    """The area under the ROC curve, and the average precision."""
    _, true, false = _called(weights, scores, positive)
    recall, fallout = (torch.nn.functional.pad(c / c[:, -1:], (1, 0)) for c in (true, false))
    return torch.trapezoid(recall, fallout), (recall.diff() * true / (true + false)).sum(1)


def curves(scores: Scores, positive: Marks, most: int = 200) -> tuple[list[float], ...]:
    """The false positive rate, recall and precision at up to `most` thresholds, from the origin."""
    _, (true,), (false,) = _called(torch.ones(1, len(scores)), scores, positive)
    kept = spaced(len(true), most)
    fallout, recall, precision = (
        c[kept].tolist() for c in (false / false[-1], true / true[-1], true / (true + false))
    )
    return [0, *fallout], [0, *recall], [precision[0], *precision]


def best_threshold(scores: Scores, positive: Marks) -> float:
    """Where sensitivity plus specificity is greatest, halfway to the next lower score."""
    levels, (true,), (false,) = _called(torch.ones(1, len(scores)).double(), scores, positive)
    best = int((true / true[-1] - false / false[-1]).argmax())
    return float(levels[best : best + 2].double().mean())


def mean_areas(weights: Tensor, scores: Tensor, truth: Tensor) -> dict[str, float]:
    """The means over the columns."""
    few = weights[: max(1 + 2000 // scores.shape[1], 101)]
    each = [areas(few, *column) for column in zip(scores.T, truth.T, strict=True)]
    roc, precision = (torch.stack(areas).mean(0) for areas in zip(*each, strict=True))
    # Near 1, an area is as sure as a share of 4 n₁ n₀ / n items (Hanley and McNeil's variance).
    ones, worth = truth.sum(0).double(), independence(few, roc)
    pairs = float((4 * ones * (1 - ones / len(truth))).sum().clamp(max=len(truth)))
    return with_interval("roc_auc", roc, pairs * worth) | with_interval(
        "average_precision", precision, float(ones.sum()) * worth
    )


def rates(prefix: str, weights: Tensor, truth: Tensor, called: Tensor) -> dict[str, float]:
    sensitivity = share(f"{prefix}sensitivity", weights, called, among=truth)
    return sensitivity | share(f"{prefix}specificity", weights, ~called, among=~truth)
