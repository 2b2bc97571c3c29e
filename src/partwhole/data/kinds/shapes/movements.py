"""Turning batches of clouds, and giving them the flaws of real scans."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.kinds.base import Disturbance
from partwhole.geometry.scenes import rotations
from partwhole.geometry.space import normalised, random_rotations, rotated
from partwhole.ops.points import take

CAMERA_DISTANCE, STRAY_REACH = 3, 1.2
"""In radii of the shape."""
POINTS_PER_PIXEL, WAVENUMBER = 4, 1.5

Ranking = Callable[[Tensor], Tensor]
"""It gives a number to each point of each cloud. The points with the highest are lost first."""


def turned(clouds: Tensor, angles: Tensor) -> Tensor:
    """Points and their normals, turned about the up axis by an angle for each cloud, in radians."""
    return rotated(clouds, rotations(0 * angles, 0 * angles, angles))


def turned_by(clouds: Tensor, degrees: float) -> Tensor:
    return turned(clouds, torch.full((len(clouds),), math.radians(degrees)))


def tumbled(clouds: Tensor, degrees: float | None = None) -> Tensor:
    """Each cloud turned about a random axis: by so much, or else into a random orientation."""
    return rotated(clouds, random_rotations(len(clouds), degrees and math.radians(degrees)))


def bent(clouds: Tensor, amount: float) -> Tensor:
    """p + a sin(k·p + φ), twice over. Normals follow by the inverse transpose of the Jacobian."""
    points, normals = clouds[..., :3], clouds[..., 3:]
    for way, wave, phase in torch.randn(2, 3, len(clouds), 1, 3).to(clouds):
        way, wave = amount * way, WAVENUMBER * wave
        angles = (points * wave).sum(2, keepdim=True) + math.tau * phase[..., :1]
        if normals.shape[2]:
            slope = wave * angles.cos()
            along, volume = ((way * each).sum(2, keepdim=True) for each in (normals, slope))
            normals = F.normalize((1 + volume) * normals - along * slope, dim=2)
        points = points + way * angles.sin()
    return torch.cat([points, normals], 2)


def mixed(clouds: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """In this share of the clouds, up to half of the points, those nearest one of them, give way
    to as many of the cloud before. Also gives which points those are.

    This is PointCutMix-K, by Zhang and others (2022).
    """
    count, device = clouds.shape[1], clouds.device
    points, others = clouds[..., :3], clouds.roll(1, 0)
    middle = take(points, torch.randint(count, (len(clouds), 1)).to(device))
    own, theirs = (
        take(each, (each[..., :3] - middle).square().sum(2).argsort(1)) for each in (clouds, others)
    )
    amounts = 1 - torch.rand(len(clouds), 1).to(device) / share
    is_foreign = torch.arange(count, device=device) < amounts * count / 2
    return theirs.where(is_foreign[..., None], own), is_foreign


def with_noise(clouds: Tensor, deviation: float | Tensor) -> Tensor:
    noisy = clouds[..., :3] + deviation * torch.randn_like(clouds[..., :3])
    return torch.cat([noisy, clouds[..., 3:]], 2)


def with_strays(clouds: Tensor, share: float | Tensor) -> Tensor:
    """A share of the points is moved to anywhere in a cube around the shape."""
    anywhere = STRAY_REACH * (2 * torch.rand_like(clouds[..., :3]) - 1)
    points = anywhere.where(torch.rand_like(clouds[..., :1]) < share, clouds[..., :3])
    return normalised(torch.cat([points, clouds[..., 3:]], 2))


def _at_random(clouds: Tensor) -> Tensor:
    return torch.rand(clouds.shape[:2]).to(clouds.device)


def _by_distance(clouds: Tensor) -> Tensor:
    """From a random viewpoint."""
    x, y, z = tumbled(clouds[..., :3]).unbind(2)
    return (x * x + y * y + (z + CAMERA_DISTANCE).square()).sqrt()


def _by_density(clouds: Tensor) -> Tensor:
    """Points thin out with the distance from a random viewpoint."""
    return _at_random(clouds).log() + 2 * _by_distance(clouds)


def _by_cover(clouds: Tensor) -> Tensor:
    """How far each point lies behind the nearest in its pixel, seen from a random side."""
    side = math.isqrt(clouds.shape[1] // POINTS_PER_PIXEL) + 1
    *across, depth = tumbled(clouds[..., :3]).unbind(2)
    column, row = (((axis + 1) * side / 2).long().clamp(0, side - 1) for axis in across)
    pixels, empty = row * side + column, depth.new_full((len(depth), side * side), torch.inf)
    return depth - empty.scatter_reduce(1, pixels, depth, "amin").gather(1, pixels)


def _surviving(ranks: Tensor, missing: float | Tensor) -> Tensor:
    """The rows that are left, repeated as those of a small file are."""
    count = ranks.shape[1]
    kept = (count * (1 - torch.as_tensor(missing).to(ranks))).round().clamp_min(2)
    places = torch.arange(count, device=ranks.device) * kept.long() // count
    return ranks.argsort(1).gather(1, places.expand_as(ranks))


def without_points(clouds: Tensor, share: float, ranking: Ranking = _at_random) -> Tensor:
    """What is left is centred and scaled anew, as it would be if it came in a file."""
    return normalised(take(clouds, _surviving(ranking(clouds), share)))


def as_scanned(clouds: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """For training: the clouds with flaws, and the row that each point comes from.

    This share of them lose 20 to 60% of their points: the far side, what is hidden, or ever more
    with distance. Half as many get noise, and half as many stray points.
    """
    losing, way, amount, noisy, straying = torch.rand(5, len(clouds), 1).to(clouds.device)
    others = _by_cover(clouds).where(way < 0.75, _by_density(clouds))
    rows = _surviving(_by_distance(clouds).where(way < 0.5, others), 0.6 - 0.4 * amount.square())
    rows = rows.where(losing < share, torch.arange(clouds.shape[1], device=clouds.device))
    # A draw that is within the share also sets how bad the flaw is.
    noise, strays = ((1 - 2 * draw[..., None] / share).relu() for draw in (noisy, straying))
    flawed = with_strays(with_noise(clouds, 0.03 * noise), 0.05 * strays)
    return normalised(take(flawed, rows)), rows


def _losing(ranking: Ranking, *shares: float) -> Disturbance:
    lose = partial(without_points, ranking=ranking)
    return Disturbance(lose, "share missing", (0, *shares), keeps_points=False)


DISTURBANCES = {
    "rotation": Disturbance(turned_by, "degrees about the up axis", (0, 15, 30, 45, 90, 135, 180)),
    "any turn": Disturbance(tumbled, "degrees about a random axis", (0, 15, 45, 90, 180)),
    "noise": Disturbance(
        with_noise, "deviation, as a share of the radius", (0, 0.01, 0.02, 0.04, 0.08)
    ),
    "stray points": Disturbance(with_strays, "share astray", (0, 0.01, 0.05), keeps_points=False),
    "missing points": _losing(_at_random, 0.25, 0.5, 0.75, 0.9),
    "one-sided views": _losing(_by_distance, 0.25, 0.5, 0.75),
    "hidden points": _losing(_by_cover, 0.25, 0.5),
    "uneven density": _losing(_by_density, 0.5, 0.75),
}
