"""Building and training the backbones that aet, rotnet and cnn share."""

from dataclasses import dataclass

import torch
from torch import Tensor

from partwhole.geometry import resample
from partwhole.geometry.families import matrices
from partwhole.geometry.warps import Outside
from partwhole.models.base import Task
from partwhole.models.shared.configs import is_timm
from partwhole.nn.backbones import (
    Backbone,
    Shape,
    alexnet,
    fast_backbone,
    global_average,
    network_in_network,
)
from partwhole.nn.pretrained import PretrainedStem
from partwhole.nn.stem import halvings


def fast_stem(task: Task) -> str:
    return ",".join([*halvings(*task.image_shape[1:]), "3x48p,3x96p,3x128"])


def build_backbone(name: str, stem: str | None, top: str, shape: Shape, task: Task) -> Backbone:
    if name == "fast":
        return fast_backbone(shape, stem or fast_stem(task), top, task.backend)
    if is_timm(name):
        return Backbone(PretrainedStem(name), global_average(), shape)
    return network_in_network(shape, task.backend) if name == "nin" else alexnet(shape)


@dataclass(frozen=True)
class Views:
    """Windows on images, at whole pixels so that they never blur."""

    image: Shape
    share: float
    jitter: float
    mirror: bool

    @property
    def shape(self) -> Shape:
        channels, *sides = self.image
        height, width = (side - 2 * int((1 - self.share) * side / 2) for side in sides)
        return channels, height, width

    def sample(self, count: int, *, varied: bool = True) -> Tensor:
        """The lookup [count, 3, 3] of each window. One that is not varied is central."""
        scales, shifts = [], []
        for side, seen in zip(self.image[:0:-1], self.shape[:0:-1], strict=True):
            most = round(self.jitter * side) * varied
            shifts.append(torch.randint(-most, most + 1, (count,)) * 2 / max(side - 1, 1))
            scales.append((seen - 1) / max(side - 1, 1))
        sign = 1.0 - 2 * torch.randint(1 + (self.mirror and varied), (count,))
        return matrices([sign * scales[0], 0, shifts[0]], [0, scales[1], shifts[1]], [0, 0, 1])

    def cut(self, images: Tensor, lookup: Tensor, *, reflect: bool) -> Tensor:
        outside: Outside = "reflection" if reflect else "zeros"
        return resample(images, lookup[:, :2].to(images), self.shape[1:], outside)

    def framed(self, images: Tensor, backbone: str | None) -> Tensor:
        """AlexNet's dense layers take one size. The other backbones see the whole image."""
        return central(images, *self.shape[1:]) if backbone == "alexnet" else images


def central(images: Tensor, height: int, width: int) -> Tensor:
    top, left = (images.shape[2] - height) // 2, (images.shape[3] - width) // 2
    return images[..., top : top + height, left : left + width]
