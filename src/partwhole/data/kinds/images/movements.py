"""Moving images by known amounts, and putting their parts in the wrong places."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.data.kinds.base import Disturbance
from partwhole.geometry import warp

Images = Float[Tensor, "batch channels height width"]


class Movement(NamedTuple):
    unit: str
    amounts: Sequence[float]
    """The points of its curve."""
    rest: float
    """The amount that changes nothing."""
    reach: float
    """How far from that poses are followed."""


MOVEMENTS = {
    "rotation": Movement("degrees", (0, 15, 30, 45, 60, 90), 0, 20),
    "shift": Movement("share of the width", (0, 0.05, 0.1, 0.15, 0.2, 0.3), 0, 0.1),
    "scale": Movement("times the size", (0.5, 0.7, 0.85, 1, 1.2, 1.5), 1, 0.2),
    "shear": Movement("degrees", (0, 10, 20, 30, 45), 0, 15),
}


def moved(images: Images, movement: str, amounts: Float[Tensor, " batch"]) -> Images:
    """About the centre, in square pixels. What comes in from outside continues the border."""
    poses, angles = torch.eye(2, 3).repeat(len(images), 1, 1), amounts.deg2rad()
    if movement == "rotation":
        poses[..., :2] = torch.stack(
            [angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1
        ).view(-1, 2, 2)
    elif movement == "shear":
        poses[:, 0, 1] = angles.tan()
    elif movement == "scale":
        poses *= amounts[:, None, None]
    half = torch.tensor([images.shape[3] - 1, images.shape[2] - 1]).clamp_min(1) / 2
    poses[..., :2] *= half / half[:, None]
    if movement == "shift":
        poses[:, 0, 2] = (amounts * images.shape[3]).round() / half[0]
    return warp(images, poses.to(images), outside="border")


def rearranged(images: Images) -> Images:
    """Each object cut into quarters, of which none stays in its place.

    The object is the box around what differs from the border, so strokes stay where strokes are
    usual. In a photograph that is the whole image.
    """
    results = images.clone()
    for image in results:
        border = torch.cat([image[:, [0, -1]].flatten(1), image[:, :, [0, -1]].flatten(1)], 1)
        contrast = (image - border.median(1).values[:, None, None]).abs().amax(0)
        places = (contrast >= 0.1 * contrast.max()).nonzero()
        top, left = places.amin(0).tolist()
        rows, columns = ((places.amax(0) - places.amin(0) + 1) // 2).tolist()
        quarters = [
            image[:, top + down : top + down + rows, left + across : left + across + columns]
            for down in (0, rows)
            for across in (0, columns)
        ]
        while ((order := torch.randperm(4)) == torch.arange(4)).any():
            pass
        for quarter, content in zip(quarters, torch.stack(quarters)[order], strict=True):
            quarter.copy_(content)
    return results


def _either_way(movement: str, images: Tensor, amount: float) -> Tensor:
    signs = (
        2 * torch.randint(2, (len(images),)) - 1 if movement != "scale" else torch.ones(len(images))
    )
    return moved(images, movement, float(amount) * signs)


def _a_little(name: str, images: Images) -> tuple[Images, Tensor]:
    amounts = MOVEMENTS[name].rest + MOVEMENTS[name].reach * (2 * torch.rand(len(images)) - 1)
    return moved(images, name, amounts), amounts


SMALL_MOVEMENTS = {name: partial(_a_little, name) for name in MOVEMENTS}
DISTURBANCES = {
    name: Disturbance(partial(_either_way, name), movement.unit, movement.amounts)
    for name, movement in MOVEMENTS.items()
}
