"""The settings that every model of shapes has."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ShapeConfig:
    task: Literal["classify", "segment"] = "classify"
    """Label each shape, which also serves retrieval, or each point."""
    categories: tuple[int, ...] = ()
    """For segmentation, the category of each part. By default the shapes' classes tell, or else
    parts that ever share a shape are of one category."""
