"""What a model can put in its report. It says what to show, and the report decides how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    holds_samples: ClassVar[bool] = True
    """Whether it shows the data itself, and so stays out of a page that is for sharing."""


@dataclass(frozen=True)
class Gallery(Figure):
    """Images in the range 0 to 1, each with a few lines of text."""

    images: Float[Tensor, "items channels height width"]
    notes: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Sheet(Figure):
    """A table of images in the range 0 to 1. A row may be shorter than the others."""

    rows: Sequence[tuple[str, Float[Tensor, "columns channels height width"]]]
    columns: Sequence[str] = ()
    side: int = 56
    """How large to show each image, in pixels of the page."""


@dataclass(frozen=True)
class Comparisons(Figure):
    """Sets of photographs in the range 0 to 1, side by side, each with a line of text."""

    sets: Sequence[Sequence[tuple[Float[Tensor, "3 height width"], str]]]


@dataclass(frozen=True)
class Spreads(Figure):
    """A row of dots for each named set of scores, about a threshold."""

    holds_samples = False
    scores: Mapping[str, Sequence[float]]
    threshold: float


@dataclass(frozen=True)
class Counts(Figure):
    """A table of counts, such as a confusion matrix."""

    holds_samples = False
    counts: Int[Tensor, "rows columns"]
    rows: Sequence[str]
    columns: Sequence[str]


@dataclass(frozen=True)
class Table(Figure):
    """Text, with a name at the head of each row."""

    holds_samples = False
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Scatter(Figure):
    """Embeddings, which the report maps to the plane. `groups` index `names`."""

    points: Float[Tensor, "items dim"]
    groups: Int[Tensor, " items"]
    names: Sequence[str]
    items: Sequence[str] = ()
    """What to call each point's item, when it is picked."""
    images: Float[Tensor, "items channels height width"] | None = None


@dataclass(frozen=True)
class Passages(Figure):
    """Texts, each with a few lines of notes."""

    texts: Sequence[str]
    notes: Sequence[Sequence[str]]


class Tree(NamedTuple):
    """How one input's parts make up its wholes."""

    name: str
    shown: Float[Tensor, "channels height width"] | Sequence[str]
    """An image, or the pieces of a text, which are then its parts."""
    outlines: Float[Tensor, "parts corners 2"] | None
    """Each part's (x, y) corners, from 0 to 1 across the image."""
    wholes: Mapping[str, float]
    """The presence of each, the most present first."""
    support: Float[Tensor, "iterations parts wholes"]
    """What each part gives to each whole, from zero up."""


@dataclass(frozen=True)
class Trees(Figure):
    trees: Sequence[Tree]


@dataclass(frozen=True)
class Dials(Figure):
    """Images redrawn with each of `amounts` added to one number of a capsule."""

    names: Sequence[str]
    inputs: Float[Tensor, "items channels height width"]
    redrawn: Float[Tensor, "items dials amounts channels height width"]
    amounts: Sequence[float]


@dataclass(frozen=True)
class Clouds(Figure):
    """Points in space, within the unit ball and with z up, each with a group."""

    clouds: Sequence[tuple[str, Float[Tensor, "points 3"], Int[Tensor, " points"]]]


@dataclass(frozen=True)
class PointSets(Figure):
    """Small sets of points in the plane, each point with a group. A negative group is grey."""

    sets: Sequence[tuple[Float[Tensor, "points 2"], Int[Tensor, " points"]]]


@dataclass(frozen=True)
class Chart(Figure):
    """Named series of x and y values, as lines, or as dots beside the diagonal."""

    holds_samples = False
    x_label: str
    y_label: str
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]]
    dots: bool = False


def small(images: Float[Tensor, "items channels height width"], side: int = 96) -> Tensor:
    """Shrunk to at most the area of a square of `side`, for figures that hold many."""
    scale = side / (images.shape[2] * images.shape[3]) ** 0.5
    size = [max(round(length * scale), 1) for length in images.shape[2:]]
    return (
        images
        if scale >= 1
        else F.interpolate(images.float(), size, mode="bilinear", antialias=True)
    )
