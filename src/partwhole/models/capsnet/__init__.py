"""CapsNet: "Dynamic Routing Between Capsules", Sabour, Frosst and Hinton (2017)."""

from dataclasses import dataclass, replace
from typing import Literal

from partwhole.bounds import AmountOrZero, Count, Dropout
from partwhole.models import System
from partwhole.models.shared.configs import StartConfig, is_named
from partwhole.optim import Recipe, Schedule
from partwhole.settings import DataSettings, Settings

ADAM = Recipe().by("adam", 0, Schedule(decay=0.96, epochs=150))
"""The published 0.96 for every 2,000 of 300,000 steps."""


@dataclass(frozen=True)
class CapsNetConfig(StartConfig):
    """The network."""

    of_scratch = (
        *("backbone", "stem", "primary_kernel", "primary_stride", "recipe"),
        *("decoder", "decoder_shrink", "reconstruction_weight"),
    )

    backbone: str = "fast"
    """What the capsules sit on: the stem, the first layers of nin or alexnet, or a pretrained
    network by its timm name, such as resnet18.a1_in1k."""
    stem: str | None = None
    """The convolutions, such as 3x32p,3x48,3/2x64: KERNEL[/STRIDE]xCHANNELS, with p to pool.
    By default they follow the image size."""
    primary_types: Count | None = None
    """Primary capsules at each position. By default 8, or 16 on an encoder."""
    primary_dim: Count = 8
    """Numbers in a primary capsule."""
    primary_kernel: Count = 3
    """The kernel of the convolution that makes them."""
    primary_stride: Count | None = None
    """Its stride. By default 1, or 2 for signals and for over 32 classes, to keep the votes few."""
    dropout: Dropout = 0.0
    """The share of the primary capsules that training drops."""
    class_dim: Count = 16
    """Numbers in a class capsule."""
    routing: str = "dynamic"
    """dynamic, em, self-attention, uniform, or an algorithm that a package has registered."""
    iterations: Count = 3
    """Rounds of routing. One means uniform couplings."""
    leaky: bool = False
    """Let a part send some of itself to no class."""
    detach: bool = False
    """Send gradients through the last round of routing only."""
    class_bias: bool = False
    """Give class capsules a bias."""
    decoder: tuple[Count, ...] = (128, 256)
    """The widths of the decoder's hidden layers."""
    decoder_shrink: Count | None = None
    """The decoder draws at this fraction of each side, and is enlarged. By default it draws at most
    64 x 64 pixels."""
    reconstruction_weight: AmountOrZero | None = None
    """The weight of the summed squared error. By default 0.0005, scaled to 784 pixel values."""
    recipe: Literal["fast", "paper", "official"] = "fast"
    """Decides padding, batch norm, initial weights, the scale of the loss and the optimiser."""

    @property
    def training(self) -> Recipe:
        return self.fine_tuned(self.backbone) if self.recipe == "fast" else ADAM


_PAPER = Settings(
    model=CapsNetConfig(
        stem="9x256",
        primary_types=32,
        primary_kernel=9,
        primary_stride=2,
        decoder=(512, 1024),
        decoder_shrink=1,
        reconstruction_weight=0.0005,
        recipe="paper",
    ),
    data=DataSettings(augment="shift"),
    steps=300_000,
    batch_size=128,
    lr=1e-3,
)

PRESETS = {
    "default": Settings(model=CapsNetConfig()),
    "paper": _PAPER,
    "official": replace(_PAPER, model=replace(_PAPER.model, class_bias=True, recipe="official")),
}
ENCODED = "partwhole.models.capsnet.encoded:EncodedCapsNet"

SYSTEM = System(
    "Classify images or signals with capsules and dynamic routing.",
    PRESETS,
    "partwhole.models.capsnet.model:CapsNet",
    baseline="cnn",
    variant=lambda config: ENCODED if is_named(config.encoder) else None,
)
