"""Intervals for a score, or a difference of scores, that cover both the items and the seeds."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Design(NamedTuple):
    """What every model of a comparison was scored on."""

    weights: Float[Tensor, " items"]
    """They sum to 1."""
    groups: Int[Tensor, " items"]
    """Items of one group are not independent."""
    folds: Int[Tensor, "seeds items"] | None = None
    """Under cross-validation, the fold that held each item out."""


def estimate(values: Float[Tensor, "seeds items"], design: Design, level: float = 0.95) -> Estimate:
    """The weighted mean of `values`: whether each item was right, or a difference of those.

    Its variance is that between groups of items plus that between seeds, with Satterthwaite's
    degrees of freedom. Folds share training items, so under cross-validation the interval is at
    least that of Nadeau and Bengio (2003), whose variance does not shrink with more repeats.
    """
    from scipy.stats import t

    values, weights = values.double(), design.weights.double()
    by_seed, by_item = values @ weights, values.mean(0)
    mean = float(by_seed.mean())
    residues = design.groups.unique(return_inverse=True)[1].bincount(weights * (by_item - mean))
    groups, seeds = max(len(residues), 2), len(values)
    items_part = float(residues.square().sum()) * groups / (groups - 1)
    seeds_part = float(by_seed.var()) / seeds
    half = 0.0
    if variance := items_part + seeds_part:
        freedom = variance**2 / (items_part**2 / (groups - 1) + seeds_part**2 / (seeds - 1))
        half = t.ppf((1 + level) / 2, freedom) * math.sqrt(variance)
    if design.folds is not None:
        scores = torch.cat(
            [
                f.bincount(weights * v) / f.bincount(weights)
                for f, v in zip(design.folds, values, strict=True)
            ]
        )
        share = 1 / len(scores) + 1 / int(design.folds.max())
        half = max(
            half, t.ppf((1 + level) / 2, len(scores) - 1) * math.sqrt(share * float(scores.var()))
        )
    return Estimate(mean, float(mean - half), float(mean + half))
