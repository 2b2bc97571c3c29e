"""Colours for groups, and pictures of tensors and of point clouds."""

from itertools import product

import torch
from jaxtyping import Float, Int
from PIL import Image
from torch import Tensor

from partwhole.geometry.scenes import UPRIGHT, rotations

SIDE = 128


def as_picture(image: Float[Tensor, "channels height width"]) -> Image.Image:
    """Three channels are shown as colour. Of any other number, the mean is shown."""
    pixels = image.movedim(0, -1) if len(image) == 3 else image.mean(0)
    return Image.fromarray((pixels.clamp(0, 1) * 255).round().byte().cpu().numpy())


def palette(indices: Int[Tensor, "*batch"]) -> Float[Tensor, "*batch 3"]:
    """An RGB colour for each index, the most distinct first. A negative index is grey."""
    from matplotlib import colormaps

    paired, more = (colormaps[name](range(20))[:, :3].tolist() for name in ("tab20", "tab20b"))
    del paired[14:16]  # The greys.
    colours = torch.tensor(paired[::2] + paired[1::2] + more[2::4] + more[3::4] + more[1::4])
    return colours.to(indices.device)[indices % len(colours)].where(indices[..., None] >= 0, 0.5)


def draw_clouds(
    clouds: Float[Tensor, "batch points dim"], groups: Int[Tensor, "batch points"] | None = None
) -> Float[Tensor, "batch 3 height width"]:
    """Dots on white, from the front and above. Far points are paler."""
    clouds = clouds[..., :3].float().cpu()
    camera = rotations(*torch.tensor([35.0, 25.0, 0.0]).deg2rad()) @ torch.tensor(UPRIGHT)
    x, y, depth = (clouds @ camera.T).unbind(2)
    colours = palette(torch.zeros_like(x).long() if groups is None else groups.cpu())
    colours = colours.lerp(torch.ones(3), (0.25 + 0.35 * depth).clamp(0, 0.6)[..., None])
    column, row = (((SIDE - 3) * (0.5 + axis / 2)).long().clamp(0, SIDE - 3) for axis in (x, y))
    # Each pixel takes the nearest point that covers it, by its rank in depth.
    order = depth.argsort(1)
    shown = torch.full((len(clouds), SIDE * SIDE), clouds.shape[1])
    for down, across in product(range(3), repeat=2):
        shown.scatter_reduce_(1, (row + down) * SIDE + column + across, order.argsort(1), "amin")
    ranked = torch.nn.functional.pad(
        colours.take_along_dim(order[..., None], 1), (0, 0, 0, 1), value=1
    )
    return torch.unflatten(ranked.take_along_dim(shown[..., None], 1).mT, 2, (SIDE, SIDE))
