"""Matrix capsules: "Matrix Capsules with EM Routing", Hinton, Sabour and Frosst (2018)."""

from dataclasses import dataclass, replace
from typing import Literal

from partwhole.bounds import Count
from partwhole.models import System
from partwhole.optim import Recipe, Schedule
from partwhole.settings import DataSettings, Settings

ADAM = Recipe().by("adam", 2e-7, Schedule(decay=0.96, epochs=30))
"""The published penalty of 1e-7 on squared weights, and 0.96 for every 20,000 steps."""


@dataclass(frozen=True)
class MatrixConfig:
    """The network."""

    stem: str | None = None
    """The convolutions, written as for capsnet. By default they follow the image size."""
    primary_types: Count = 8
    """Primary capsules at each position."""
    capsules: str | None = None
    """The convolutional capsule layers, such as 3/2x8,3x8: KERNEL[/STRIDE]xTYPES. By default
    as many as bring the grid down to 3 x 3."""
    iterations: Count = 2
    """Rounds of EM. One means uniform couplings."""
    detach: bool = True
    """Send gradients through the last round only."""
    recipe: Literal["fast", "paper"] = "fast"
    """Decides padding, batch norm, the activation, the margin's rise and the optimiser."""

    @property
    def training(self) -> Recipe:
        return Recipe() if self.recipe == "fast" else ADAM


_PAPER = Settings(
    model=MatrixConfig("5/2x32", 32, "3/2x32,3x32", iterations=3, detach=False, recipe="paper"),
    data=DataSettings(size=(32,), augment="shift"),
    steps=600_000,
    lr=3e-3,
)
_SMALL = replace(_PAPER.model, stem="5/2x64", primary_types=8, capsules="3/2x16,3x16")

SYSTEM = System(
    "Classify images with 4 x 4 poses and EM routing.",
    {
        "default": Settings(model=MatrixConfig(), batch_size=32, lr=1e-2),
        "paper": _PAPER,
        "paper-small": replace(_PAPER, model=_SMALL),
    },
    "partwhole.models.matrix.model:MatrixCapsNet",
    baseline="cnn",
)
