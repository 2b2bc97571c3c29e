"""Telling the inputs that are unlike all the training items."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from partwhole.evaluation.thresholds import conformal_rank, promises

FLAGGED = 0.05
AXES, SHRINKAGE, LEAST_DEVIATION = 64, 0.03, 0.05
Points = Float[Tensor, "items dim"]


class Cloud(NamedTuple):
    """A Gaussian for each class, all of one shape, as in Lee, Lee, Lee and Shin (2018).

    It has a variance for each leading axis, and one for all the others.
    """

    axes: Float[Tensor, "dim axes"]
    gains: Float[Tensor, " axes+1"]
    means: Float[Tensor, "classes dim"]
    usual: Float[Tensor, "2"]
    """The median and the deviation of the log distances of ordinary held-out items."""

    @classmethod
    def fitted(cls, train: Points, labels: Int[Tensor, " items"], held: Points) -> "Cloud":
        _, places, counts = labels.unique(return_inverse=True, return_counts=True)
        means = train.new_zeros(len(counts), train.shape[1]).index_add(0, places, train)
        gaps = train - (means := means / counts[:, None])[places]
        _, lengths, axes = torch.svd_lowrank(gaps, min(AXES, *gaps.shape), niter=3)
        leading, total = lengths.square() / len(gaps), gaps.square().mean(0).sum()
        rest = (total - leading.sum()).clamp_min(0) / max(train.shape[1] - len(leading), 1)
        floor = SHRINKAGE * total / train.shape[1] + 1e-6 * train.square().mean() + 1e-20
        cloud = cls(axes, (torch.cat([leading, rest[None]]) + floor).rsqrt(), means, torch.ones(2))
        logs = cloud.log_distances(held)
        deviation = logs.std(correction=min(len(logs) - 1, 1)).clamp_min(LEAST_DEVIATION)
        return cloud._replace(usual=torch.stack([logs.median(), deviation]))

    def _whitened(self, points: Points) -> Points:
        points = points - self.means.mean(0)
        along = points @ self.axes * (self.gains[:-1] - self.gains[-1])
        return points * self.gains[-1] + along @ self.axes.T

    def log_distances(self, points: Points) -> Float[Tensor, " items"]:
        """Mahalanobis's, to the nearest class."""
        distances = torch.cdist(self._whitened(points), self._whitened(self.means))
        return distances.amin(1).clamp_min(1e-3).log()

    def oddness(self, points: Points) -> Float[Tensor, " items"]:
        return (self.log_distances(points) - self.usual[0]) / self.usual[1]


def _oddness(clouds: Mapping[str, Cloud], views: Mapping[str, Points]) -> Tensor:
    return torch.stack([cloud.oddness(views[name]) for name, cloud in clouds.items()]).amax(0)


def limit_for(clouds: Mapping[str, Cloud], held: Mapping[str, Points]) -> Float[Tensor, ""]:
    """What a share `FLAGGED` of new ordinary items will pass, in the view where each is oddest.

    It is a rank among the held-out items, or for want of enough, a log-normal prediction bound.
    """
    from scipy.special import stdtrit

    count = len(scores := _oddness(clouds, held).sort().values)
    if promises(count, FLAGGED):
        return scores[conformal_rank(count, FLAGGED) - 1]
    reach = stdtrit(max(count - 1, 1), 1 - FLAGGED / len(clouds)) * math.sqrt(1 + 1 / count)
    return scores[-1].clamp_min(float(reach))


def are_unfamiliar(
    clouds: Mapping[str, Cloud], limit: Tensor, views: Mapping[str, Points]
) -> Bool[Tensor, " items"]:
    return ~(_oddness(clouds, views) <= limit)
