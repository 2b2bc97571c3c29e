"""Transformations that have no matrix: those of a generator, and any function of images."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from partwhole.geometry.families import Family, Images
from partwhole.geometry.warps import Outside, pixel_grid


@dataclass(frozen=True)
class Induced(Family):
    """t(x) = module(x, z), with z standard normal. The target is z, and the module stays frozen."""

    module: nn.Module
    latent: int
    """How many numbers z has."""

    def sample(self, count: int, generator: Generator | None = None) -> Tensor:
        return torch.randn(count, self.latent, generator=generator)

    @torch.no_grad()
    def warp(self, images: Images, drawn: Tensor, outside: Outside | float = "zeros") -> Images:
        changed: Tensor = self.module.to(images.device).eval()(images, drawn.to(images))
        return changed

    def target(self, drawn: Tensor) -> Tensor:
        return drawn


@dataclass(frozen=True)
class NonParametric:
    """Any function from a batch of images to a batch of the same shape. It has no target.

    It may write NaN where a pixel is unknown. Randomness should be torch's own, which is seeded.
    """

    function: Callable[[Images], Images]


def elastic(images: Images, strength: float = 0.12, knots: int = 3) -> Images:
    """Bend each image along a smooth random field.

    The field passes through `knots` x `knots` normal displacements of deviation `strength`.
    """
    height, width = images.shape[2:]
    coarse = strength * torch.randn(len(images), 2, knots, knots).to(images)
    field = F.interpolate(coarse, (height, width), mode="bicubic", align_corners=True)
    grid = pixel_grid(height, width, images) + field.movedim(1, -1)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=True)
