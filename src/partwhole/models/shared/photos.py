"""The encoder of photographs, and the encoder that a model of images or signals asks for."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.models.base import Task
from partwhole.models.shared.configs import RANDOM_CONVOLUTIONS, EncoderConfig
from partwhole.nn.dense import Dense
from partwhole.nn.frozen import FeatureEncoder, Rows
from partwhole.nn.patches import PatchEncoder
from partwhole.nn.random_convolutions import RandomConvolutions

FEWEST_PATCHES, MOST_PATCHES, USUAL_SIDE = 12, 37, 224
"""Along each side of a square. With fewer, DINOv2 gets far worse, even on tiny images."""


def _resizing(before: int, after: int, mode: str) -> Float[Tensor, "after before"]:
    """As a matrix, which every device and ONNX then apply alike."""
    line = torch.eye(before)[None, None]
    return F.interpolate(line, (after, before), mode=mode, antialias=mode != "area")[0, 0]


class PhotoEncoder(FeatureEncoder):
    """DINOv2's summary token, and then its patches, averaged in `grid` x `grid` cells."""

    down: Tensor
    across: Tensor
    pooling: Tensor

    def __init__(
        self, architecture: Sequence[int], size: Sequence[int], grid: int, *, is_frozen: bool
    ) -> None:
        width, heads, patch, layers = architecture
        super().__init__(1 + grid**2, width, is_frozen=is_frozen)
        side = math.sqrt(size[0] * size[1])
        patches = min(max(side / patch, FEWEST_PATCHES), MOST_PATCHES)
        rows, columns = (min(max(round(patches * own / side), 1), 4 * MOST_PATCHES) for own in size)
        self.grid, self.network = grid, PatchEncoder(width, heads, patch, layers, (rows, columns))
        pooling = torch.kron(*(_resizing(own, grid, "area") for own in (rows, columns)))
        matrices = {
            "down": _resizing(size[0], patch * rows, "bicubic"),
            "across": _resizing(size[1], patch * columns, "bicubic").T.contiguous(),
            "pooling": torch.block_diag(torch.ones(1, 1), pooling),
        }
        for name, matrix in matrices.items():
            self.register_buffer(name, matrix, persistent=False)
        for layer in self.modules():
            if isinstance(layer, Dense) and not is_frozen:
                layer.thaw()

    def encode(self, inputs: Tensor) -> Rows:
        return self.pooling @ self.network.last_tokens(self.down @ inputs @ self.across)

    def summary(self, features: Rows) -> Tensor:
        return torch.cat([features[:, 0], features[:, 1:].mean(1)], 1)


def build_encoder(config: EncoderConfig, task: Task, grid: int = 4) -> FeatureEncoder:
    channels, *size = task.image_shape
    if config.encoder == RANDOM_CONVOLUTIONS:
        return RandomConvolutions(channels, size[1])
    assert config.architecture
    return PhotoEncoder(config.architecture, size, grid, is_frozen=not config.is_fine_tuned)
