"""The heads that AET trains on frozen features, with their published recipes."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from torch import nn

from partwhole.nn.backbones import alexnet_block, dense_block, global_average, nin_block
from partwhole.optim import Schedule

Shape = tuple[int, ...]
"""Of one item's features: a vector's length, or a map's channels, height and width."""


def dense_head(shape: Shape, classes: int, layer: str, hidden: int) -> nn.Module:
    """One linear layer on normalised features, or so many hidden layers of 200 before it."""
    widths = [math.prod(shape), *[200] * hidden]
    normalisation = nn.BatchNorm2d if len(shape) == 3 else nn.BatchNorm1d
    return nn.Sequential(
        nn.Identity() if hidden else normalisation(shape[0], affine=False),
        nn.Flatten(),
        *(dense_block(*pair) for pair in pairwise(widths)),
        nn.Linear(widths[-1], classes),
    )


def convolutional_head(shape: Shape, classes: int, layer: str) -> nn.Module:
    """A fresh third block of Network in Network."""
    return nn.Sequential(nin_block(shape[0]), global_average(), nn.Linear(192, classes))


def pooled_head(shape: Shape, classes: int, layer: str, pool: type[nn.Module]) -> nn.Module:
    """Pool to about 9,216 numbers, which gives AlexNet's layers the sides 12, 7, 5, 6 and 6."""
    height, width = (min(max(round(math.sqrt(9216 / shape[0])), 1), side) for side in shape[1:])
    return nn.Sequential(
        pool((height, width)), dense_head((shape[0], height, width), classes, layer, hidden=0)
    )


def remainder_head(shape: Shape, classes: int, layer: str) -> nn.Module:
    """A fresh copy of what AlexNet has after conv5, and of conv5 too for any earlier layer."""
    convolution = nn.Identity() if layer == "conv5" else alexnet_block(shape[0], 256)
    channels = shape[0] if layer == "conv5" else 256
    pool = nn.MaxPool2d(3, 2) if min(shape[1:]) >= 3 else nn.Identity()
    sides = [(side - 1) // 2 for side in shape[1:]] if min(shape[1:]) >= 3 else shape[1:]
    # At AlexNet's own size the map is 6 x 6 already.
    height, width = (min(side, 6) for side in sides)
    return nn.Sequential(
        *(convolution, pool, nn.AdaptiveMaxPool2d((height, width)), nn.Flatten()),
        *(dense_block(channels * height * width, 4096), dense_block(4096, 4096)),
        nn.Linear(4096, classes),
    )


class Fitting(NamedTuple):
    batch_size: int
    lr: float
    schedule: Schedule


class Head(NamedTuple):
    build: Callable[[Shape, int, str], nn.Module]
    fitting: Fitting
    needs_map: bool


CIFAR = Fitting(128, 0.1, Schedule(decay=0.1, epochs=200, drops=(100, 150)))
IMAGENET_LINEAR = Fitting(192, 0.01, Schedule(decay=0.2, epochs=65, drops=(5, 25, 45)))
IMAGENET_NONLINEAR = Fitting(192, 0.01, Schedule(decay=0.2, epochs=50, drops=(20, 30, 40)))

HEADS = {
    **{f"{n + 1}fc": Head(partial(dense_head, hidden=n), CIFAR, False) for n in range(3)},
    "conv": Head(convolutional_head, CIFAR, True),
    "alexnet-linear": Head(partial(pooled_head, pool=nn.AdaptiveMaxPool2d), IMAGENET_LINEAR, True),
    "alexnet-linear-average": Head(
        partial(pooled_head, pool=nn.AdaptiveAvgPool2d), IMAGENET_LINEAR, True
    ),
    "alexnet-nonlinear": Head(remainder_head, IMAGENET_NONLINEAR, True),
}
