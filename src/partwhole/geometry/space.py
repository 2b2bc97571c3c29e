"""Rotations of point clouds. A rotation R acts on rows of points as `points @ R.T`."""

from collections.abc import Sequence
from itertools import permutations, product

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.geometry.families import matrices

Clouds = Float[Tensor, "batch points columns"]
"""x, y, z, and perhaps a normal."""
Rotations = Float[Tensor, "batch 3 3"]


def cube_rotations() -> Float[Tensor, "24 3 3"]:
    """Every way to name and point three given axes without mirroring. The identity is first."""
    orders = torch.eye(3)[torch.tensor([*permutations(range(3))])]
    signed = (orders[:, None] * torch.tensor([*product((1, -1), repeat=3)])[..., None]).flatten(
        0, 1
    )
    return signed[signed.det() > 0]


def random_rotations(count: int, angle: float | None = None) -> Rotations:
    """Uniform over all rotations, or else by this many radians about a uniform axis."""
    quaternions = F.normalize(torch.randn(4, count), dim=0)
    if angle is not None:
        half = torch.full((1, count), angle / 2)
        quaternions = torch.cat([half.cos(), half.sin() * F.normalize(quaternions[1:], dim=0)])
    w, x, y, z = quaternions
    return 2 * matrices(
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    )


def rotated(clouds: Clouds, rotations: Rotations) -> Clouds:
    """Points and their normals, in their own precision even under autocast."""
    with torch.autocast(clouds.device.type, enabled=False):
        vectors = torch.unflatten(clouds, 2, (-1, 3)).flatten(1, 2)
        return (vectors @ rotations.to(clouds).mT).view(clouds.shape)


def normalised(clouds: Clouds) -> Clouds:
    """Centred on the mean of the points, with the farthest at 1."""
    points = clouds[..., :3] - clouds[..., :3].mean(1, keepdim=True)
    radius = torch.linalg.vector_norm(points, dim=2, keepdim=True).amax(1, keepdim=True)
    return torch.cat(
        [points / radius.clamp_min(torch.finfo(points.dtype).tiny), clouds[..., 3:]], 2
    )


def in_own_frame(points: Float[Tensor, "batch points 3"]) -> tuple[Tensor, Rotations]:
    """A centred cloud in a frame that turns with it, and that frame.

    The first axis points at the farthest point, and the second at the point farthest from that
    line. Where symmetry makes several as far, any of them gives the same cloud or its mirror image.
    Sums are written out, so that every runtime rounds them alike.
    """
    columns = points.unbind(2)
    first = _longest(columns)
    along = _dot(columns, first)
    nearer = 1 + along / 100  # Of two opposite points, the one on the side of the first wins.
    # A straight line has no second axis, so an axis that it does not lie along stands in.
    spares = torch.eye(3).to(points).unbind()
    aside = [
        torch.cat([(column - along * own) * nearer, 1e-4 * (spare - torch.cat(first, 1) * own)], 1)
        for column, own, spare in zip(columns, first, spares, strict=True)
    ]
    second = _longest(aside)
    third = [first[b] * second[c] - first[c] * second[b] for b, c in ((1, 2), (2, 0), (0, 1))]
    second = [third[b] * first[c] - third[c] * first[b] for b, c in ((1, 2), (2, 0), (0, 1))]
    axes = first, _unit(second), _unit(third)
    frame = torch.stack([torch.cat(axis, 1) for axis in axes], 1)
    return torch.stack([_dot(columns, axis) for axis in axes], 2), frame


def _dot(a: Sequence[Tensor], b: Sequence[Tensor]) -> Tensor:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _unit(vector: list[Tensor]) -> list[Tensor]:
    return [entry / _dot(vector, vector).sqrt() for entry in vector]


def _longest(columns: Sequence[Tensor]) -> list[Tensor]:
    at = _dot(columns, columns).argmax(1, keepdim=True)
    return _unit([column.gather(1, at) for column in columns])
