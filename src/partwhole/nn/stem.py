"""The convolutions that turn pixels into features, written as a short text."""

import re
from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor, nn

from partwhole.errors import SettingError
from partwhole.nn.convolution import Convolution
from partwhole.ops import Backend

BLOCK = re.compile(r"([1-9]\d*)(?:/([1-9]\d*))?x([1-9]\d*)(p?)")


def parse_blocks(blocks: str) -> Iterator[tuple[int, int, int, bool]]:
    """The kernel, stride and width of each block, and whether it pools."""
    for block in blocks.lower().replace(" ", "").split(","):
        if not (match := BLOCK.fullmatch(block)):
            raise SettingError(
                f"{block!r} in the stem {blocks!r} is not a block. Write KERNELxCHANNELS or "
                "KERNEL/STRIDExCHANNELS, with a final p to pool: '3x32p,3x48,3/2x64'."
            )
        yield int(match[1]), int(match[2] or 1), int(match[3]), bool(match[4])


class Stem(nn.Sequential):
    """Blocks of convolution, batch norm and ReLU, such as "3x32p,3x48,3/2x64".

    `3/2x64` is a 3 x 3 kernel with stride 2 and 64 channels. A final `p` adds 2 x 2 max pooling
    straight after the convolution, so that the rest of the block has a quarter of the work.
    `norm_last` puts the batch norm after the ReLU.
    With `line`, it takes signals [batch, channels, length], and gives maps of one row.
    """

    def __init__(
        self,
        channels: int,
        blocks: str,
        *,
        padded: bool = True,
        batch_norm: bool = True,
        norm_last: bool = False,
        line: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.blocks, self.line, self._shrinking = blocks, line, 0
        for kernel, stride, width, pools in parse_blocks(blocks):
            padding = kernel // 2 if padded else 0
            sizes = channels, width, kernel, stride, padding
            self.append(
                Convolution(*sizes, bias=norm_last or not batch_norm, line=line, backend=backend)
            )
            if pools:
                self.append(nn.MaxPool2d(2, ceil_mode=True))
            after = [*([nn.BatchNorm2d(width)] if batch_norm else []), nn.ReLU(inplace=True)]
            self.extend(after[::-1] if norm_last else after)
            channels = width
            if stride > 1 and not batch_norm and not pools and self._shrinking == len(self) - 2:
                self._shrinking = len(self)
        self.channels = channels

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        """The size of the feature map, with zero for a side that is too short."""
        for layer in self:
            if isinstance(layer, nn.MaxPool2d):
                height, width = (height + 1) // 2, (width + 1) // 2
            elif isinstance(layer, Convolution) and min(height, width) > 0:
                height, width = layer.output_size(height, width)
        return height, width

    def least_side(self, features: int) -> int:
        """The smallest image side that gives a feature map of this side."""
        return next(n for n in count(1) if min(self.output_size(n, n)) >= features)

    def forward(self, images: Tensor) -> Tensor:
        images = images[:, :, None] if self.line else images
        # Convolutions are fastest channels last. A copy sets those strides for one channel too.
        images = torch.empty_like(images, memory_format=torch.channels_last).copy_(images)
        layers = list(self)
        if self._shrinking and self.training and images.is_cpu:
            # The maps inside the leading strided blocks are by far the largest. A few images at a
            # time they stay in cache, and without batch norm the result is the same.
            first, layers = layers[: self._shrinking], layers[self._shrinking :]
            images = torch.cat([_through(first, few) for few in images.split(16)])
        return _through(layers, images)


def _through(layers: list[nn.Module], maps: Tensor) -> Tensor:
    for layer in layers:
        maps = layer(maps)
    return maps


def halvings(height: int, width: int) -> list[str]:
    """Blocks that bring a large image near the size of a digit, for stems tuned on digits."""
    if height * width <= 45 * 45:
        return []
    return ["3/2x16", *halvings((height + 1) // 2, (width + 1) // 2)]
