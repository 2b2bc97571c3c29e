"""Checking the ground around a straightened object, where nothing else should lie."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.geometry import invert, transform_points
from partwhole.geometry.frames import Frames
from partwhole.models.finder.cutouts import pixel_centres

LONGER_SIDE, HEAT_AT_LIMIT, LEAST_CONTRAST, ALLOWANCE = 128, 1.5, 0.25, 2.0
"""The limit is a share of the object's contrast, or so many times what good pictures show."""


def in_cells(
    pose: Frames, size: tuple[int, int], sides: tuple[int, int]
) -> Float[Tensor, "rows columns 2"]:
    """Where in the window the pixels lie, of a raster of `size` over a picture with `sides`."""
    steps = pose.new_tensor([sides[1] / size[1], sides[0] / size[0]])
    points = pixel_centres(pose.new_empty(size)).to(pose) * steps
    return transform_points(invert(pose), points).view(*size, 2)


class Surroundings(nn.Module):
    ground: Tensor
    limit: Tensor

    def __init__(self, shape: tuple[int, int, int], cells: tuple[int, int]) -> None:
        super().__init__()
        self.sides, self.cells = shape[1:], cells
        rows, columns = (
            max(round(side * min(LONGER_SIDE / max(self.sides), 1)), 1) for side in self.sides
        )
        self.size = rows, columns
        self.register_buffer("ground", torch.zeros(shape[0], *self.size))
        self.register_buffer("limit", torch.tensor(1.0))

    def seen(self, image: Tensor, pose: Frames) -> Float[Tensor, "1 channels rows columns"]:
        """The picture made small, with NaN in the object's window."""
        places = in_cells(pose, self.size, self.sides).abs()
        is_outside = (places > pose.new_tensor(self.cells[::-1]) / 2).any(2)
        small = F.interpolate(image, self.size, mode="bilinear", antialias=True)
        return small.where(is_outside, torch.nan)

    def learn(self, seen: Tensor, contrast: float) -> None:
        usual = seen.movedim(1, 0).flatten(1).nanmedian(1).values.nan_to_num()[:, None, None]
        ground = seen.nanmedian(0).values
        self.ground.copy_(ground.where(ground.isfinite(), usual))
        highest = self._changes(seen).amax((1, 2)).quantile(0.9)
        self.limit.copy_((ALLOWANCE * highest).clamp_min(max(LEAST_CONTRAST * contrast, 0.02)))

    def forward(self, seen: Tensor) -> Float[Tensor, "batch rows columns"]:
        return HEAT_AT_LIMIT * self._changes(seen) / self.limit

    def _changes(self, seen: Tensor) -> Tensor:
        """Beyond a change of the light as a whole."""
        changes = seen - self.ground
        light = changes.flatten(2).nanmedian(2).values[..., None, None]
        return (changes - light).nan_to_num().abs().amax(1)
