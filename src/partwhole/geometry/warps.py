"""Moving images."""

from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.geometry.poses import invert

Outside = Literal["zeros", "border", "reflection"]
FAR = 1e4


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
        grid = (lookup.contiguous() @ points.T).mT.unflatten(1, (height, width))
        return F.grid_sample(images, grid, padding_mode=outside, align_corners=True)


def warp(
    images: Float[Tensor, "batch channels rows columns"],
    poses: Float[Tensor, "batch 2 3"],
    size: tuple[int, int] | None = None,
    outside: Outside = "zeros",
) -> Float[Tensor, "batch channels height width"]:
    """Place each image at its pose: a scale of ½ makes it cover half the width."""
    return resample(images, invert(poses), size, outside)


def project(
    images: Float[Tensor, "batch channels rows columns"],
    lookup: Float[Tensor, "batch 3 3"],
    size: tuple[int, int] | None = None,
    outside: Outside | float = "zeros",
) -> Float[Tensor, "batch channels height width"]:
    """`resample` through a homography. A singular one gives finite pixels and gradients.

    A number for `outside` is written wherever the lookup leaves the image's outer edge, half a
    pixel beyond ±1, and is not blended with the image.
    """
    height, width = size or images.shape[-2:]
    with torch.autocast(images.device.type, enabled=False):
        lookup = lookup.to(images).nan_to_num().clamp(-FAR, FAR)
        points = F.pad(pixel_grid(height, width, lookup), (0, 1), value=1.0).flatten(0, 1)
        # Contiguous rows make each of these one product, instead of one for each image.
        planar, depth = (rows.contiguous() @ points.T for rows in lookup.split([2, 1], 1))
        planar = (planar / depth.abs().clamp_min(1 / FAR).copysign(depth.detach())).clamp_(
            -FAR, FAR
        )
        grid = planar.mT.unflatten(1, (height, width))
        if isinstance(outside, str):
            return F.grid_sample(images, grid, padding_mode=outside, align_corners=True)
        edge = grid.new_tensor([[n / max(n - 1, 1)] for n in images.shape[:1:-1]])
        has_left = (planar.detach().abs() - edge).amax(1).gt_(0).view(-1, 1, height, width)
        moved = F.grid_sample(images, grid, padding_mode="border", align_corners=True)
        return moved.lerp_(moved.new_tensor(outside), has_left)
