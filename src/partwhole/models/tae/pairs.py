"""Pairs of views with a known transformation between them, and how that moves a pose."""

from typing import NamedTuple

import torch
from torch import Tensor

from partwhole.data import Batch
from partwhole.datasets.rendering import stereo_pairs
from partwhole.errors import DataError, SettingError
from partwhole.geometry import Affine, MatrixFamily, Rotation3D, Shift, Similarity, find_family
from partwhole.models.tae import TAEConfig


class Pairs(NamedTuple):
    inputs: Tensor
    targets: Tensor
    transformations: Tensor


def family_of(config: TAEConfig, height: int, width: int) -> MatrixFamily:
    """Narrower than AET's ranges, because a pair spans two draws and has to be redrawn."""
    family = find_family(config.transform, height, width)
    if config.transform == "shift":
        share = 2 / 28 if config.recipe == "paper" else 4 / 28
        return Shift(height, width, max(round(share * min(height, width)), 1))
    if config.transform == "similarity":
        return Similarity(height, width, rotate=12, scale=0.15)
    if config.transform == "affine":
        return Affine(height, width, rotate=12, shear=10, scale=0.15)
    if not isinstance(family, MatrixFamily):
        raise SettingError(
            f"The transform {config.transform!r} has no matrices to move poses with. "
            "Train an aet on it, or choose shift, affine, lighting or viewpoint."
        )
    return family


def draw_pairs(family: MatrixFamily, batch: Batch, *, beyond: bool = False) -> Pairs:
    """Two draws S₁ and S₂ of each image, and T = S₂ S₁⁻¹.

    The input is moved too: if it were always centred, constant poses would do. `beyond` makes
    S₂ of two draws, so that it leaves the range of training.
    """
    count = len(batch.inputs)
    first, second = family.sample(count), family.sample(count)
    if beyond:
        second = family.compose(family.sample(count), second)
    if not isinstance(family, Rotation3D):
        views = [family.warp(batch.inputs, drawn) for drawn in (first, second)]
    else:
        require_scenes(batch)
        assert batch.scenes is not None
        height, width = batch.inputs.shape[2:]
        views = [stereo_pairs(batch.scenes, (height, width), drawn) for drawn in (first, second)]
    return Pairs(views[0], views[1], family.compose(second, family.invert(first)).to(views[0]))


def require_scenes(batch: Batch) -> None:
    if batch.scenes is None:
        raise DataError(
            "The viewpoint transform needs each solid from other sides, which images do not "
            "hold.\nUse the data set solids, or choose another --model.transform."
        )


def resting_pose(family: MatrixFamily) -> Tensor:
    """The pose of no transformation: a position in pixels for shifts, and otherwise a matrix."""
    if isinstance(family, Shift):
        return torch.zeros(2)
    return torch.eye(family.sample(1, torch.Generator()).shape[-1]).flatten()


def moved_poses(family: MatrixFamily, poses: Tensor, transformations: Tensor) -> Tensor:
    """(x + Δx, y + Δy), or T A. Nothing here is learned, which forces poses to be coordinates."""
    if isinstance(family, Shift):
        return poses + transformations[:, None, :2, 2] / family.pixel.to(poses)
    side = transformations.shape[-1]
    square = poses.unflatten(2, (side, side))
    return torch.einsum("bij,bcjk->bcik", transformations, square).flatten(2)
