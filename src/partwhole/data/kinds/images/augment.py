"""Varying a whole batch of images in one warp."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.data.collection import Array
from partwhole.geometry import resample
from partwhole.settings import Augment


class Variation(NamedTuple):
    shift: float = 0.0
    """The largest shift, as a share of the side. Shifts are whole pixels, which never blur."""
    jitter: float = 0.0
    """The deviation of noise on each entry of the affine matrix."""
    turn: float = 0.0
    """The largest rotation, in radians."""
    mirror: bool = False


VARIATIONS: dict[Augment, Variation] = {
    "nudge": Variation(shift=1 / 28),
    "shift": Variation(shift=2 / 28),
    "warp": Variation(jitter=0.08),
    "strong": Variation(jitter=0.08, turn=0.25),
    "photo": Variation(shift=1 / 8, mirror=True),
}


def augment_images(
    images: Float[Tensor, "batch channels height width"], name: Augment
) -> Float[Tensor, "batch channels height width"]:
    """Each image gets its own draw. What comes in from outside continues the border."""
    if name == "none":
        return images
    shift, jitter, turn, mirror = VARIATIONS[name]
    count, _, height, width = images.shape
    # Half of each side, x first. The warp is drawn in pixels, so that it favours neither axis.
    half = torch.tensor([width - 1, height - 1]).clamp_min(1) / 2
    lookup = torch.eye(2, 3) + jitter * torch.randn(count, 2, 3)
    angle = turn * (2 * torch.rand(count) - 1)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1)
    lookup = rotation.view(count, 2, 2) @ lookup
    lookup[:, :, :2] *= half / half[:, None]
    for axis, side in enumerate((width, height)):
        most = math.floor(shift * side + 0.5)
        lookup[:, axis, 2] += torch.randint(-most, most + 1, (count,)) / half[axis]
    if mirror:
        lookup[:, 0] *= 2 * torch.randint(2, (count, 1)) - 1
    return resample(images, lookup.to(images), outside="border")


def suitable_augment(thumbnails: Array, train: Sequence[int]) -> Augment:
    """Warps for line drawings, whose strokes vary freely, and for small sets. Otherwise nudges.

    Mirroring is never chosen, because it turns some classes into others.
    """
    if len(train) < 2000:
        return "warp"
    pixels = torch.from_numpy(thumbnails[train[:: len(train) // 1000]]).float()
    contrast = (pixels - pixels.median(1, keepdim=True).values).abs()
    ink = (contrast > 0.1 * contrast.amax(1, keepdim=True)).float().mean()
    return "warp" if ink < 0.3 else "nudge"
