"""Affine poses, [..., 2, 3]: making, composing and inverting them.

All of this is elementwise on the six entries. Results keep each entry contiguous in memory, which
is several times faster than batches of tiny matrix products.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor

Pose = Float[Tensor, "*batch 2 3"]


def _entries(pose: Pose) -> tuple[Tensor, ...]:
    if pose.shape[-2:] != (2, 3):
        raise ValueError(f"A pose is [..., 2, 3], but got {list(pose.shape)}.")
    return pose.flatten(-2).movedim(-1, 0).unbind()


def from_entries(*entries: Tensor) -> Pose:
    """The pose with these six entries, row by row."""
    return torch.stack(entries).movedim(0, -1).view(*entries[0].shape, 2, 3)


def pose_map(
    raw: Float[Tensor, "*batch 6"], *, similarity: bool = False, gains: bool = True
) -> Pose:
    """Six free numbers as a pose that keeps its orientation and stays near the unit square.

        sx = σ(r0) + 0.01    sy = σ(r1) + 0.01    θ = 2π r2
        h = tanh(5 r3)       tx = tanh(5 r4)      ty = tanh(5 r5)

        | sx cos θ + h sy sin θ    -sx sin θ + h sy cos θ    tx |
        |            sy sin θ                    sy cos θ    ty |

    This is the map in the SCAE authors' code. A `similarity` has sy = sx and h = 0. Without `gains`
    the factors 2π and 5 are 1, which lets a high learning rate move poses gently.
    """
    entries = raw.movedim(-1, 0).contiguous()
    scales, (turn,), shifts = entries.split([2, 1, 3])
    sx, sy = scales.sigmoid() + 0.01
    shear, tx, ty = (5 * shifts if gains else shifts).tanh()
    angle = 2 * math.pi * turn if gains else turn
    cos, sin = angle.cos(), angle.sin()
    if similarity:
        return from_entries(sx * cos, -sx * sin, tx, sx * sin, sx * cos, ty)
    c, d = sy * sin, sy * cos
    return from_entries(sx * cos + shear * c, shear * d - sx * sin, tx, c, d, ty)


def compose(outer: Pose, inner: Pose) -> Pose:
    """The pose that applies `inner`, then `outer`: their product as 3 x 3 matrices."""
    a, b, x, c, d, y = _entries(outer)
    e, f, u, g, h, v = _entries(inner)
    return from_entries(
        a * e + b * g, a * f + b * h, a * u + b * v + x,
        c * e + d * g, c * f + d * h, c * u + d * v + y,
    )  # fmt: skip


def invert(pose: Pose) -> Pose:
    """The inverse, in closed form. A singular pose gives infinities, never an exception."""
    a, b, x, c, d, y = _entries(pose)
    scale = (a * d - b * c).reciprocal()
    a, b, c, d = d * scale, -b * scale, -c * scale, a * scale
    return from_entries(a, b, -(a * x + b * y), c, d, -(c * x + d * y))


def transform_points(
    pose: Pose, points: Float[Tensor, "*batch points 2"]
) -> Float[Tensor, "*batch points 2"]:
    return points @ pose[..., :2].mT + pose[..., None, :, 2]
