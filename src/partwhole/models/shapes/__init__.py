"""What the models of 3-D shapes share. These are their settings."""

from dataclasses import dataclass
from typing import Literal

from partwhole.bounds import AmountOrZero, Chance
from partwhole.optim import Recipe


@dataclass(frozen=True)
class ShapeConfig:
    task: Literal["classify", "segment"] = "classify"
    """Label each shape, which also serves retrieval, or each point."""
    categories: tuple[int, ...] = ()
    """For segmentation, the category of each part. By default the shapes' classes tell, or else
    parts that ever share a shape are of one category."""
    scans: Chance | None = None
    """The share of training shapes that lose points as a real scan does. Half as many get noise,
    and half as many stray points. By default 0.05, or 0.3 for shapes in any orientation."""
    bending: AmountOrZero = 0.05
    """How far two slow waves typically move a training shape's points, as a share of its radius."""
    retrieval: Literal["chances", "scores"] = "chances"
    """What search compares: the direction of the classes' chances, or as published, the scores."""

    @property
    def training(self) -> Recipe:
        return Recipe(weight_decay=0.1, muon_layers=("linear",), usual_epochs=40, most_steps=20_000)
