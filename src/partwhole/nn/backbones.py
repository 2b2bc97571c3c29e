"""Whole convolutional encoders: a fast one, Network in Network, and AlexNet."""

import math
from collections import OrderedDict

import torch
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.errors import SettingError
from partwhole.nn.pretrained import PretrainedStem
from partwhole.nn.stem import Stem
from partwhole.ops import Backend

Shape = tuple[int, int, int]

# The mean and deviation of red, green and blue in the sets that the networks were published on.
CIFAR = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """Images to vectors, in two halves. The maps from `stem` are the features worth keeping.

    The layers of `top` suit themselves to the task that they are trained on.
    """

    def __init__(self, stem: nn.Module, top: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.stem, self.top = stem, top
        self.width = output_shape(self, shape)[0]

    def forward(
        self, images: Float[Tensor, "batch channels height width"]
    ) -> Float[Tensor, "batch width"]:
        vectors: Tensor = self.top(self.stem(images))
        return vectors


class Standardise(nn.Module):
    """Take a mean and a deviation from each colour. Other channels get the average of those."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, statistics: tuple[tuple[float, ...], ...]) -> None:
        super().__init__()
        for name, colours in zip(("mean", "deviation"), statistics, strict=True):
            values = colours if channels == 3 else [sum(colours) / 3] * channels
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)


def output_shape(module: nn.Module, shape: Shape, least: int = 1) -> tuple[int, ...]:
    """What `module` makes of one image, found by running it. A map must have `least` a side."""
    training, device = module.training, next(module.parameters()).device
    try:
        with torch.no_grad():
            found = tuple(module.eval()(torch.zeros(1, *shape, device=device)).shape[1:])
    except RuntimeError:
        found = ()
    module.train(training)
    if not found or min(found[1:], default=least) < least:
        raise SettingError(
            f"Images of {shape[1]} x {shape[2]} are too small for this backbone. "
            "Pass a larger --data.size, or use the default backbone."
        )
    return found


def global_average() -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _named(**stages: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(stages))


def nin_block(channels: int, blocks: str = "3x192,1x192,1x192", backend: Backend = "auto") -> Stem:
    block = Stem(channels, blocks, backend=backend)
    for layer in block:
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return block


def dense_block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


def alexnet_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, min(kernel // 2, 2))
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def published_stem(name: str, channels: int, backend: Backend) -> nn.Module:
    """NIN up to its second block, or AlexNet up to its fourth convolution, or timm's network."""
    if name not in ("nin", "alexnet"):
        return PretrainedStem(name)
    if name == "nin":
        return _named(
            standardise=Standardise(channels, CIFAR),
            block1=nin_block(channels, "5x192,1x160,1x96", backend).append(nn.MaxPool2d(3, 2, 1)),
            block2=nin_block(96, "5x192,1x192,1x192", backend).append(nn.AvgPool2d(3, 2, 1)),
        )
    return _named(
        standardise=Standardise(channels, IMAGENET),
        conv1=alexnet_block(channels, 64, 11, 4),
        pool1=nn.MaxPool2d(3, 2),
        conv2=alexnet_block(64, 192, 5),
        pool2=nn.MaxPool2d(3, 2),
        conv3=alexnet_block(192, 384),
        conv4=alexnet_block(384, 256),
    )


def fast_backbone(shape: Shape, stem: str, top: str, backend: Backend = "auto") -> Backbone:
    """Two `Stem`s, and a global average."""
    lower = Stem(shape[0], stem, backend=backend)
    upper = nn.Sequential(Stem(lower.channels, top, backend=backend), global_average())
    return Backbone(lower, upper, shape)


def network_in_network(shape: Shape, backend: Backend = "auto") -> Backbone:
    """The four blocks that AET trains on CIFAR-10, and a global average."""
    stem = published_stem("nin", shape[0], backend)
    blocks = {name: nin_block(192, backend=backend) for name in ("block3", "block4")}
    return Backbone(stem, _named(**blocks, average=global_average()), shape)


def alexnet(shape: Shape) -> Backbone:
    """With batch norm and without dropout, as AET trains it on ImageNet."""
    stem = published_stem("alexnet", shape[0], "auto")
    top = _named(conv5=alexnet_block(256, 256), pool5=nn.MaxPool2d(3, 2), flatten=nn.Flatten())
    features = math.prod(output_shape(nn.Sequential(stem, top), shape))
    top.add_module("fc6", dense_block(features, 4096))
    top.add_module("fc7", dense_block(4096, 4096))
    for module in [*stem.modules(), *top.modules()]:
        # PyTorch's default at the time. With today's ones, the published rate is unstable.
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.uniform_(module.weight)
    return Backbone(stem, top, shape)
