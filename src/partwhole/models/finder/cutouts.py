"""Telling the object in each example from the ground that it lies on."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from scipy import ndimage
from torch import Tensor

from partwhole.data.readers.scenes import Scenes
from partwhole.geometry.frames import frame

Maps = Float[Tensor, "crops 1 height width"]
MARGIN = 4
WITHIN_A_CROP = np.pad(np.ones((1, 3, 3), bool), [(1, 1), (0, 0), (0, 0)])


class Cutouts(NamedTuple):
    """Crops on one canvas, each with a margin of `MARGIN` above it and to its left."""

    images: Float[Tensor, "crops channels height width"]
    matte: Maps
    """How much of each pixel is object. Where no plain ground shows, the object is the crop."""
    filled: Maps
    """The same without holes, which may only be paint of the ground's colour."""
    support: Maps
    """The matte and its fringe, where shadows lie."""
    ground: Float[Tensor, "crops channels"]
    contrast: Float[Tensor, " crops"]
    has_ground: Bool[Tensor, " crops"]
    sizes: Float[Tensor, "crops 2"]
    """The width and height of each crop."""

    @property
    def ink(self) -> Tensor:
        """What the object adds to its ground."""
        return (self.images - self.ground[..., None, None]) * self.support

    @property
    def shades(self) -> Tensor:
        """The ink, made light, so that crops from a darker and a lighter ground are alike."""
        is_dark = (self.ink.sum((1, 2, 3)) < 0) & self.has_ground
        return self.ink * (1 - 2 * is_dark)[:, None, None, None]

    @property
    def own_frames(self) -> Tensor:
        """Upright, at the centre of each crop."""
        return frame(MARGIN + self.sizes / 2, torch.zeros(len(self.sizes)))

    def subset(self, indices: Tensor | slice) -> "Cutouts":
        return Cutouts._make(values[indices] for values in self)

    def spread(self) -> tuple[Tensor, Tensor]:
        """The centroid [crops, 2] of each object, and its covariance [crops, 2, 2]."""
        points, weights = pixel_centres(self.matte), self.filled.flatten(1)
        weights = weights / weights.sum(1, keepdim=True).clamp_min(1e-6)
        centres = weights @ points
        squares = (weights @ (points[:, :, None] * points[:, None]).flatten(1)).view(-1, 2, 2)
        return centres, squares - centres[:, :, None] * centres[:, None]


def pixel_centres(images: Tensor) -> Float[Tensor, "pixels 2"]:
    return torch.cartesian_prod(*map(torch.arange, images.shape[-2:])).view(-1, 2).flip(1) + 0.5


def blurring(size: int, deviation: float, device: torch.device) -> Float[Tensor, "size size"]:
    places = torch.arange(size, device=device)
    return (-((places[:, None] - places) / deviation).square() / 2).softmax(1).clamp_min(1e-12)


def blurred(images: Tensor, deviation: float) -> Tensor:
    down, across = (blurring(size, deviation, images.device) for size in images.shape[-2:])
    return down @ images @ across.T


def grown(maps: Tensor, reach: int) -> Tensor:
    rows = F.pad(maps, (reach, reach, reach, reach)).unfold(-1, 2 * reach + 1, 1).amax(-1)
    return rows.unfold(-2, 2 * reach + 1, 1).amax(-1)


def cut_out(crops: Sequence[Scenes], step: float, *, zoom: float, tidy: bool = True) -> Cutouts:
    """From crops that have their opacity, in pixels that are `step` wide.

    `zoom` of those make one working pixel. To `tidy` is to drop specks and bits of neighbours.
    """
    runs = [[*run] for _, run in groupby(crops, lambda crop: crop[1:])]
    levels = [Scenes.joined(run).level(step) for run in runs]
    height, width = (max(level.shape[axis] for level in levels) for axis in (2, 3))
    rows = []
    for run, level in zip(runs, levels, strict=True):
        images, *maps, ground, contrast, has_ground = _separated(level, zoom, tidy)
        pad = MARGIN, MARGIN + width - level.shape[3], MARGIN, MARGIN + height - level.shape[2]
        sizes = torch.tensor([run[0].width, run[0].height]).expand(len(run), 2) / step
        padded = F.pad(images, pad, mode="replicate"), *(F.pad(each, pad) for each in maps)
        rows.append((*padded, ground, contrast, has_ground, sizes))
    return Cutouts._make(map(torch.cat, zip(*rows, strict=True)))


def _separated(level: Tensor, zoom: float, tidy: bool) -> tuple[Tensor, ...]:
    images, opacity = level[:, :-1], level[:, -1:]
    ground = border(images).median(2).values
    distances = (images - ground[..., None, None]).abs().amax(1, keepdim=True)
    contrast = _quantile(distances, 0.995)
    least = torch.maximum(2.5 * _quantile(border(distances), 0.7), 0.12 * contrast)
    has_ground = least < 0.5 * contrast
    matte = ((distances - least) / (0.16 * contrast).clamp_min(1e-6)).clamp(0, 1)
    # What is transparent is ground, and has been read as black.
    is_cut = opacity.amin((1, 2, 3), keepdim=True) < 0.5
    matte, has_ground = opacity.where(is_cut, matte), has_ground | is_cut
    images = (images * opacity + (1 - opacity) * _backdrop(images, opacity)).where(is_cut, images)
    ground = _backdrop(images, opacity).where(is_cut, ground[..., None, None])
    reach = max(round(zoom), 1)
    filled = matte
    if tidy:
        kept, inside = _pieces(matte, reach)
        matte = matte * kept
        filled = torch.maximum(matte, inside)
    support = blurred(grown(filled, reach + 1), reach) if tidy else torch.ones_like(matte)
    maps = (each.where(has_ground, 1) for each in (matte, filled, torch.maximum(support, filled)))
    contrast = _quantile((images - ground).abs().amax(1), 0.995)
    return images, *maps, ground.flatten(1), contrast.flatten(), has_ground.flatten()


def _backdrop(images: Tensor, opacity: Tensor) -> Tensor:
    """Black behind a light object, and white behind a dark one."""
    is_dark = ((images.mean(1, keepdim=True) - 0.5) * opacity).sum((2, 3), keepdim=True) < 0
    return is_dark.expand(-1, images.shape[1], 1, 1).to(images)


def border(images: Tensor) -> Tensor:
    return torch.cat([images[:, :, [0, -1]].flatten(2), images[..., [0, -1]].flatten(2)], 2)


def _quantile(values: Tensor, share: float) -> Tensor:
    rows = values.flatten(1).numpy()
    place = min(int(share * rows.shape[1]), rows.shape[1] - 1)
    return torch.from_numpy(np.partition(rows, place, 1)[:, place]).view(-1, 1, 1, 1)


def _pieces(matte: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    """Where the object's own pieces are, and what they enclose."""
    near = grown((matte > 0.5).float(), reach)[:, 0].numpy() > 0
    kept, solid = np.zeros_like(near), (matte[:, 0] > 0.5).numpy()
    for own, pixels, result in zip(near, solid, kept, strict=True):
        numbers, count = ndimage.label(own)
        areas = np.bincount(numbers[pixels], minlength=count + 1)
        touches = np.isin(np.arange(count + 1), [*numbers[[0, -1]].flat, *numbers[:, [0, -1]].flat])
        is_own = areas >= np.where(touches, 0.4, 0.02) * areas.max()
        result[:] = is_own[numbers] & own
    outside = np.pad(~kept, [(0, 0), (1, 1), (1, 1)], constant_values=True)
    numbers, _ = ndimage.label(outside, WITHIN_A_CROP)
    is_outside = torch.from_numpy(numbers == numbers[:, :1, :1])[:, None].float()
    return torch.from_numpy(kept)[:, None], 1 - grown(is_outside, reach)[..., 1:-1, 1:-1]
