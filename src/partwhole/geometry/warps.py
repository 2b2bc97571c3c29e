"""Moving images."""

from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.geometry.poses import invert

Outside = Literal["zeros", "border", "reflection"]


def pixel_grid(height: int, width: int, like: Tensor) -> Float[Tensor, "height width 2"]:
    """The (x, y) of each pixel's centre, in the type and on the device of `like`."""
    x, y = (torch.linspace(-1, 1, n, dtype=like.dtype, device=like.device) for n in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


def resample(
    images: Float[Tensor, "batch channels rows columns"],
    lookup: Float[Tensor, "batch 2 3"],
    size: tuple[int, int] | None = None,
    outside: Outside = "zeros",
) -> Float[Tensor, "batch channels height width"]:
    """Draw each point u of the result from `lookup` @ u in the image, bilinearly."""
    height, width = size or images.shape[-2:]
    with torch.autocast(images.device.type, enabled=False):
        points = F.pad(pixel_grid(height, width, lookup), (0, 1), value=1.0).flatten(0, 1)
        grid = (lookup @ points.T).mT.unflatten(1, (height, width))
        return F.grid_sample(images, grid, padding_mode=outside, align_corners=True)


def warp(
    images: Float[Tensor, "batch channels rows columns"],
    poses: Float[Tensor, "batch 2 3"],
    size: tuple[int, int] | None = None,
    outside: Outside = "zeros",
) -> Float[Tensor, "batch channels height width"]:
    """Place each image at its pose: a scale of ½ makes it cover half the width."""
    return resample(images, invert(poses), size, outside)
