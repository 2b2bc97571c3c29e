"""What the models of 3-D shapes share. These are their settings."""

from dataclasses import dataclass
from typing import Literal

from partwhole.optim import Recipe


@dataclass(frozen=True)
class ShapeConfig:
    task: Literal["classify", "segment"] = "classify"
    """Label each shape, which also serves retrieval, or each point."""
    categories: tuple[int, ...] = ()
    """For segmentation, the category of each part. By default the shapes' classes tell, or else
    parts that ever share a shape are of one category."""

    @property
    def training(self) -> Recipe:
        return Recipe("adamw", usual_epochs=60, most_steps=20_000)
