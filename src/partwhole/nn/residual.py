"""The first stages of a pretrained ResNet, frozen, and quick to load and to run."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

MEAN, DEVIATION, EPSILON = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 1e-5


class FoldedConvolution(nn.Module):
    """A convolution that has taken in its batch norm."""

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.stride, self.padding = stride, kernel // 2
        weight = torch.zeros(outputs, kernel, kernel, inputs).movedim(3, 1)
        self.register_buffer("weight", weight)
        self.register_buffer("bias", torch.zeros(outputs))

    def take(self, weights: Mapping[str, Tensor], name: str) -> None:
        gain, shift, mean, variance = (
            weights[f"{name}.normalization.{field}"].float()
            for field in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / (variance + EPSILON).sqrt()
        self.weight.copy_(weights[f"{name}.convolution.weight"] * gain[:, None, None, None])
        self.bias.copy_(shift - mean * gain)

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps, self.weight, self.bias, self.stride, self.padding)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = FoldedConvolution(inputs, outputs, 3, stride)
        self.second = FoldedConvolution(outputs, outputs, 3, 1)
        is_plain = (inputs, stride) == (outputs, 1)
        self.shortcut = None if is_plain else FoldedConvolution(inputs, outputs, 1, stride)

    def take(self, weights: Mapping[str, Tensor], name: str) -> None:
        self.first.take(weights, f"{name}.layer.0")
        self.second.take(weights, f"{name}.layer.1")
        if self.shortcut:
            self.shortcut.take(weights, f"{name}.shortcut")

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(maps).relu_())
        return change.add_(self.shortcut(maps) if self.shortcut else maps).relu_()


class FrozenResNet(nn.Module):
    """Of basic blocks (He and others, 2016). Its stages have strides of 4, 8, 16 and so on.

    It takes the weights that transformers does, and spares the three seconds of importing that.
    """

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.stem, self.stages = FoldedConvolution(3, widths[0], 7, 2), nn.ModuleList()
        for at, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            first = Block(widths[max(at - 1, 0)], width, 2 if at else 1)
            self.stages.append(
                nn.Sequential(first, *(Block(width, width, 1) for _ in range(1, depth)))
            )

    def take(self, weights: Mapping[str, Tensor]) -> None:
        weights = {name.removeprefix("resnet."): value for name, value in weights.items()}
        self.stem.take(weights, "embedder.embedder")
        for name, block in self.stages.named_modules():
            if isinstance(block, Block):
                block.take(weights, f"encoder.stages.{name.replace('.', '.layers.')}")

    def forward(self, images: Float[Tensor, "batch channels height width"]) -> list[Tensor]:
        """From grey or colour images in the range 0 to 1, to the maps of each stage."""
        mean, deviation = images.new_tensor([MEAN, DEVIATION])[..., None, None]
        colour = ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)
        maps = [F.max_pool2d(self.stem(colour), 3, 2, 1).relu_()]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
