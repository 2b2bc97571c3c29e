"""The two frozen encoders, and fetching them, which only the start of training needs."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.models.checker import CheckerConfig
from partwhole.models.checker.cues import Features
from partwhole.models.shared.fetching import described, dinov2_sizes, getting, weights_of
from partwhole.nn.patches import PatchEncoder
from partwhole.nn.residual import FrozenResNet

SURFACE_PIXELS, SURFACE_STRIDE = 11.6, 16
"""The ResNet sees a cell in so many pixels."""


class Encoders(nn.Module):
    def __init__(self, config: CheckerConfig) -> None:
        super().__init__()
        assert config.architecture and config.cells
        (width, heads, self.patch, *stages), (rows, columns) = config.architecture, config.cells
        self.cells, self.size = (rows, columns), (self.patch * rows, self.patch * columns)
        self.meaning = PatchEncoder(width, heads, self.patch, config.layers, self.cells)
        self.surface = FrozenResNet(stages[:3], stages[3:])
        self.widths = {"meaning": width, "surface": sum(stages[1:3])}

    def fetch(self, config: CheckerConfig) -> None:
        with getting(config.encoder, advice="") as name:
            self.meaning.take(weights_of(name))
        with getting(config.surface_encoder, "surface-encoder", "") as name:
            self.surface.take(weights_of(name))

    def forward(self, views: Float[Tensor, "batch channels height width"]) -> Features:
        """A surface is the ResNet's second and third stages, over 3 x 3 as in PatchCore."""
        size = [
            SURFACE_STRIDE * max(round(side * SURFACE_PIXELS / SURFACE_STRIDE), 1)
            for side in self.cells
        ]
        stages = self.surface(F.interpolate(views, size, mode="bilinear", antialias=True))[1:]
        pooled = (F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False) for maps in stages)
        surface = [
            F.interpolate(maps, self.cells, mode="bilinear", antialias=True) for maps in pooled
        ]
        return Features(self.meaning(views), torch.cat(surface, 1).movedim(1, 3))


def architecture_of(config: CheckerConfig) -> tuple[int, ...]:
    """The DINOv2's width, heads and patch size, and three ResNet stages' widths and depths."""
    with getting(config.encoder, advice="") as name:
        *sizes, layers = dinov2_sizes(name)
        if config.layers > layers:
            raise ValueError(f"it has {layers} layers, and --model.layers is {config.layers}")
    with getting(config.surface_encoder, "surface-encoder", "") as name:
        told = described(name)
        if (told["model_type"], told.get("layer_type")) != ("resnet", "basic"):
            raise ValueError("it is not a ResNet of basic blocks, as ResNet-18 and -34 are")
        return *sizes, *told["hidden_sizes"][:3], *told["depths"][:3]
