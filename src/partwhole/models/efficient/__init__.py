"""Efficient-CapsNet: Mazzia, Salvetti and Chiaberge (2021)."""

from dataclasses import dataclass
from typing import Literal

from partwhole.models import System
from partwhole.settings import DataSettings, Settings, require_positive


@dataclass(frozen=True)
class EfficientConfig:
    """The network."""

    stem: str | None = None
    """The convolutions, written as for capsnet. By default they follow the image size."""
    primary_dim: int = 8
    """Numbers in a primary capsule. The stem's last channels are cut into these."""
    class_dim: int = 16
    """Numbers in a class capsule."""
    routing: str = "self-attention"
    """As for capsnet."""
    decoder: tuple[int, ...] = (128, 256)
    """The widths of the decoder's hidden layers."""
    decoder_shrink: int | None = None
    """As for capsnet."""
    reconstruction_weight: float | None = None
    """As for capsnet."""
    recipe: Literal["fast", "paper"] = "fast"
    """Decides padding, the order of ReLU and batch norm, initial weights and the optimiser."""

    def __post_init__(self) -> None:
        require_positive(self, "primary_dim", "class_dim", "decoder", "decoder_shrink")
        require_positive(self, "reconstruction_weight", or_zero=True)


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
