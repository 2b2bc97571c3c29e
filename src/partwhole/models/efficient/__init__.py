"""Efficient-CapsNet: Mazzia, Salvetti and Chiaberge (2021)."""

from dataclasses import dataclass
from typing import Literal

from partwhole.bounds import AmountOrZero, Count
from partwhole.models import System
from partwhole.optim import Recipe, Schedule
from partwhole.settings import DataSettings, Settings

ADAM = Recipe().by("adam", 0, Schedule(decay=0.97, epochs=150, floor=0.1))


@dataclass(frozen=True)
class EfficientConfig:
    """The network."""

    stem: str | None = None
    """The convolutions, written as for capsnet. By default they follow the image size."""
    primary_dim: Count = 8
    """Numbers in a primary capsule. The stem's last channels are cut into these."""
    class_dim: Count = 16
    """Numbers in a class capsule."""
    routing: str = "self-attention"
    """As for capsnet."""
    decoder: tuple[Count, ...] = (128, 256)
    """The widths of the decoder's hidden layers."""
    decoder_shrink: Count | None = None
    """As for capsnet."""
    reconstruction_weight: AmountOrZero | None = None
    """As for capsnet."""
    recipe: Literal["fast", "paper"] = "fast"
    """Decides padding, the order of ReLU and batch norm, initial weights and the optimiser."""

    @property
    def training(self) -> Recipe:
        return Recipe() if self.recipe == "fast" else ADAM


_PAPER = Settings(
    model=EfficientConfig(
        stem="5x32,3x64,3x64,3/2x128",
        decoder=(512, 1024),
        decoder_shrink=1,
        reconstruction_weight=0.0005,
        recipe="paper",
    ),
    data=DataSettings(augment="strong"),
    epochs=150,
    batch_size=16,
    lr=5e-4,
)

SYSTEM = System(
    "Classify images with a few capsules, routed in one pass of self-attention.",
    {"default": Settings(model=EfficientConfig()), "paper": _PAPER},
    "partwhole.models.efficient.model:EfficientCapsNet",
    baseline="cnn",
)
