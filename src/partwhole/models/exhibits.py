"""What a model can put in its report. It says what to show, and the report decides how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True)
class Exhibit:
    title: str
    caption: str


@dataclass(frozen=True)
class Gallery(Exhibit):
    """Images in the range 0 to 1, each with a few lines of text."""

    images: Float[Tensor, "items channels height width"]
    notes: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Sheet(Exhibit):
    """A table of images in the range 0 to 1. A row may be shorter than the others."""

    rows: Sequence[tuple[str, Float[Tensor, "columns channels height width"]]]
    columns: Sequence[str] = ()
    side: int = 56
    """How large to show each image, in pixels of the page."""


@dataclass(frozen=True)
class Counts(Exhibit):
    """A table of counts, such as a confusion matrix."""

    counts: Int[Tensor, "rows columns"]
    rows: Sequence[str]
    columns: Sequence[str]


@dataclass(frozen=True)
class Table(Exhibit):
    """Text, with a name at the head of each row."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Scatter(Exhibit):
    """Embeddings, which the report maps to the plane. `groups` index `names`."""

    points: Float[Tensor, "items dim"]
    groups: Int[Tensor, " items"]
    names: Sequence[str]


@dataclass(frozen=True)
class PointSets(Exhibit):
    """Small sets of points in the plane, each point with a group. A negative group is grey."""

    sets: Sequence[tuple[Float[Tensor, "points 2"], Int[Tensor, " points"]]]


@dataclass(frozen=True)
class Chart(Exhibit):
    """Named series of x and y values, as lines, or as dots beside the diagonal."""

    x_label: str
    y_label: str
    series: Mapping[str, tuple[Sequence[float], Sequence[float]]]
    dots: bool = False


def palette(indices: Int[Tensor, "*batch"]) -> Float[Tensor, "*batch 3"]:
    """An RGB colour for each index, the most distinct first. A negative index is grey."""
    from matplotlib import colormaps

    paired, more = (colormaps[name](range(20))[:, :3].tolist() for name in ("tab20", "tab20b"))
    del paired[14:16]  # The greys.
    colours = torch.tensor(paired[::2] + paired[1::2] + more[2::4] + more[3::4] + more[1::4])
    return colours.to(indices.device)[indices % len(colours)].where(indices[..., None] >= 0, 0.5)
