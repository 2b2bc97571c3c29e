"""A threshold from the scores of good pieces alone, and which of those are not like the others."""

import math

import torch
from jaxtyping import Bool, Float
from torch import Tensor

Scores = Float[Tensor, " pieces"]

USUAL_SPREAD, PRIOR_WEIGHT = 0.08, 6
"""The deviation of the logarithms of good scores, and how many pieces that guess is worth."""
UNLIKE_SPREADS, UNLIKE_RATIO, FEWEST_TO_TELL = 4, 1.35, 5
GROSS = 1.7
"""Below so many times the median, only the highest few of the unlike are taken for bad."""


def fewest_for(share: float) -> int:
    """How many good pieces it takes to promise a share of false alarms."""
    return math.ceil(round(1 / share - 1, 9))


def promises(count: int, share: float) -> bool:
    return count >= fewest_for(share)


def conformal_rank(count: int, share: float) -> int:
    """Among so many scores, from 1, the one that a new score passes with at most this chance."""
    return math.ceil(round((count + 1) * (1 - share), 9))


def _spread(logs: Tensor) -> float:
    """From the median deviation, which a bad piece does not sway, and the usual spread."""
    own, worth = 1.4826 * float((logs - logs.quantile(0.5)).abs().quantile(0.5)), len(logs) - 1
    return math.sqrt((worth * own**2 + PRIOR_WEIGHT * USUAL_SPREAD**2) / (worth + PRIOR_WEIGHT))


def are_unlike(scores: Scores) -> Bool[Tensor, " pieces"]:
    logs = scores.double().clamp_min(1e-6).log()
    bound = max(UNLIKE_SPREADS * _spread(logs), math.log(UNLIKE_RATIO))
    return (logs - logs.median() > bound) & (len(scores) >= FEWEST_TO_TELL)


def threshold_for(scores: Scores, share: float) -> float:
    """A new good piece scores above it with a chance of at most `share`.

    It is the score of rank ⌈(n + 1)(1 - share)⌉, as in conformal prediction. With too few for that,
    it is a log-normal prediction bound, and no promise. A bad piece among them does not set it.
    """
    from scipy.special import stdtrit

    count, scores = len(scores), scores.double().sort().values
    is_extreme = torch.arange(count, 0, -1) <= max(count // 20, 1)
    is_gross = scores > GROSS * scores.quantile(0.5)
    is_bad = are_unlike(scores) & (is_extreme | is_gross) if count >= FEWEST_TO_TELL else is_gross
    ordinary = scores[~is_bad]
    if (rank := conformal_rank(count, share)) <= count:
        return float(ordinary[min(rank, len(ordinary)) - 1])
    logs = ordinary.clamp_min(1e-6).log()
    reach = stdtrit(len(logs) - 1 + PRIOR_WEIGHT, 1 - share) * math.sqrt(1 + 1 / len(logs))
    return max(math.exp(float(logs.quantile(0.5)) + reach * _spread(logs)), float(ordinary[-1]))
