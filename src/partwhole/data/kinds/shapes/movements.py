"""Turning and disturbing batches of clouds."""

import math

import torch
from torch import Tensor

from partwhole.data.kinds.base import Disturbance
from partwhole.geometry.scenes import rotations


def turned(clouds: Tensor, angles: Tensor) -> Tensor:
    """Points and their normals, turned about the up axis by an angle for each cloud, in radians."""
    matrices = rotations(0 * angles, 0 * angles, angles).to(clouds)
    return (torch.unflatten(clouds, 2, (-1, 3)).flatten(1, 2) @ matrices.mT).view(clouds.shape)


def without_points(clouds: Tensor, share: float) -> Tensor:
    """A share of the points dropped at random, and the others repeated, as for a small file."""
    count = clouds.shape[1]
    kept = max(round(count * (1 - share)), 1)
    places = torch.rand(clouds.shape[:2]).argsort(1)[:, torch.arange(count) % kept]
    return clouds.take_along_dim(places.to(clouds.device)[..., None], 1)


def with_noise(clouds: Tensor, deviation: float) -> Tensor:
    noisy = clouds[..., :3] + deviation * torch.randn_like(clouds[..., :3])
    return torch.cat([noisy, clouds[..., 3:]], 2)


def turned_by(clouds: Tensor, degrees: float) -> Tensor:
    return turned(clouds, torch.full((len(clouds),), math.radians(degrees)))


DISTURBANCES = {
    "rotation": Disturbance(turned_by, "degrees about the up axis", (0, 15, 30, 45, 90, 135, 180)),
    "noise": Disturbance(
        with_noise, "deviation, as a share of the radius", (0, 0.01, 0.02, 0.04, 0.08)
    ),
    "missing points": Disturbance(
        without_points, "share missing", (0, 0.25, 0.5, 0.75, 0.9), keeps_points=False
    ),
}
