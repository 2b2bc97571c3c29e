"""A first look at an example: its size, its colours, and the resolution that suits it."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Item
from partwhole.data.readers.images import image_size
from partwhole.data.readers.scenes import Scenes, read_scene
from partwhole.geometry import compose
from partwhole.geometry.frames import Frames, frame
from partwhole.models.finder.cutouts import Cutouts, blurred, cut_out, pixel_centres

GLANCE = 128
USUAL_SIDE, LONG_SIDE, LONGEST_SIDE, SMALLEST_SIDE = 32, 52, 72, 15
"""In working pixels: the root of the area of an object's box, and bounds on its longer side."""
COLOURFUL = 0.16


def read_crop(item: Item, channels: int) -> Scenes:
    return read_scene(item, channels, alpha=True)


def principal_box(crop: Cutouts) -> tuple[Frames, Float[Tensor, "2"]]:
    """A frame at the centre of the first crop's box, along its length, and the box's half sides."""
    ((xx, xy), (_, yy)), points = crop.spread()[1][0], pixel_centres(crop.matte)
    is_long = torch.hypot(xx - yy, 2 * xy) > 0.2 * (xx + yy)
    turn = frame(torch.zeros(2), torch.atan2(2 * xy, xx - yy) / 2 * is_long)
    solid = crop.filled[0].flatten()
    low, high = (points[solid >= solid.max() / 2] @ turn[:, :2]).aminmax(dim=0)
    return compose(turn, frame((low + high) / 2, torch.tensor(0.0))), (high - low + 1) / 2


class Glance(NamedTuple):
    """A first look at one example, in colour."""

    item: Item
    crop: Cutouts
    step: float

    @classmethod
    def at(cls, item: Item) -> "Glance":
        step = max(max(image_size(item.content) or (1,)) / GLANCE, 1)
        return cls(item, cut_out([read_crop(item, 3)], step, zoom=1), step)

    @property
    def sides(self) -> list[float]:
        return sorted((2 * self.step * principal_box(self.crop)[1]).tolist())

    def unit(self, detail: float) -> float:
        """The width of a working pixel that suits it, or of its own where that nearly does."""
        (short, long), solid = self.sides, self.crop.matte[0, 0]
        rim = torch.hypot(solid.diff(dim=0)[:, 1:], solid.diff(dim=1)[1:]).sum()
        thickness = 2 * self.step * float(solid.sum() / rim)
        usual = max(math.sqrt(short * long) / USUAL_SIDE, long / LONG_SIDE)
        unit = min(usual, max(thickness / 2, long / LONGEST_SIDE, usual / 1.4)) / detail
        return unit if unit > 1.15 else 1.0 if long >= SMALLEST_SIDE * detail else 0.5

    @property
    def hues(self) -> Tensor:
        """[pixels, 3]: how the object's colours depart from grey."""
        colours = blurred(self.crop.images, 1)[0, :, self.crop.matte[0, 0] >= self.crop.matte.max()]
        return (colours - colours.mean(0)).T

    @property
    def is_colourful(self) -> bool:
        """Whether some of it has a strong colour, or only colour tells it from its ground."""
        ink, grey = self.crop.ink[0], self.crop.ink[0].mean(0)
        hues = self.hues.amax(1) - self.hues.amin(1)
        return bool(
            hues.quantile(0.9) > COLOURFUL or grey.abs().sum() < ink.abs().mean(0).sum() / 2
        )
