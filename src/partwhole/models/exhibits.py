"""What a model can put in its report. It says what to show, and the report decides how."""

from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Counts(Exhibit):
    """A table of counts, such as a confusion matrix."""

    counts: Int[Tensor, "rows columns"]
    rows: Sequence[str]
    columns: Sequence[str]
