"""Frames: poses, [..., 2, 3], that take a thing's own coordinates to an image's pixels.

Unlike the rest of this package they count in pixels, from the top-left corner of the image. Since
y grows downwards, a positive angle turns clockwise as seen.
"""

import torch
from jaxtyping import Float
from torch import Tensor

Frames = Float[Tensor, "*batch 2 3"]


def frame(
    position: Float[Tensor, "*batch 2"],
    angle: Float[Tensor, "*batch"],
    scale: Float[Tensor, "*batch"] | float = 1.0,
) -> Frames:
    cos, sin = scale * angle.cos(), scale * angle.sin()
    x, y = position.unbind(-1)
    return torch.stack([cos, -sin, x, sin, cos, y], -1).view(*x.shape, 2, 3)


def mirrored(frames: Frames) -> Frames:
    """With the thing's own y axis reversed, which keeps the position and the angle."""
    return frames * frames.new_tensor([1, -1, 1])


def angle_of(frames: Frames) -> Float[Tensor, "*batch"]:
    """Of the x axis, in radians."""
    return torch.atan2(frames[..., 1, 0], frames[..., 0, 0])


def scale_of(frames: Frames) -> Float[Tensor, "*batch"]:
    return torch.hypot(frames[..., 1, 0], frames[..., 0, 0])


def is_mirrored(frames: Frames) -> Tensor:
    return frames[..., 0, 0] * frames[..., 1, 1] < frames[..., 0, 1] * frames[..., 1, 0]


def grid(rows: int, columns: int) -> Float[Tensor, "rows*columns 2"]:
    """The centres of an image's pixels, row by row, with the image's centre at zero."""
    y, x = (torch.arange(size) - (size - 1) / 2 for size in (rows, columns))
    return torch.cartesian_prod(y, x).view(-1, 2).flip(1)
