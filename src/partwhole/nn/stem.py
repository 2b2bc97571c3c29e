"""The convolutions that turn pixels into features, written as a short text."""

import re
from itertools import count

import torch
from torch import Tensor, nn

from partwhole.errors import SettingError
from partwhole.ops import Backend, conv3x3

BLOCK = re.compile(r"([1-9]\d*)(?:/([1-9]\d*))?x([1-9]\d*)(p?)")


class Convolution(nn.Conv2d):
    """A square, zero-padded `Conv2d` that takes `conv3x3` when it has that form."""

    backend: Backend = "auto"

    def forward(self, maps: Tensor) -> Tensor:
        if (self.kernel_size, self.stride) != ((3, 3), (1, 1)):
            return super().forward(maps)
        maps = conv3x3(maps, self.weight, int(self.padding[0]), backend=self.backend)
        return maps if self.bias is None else maps + self.bias[:, None, None]


class Stem(nn.Sequential):
    """Blocks of convolution, batch norm and ReLU, such as "3x32p,3x48,3/2x64".

    `3/2x64` is a 3 x 3 kernel with stride 2 and 64 channels. A final `p` adds 2 x 2 max pooling
    straight after the convolution, so that the rest of the block has a quarter of the work.
    """

    def __init__(
        self,
        channels: int,
        blocks: str,
        *,
        padded: bool = True,
        batch_norm: bool = True,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.blocks, self._shrinking = blocks, 0
        for block in blocks.lower().replace(" ", "").split(","):
            if not (match := BLOCK.fullmatch(block)):
                raise SettingError(
                    f"{block!r} in the stem {blocks!r} is not a block. Write KERNELxCHANNELS or "
                    "KERNEL/STRIDExCHANNELS, with a final p to pool: '3x32p,3x48,3/2x64'."
                )
            kernel, stride, width = int(match[1]), int(match[2] or 1), int(match[3])
            padding = kernel // 2 if padded else 0
            conv = Convolution(channels, width, kernel, stride, padding, bias=not batch_norm)
            # Even when all else must be fused, a convolution takes whichever way is faster.
            conv.backend = "reference" if backend == "reference" else "auto"
            self.append(conv)
            if match[4]:
                self.append(nn.MaxPool2d(2, ceil_mode=True))
            if batch_norm:
                self.append(nn.BatchNorm2d(width))
            self.append(nn.ReLU(inplace=True))
            channels = width
            if stride > 1 and not batch_norm and not match[4] and self._shrinking == len(self) - 2:
                self._shrinking = len(self)
        self.channels = channels

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        """The size of the feature map, with zero for a side that is too short."""
        sides = [height, width]
        for layer in self:
            if isinstance(layer, nn.MaxPool2d):
                sides = [(n + 1) // 2 for n in sides]
            elif isinstance(layer, nn.Conv2d):
                least = layer.kernel_size[0] - 2 * int(layer.padding[0])
                sides = [(n - least) // layer.stride[0] + 1 if n >= least else 0 for n in sides]
        return sides[0], sides[1]

    def least_side(self, features: int) -> int:
        """The smallest image side that gives a feature map of this side."""
        return next(n for n in count(1) if self.output_size(n, n)[0] >= features)

    def forward(self, images: Tensor) -> Tensor:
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
