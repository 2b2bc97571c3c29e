"""What a family of transformations is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from torch import Generator, Tensor

from partwhole.errors import SettingError
from partwhole.geometry.warps import Outside, project

Images = Float[Tensor, "batch channels height width"]
Matrices = Float[Tensor, "batch n n"]


class Family(ABC):
    """Random transformations of images. A batch of them is a tensor, with a row for each."""

    @abstractmethod
    def sample(self, count: int, generator: Generator | None = None) -> Tensor:
        """Draw on the CPU, from `generator` or else from torch's own."""

    @abstractmethod
    def warp(self, images: Images, drawn: Tensor, outside: Outside | float = "zeros") -> Images:
        """Apply one transformation to each image. `outside` is as for `project`."""

    @abstractmethod
    def target(self, drawn: Tensor) -> Float[Tensor, "batch numbers"]:
        """The numbers that a network regresses to name each transformation, of about unit size."""


class MatrixFamily(Family):
    """Transformations that are square matrices, and so compose and invert."""

    @abstractmethod
    def from_target(self, target: Float[Tensor, "batch numbers"]) -> Matrices:
        """Undo `target`, for any numbers at all."""

    def make(self, *arguments: Any, **amounts: Any) -> Float[Tensor, "n n"]:
        """One transformation, from amounts in everyday units."""
        raise SettingError(f"{type(self).__name__} has no named amounts. Give a matrix.")

    def compose(self, outer: Matrices, inner: Matrices) -> Matrices:
        """What applies `inner`, then `outer`."""
        with torch.autocast(outer.device.type, enabled=False):
            return outer @ inner

    def invert(self, matrices: Matrices) -> Matrices:
        """The inverses. A singular matrix has none, and gives the identity."""
        with torch.autocast(matrices.device.type, enabled=False):
            identity = torch.eye(matrices.shape[-1]).to(matrices)
            regular = torch.linalg.det(matrices.detach()).abs() > 1e-12
            inverse: Tensor = torch.linalg.inv(matrices.where(regular[..., None, None], identity))
        return inverse

    def entries(self, target: Float[Tensor, "batch numbers"]) -> Matrices:
        """The matrices that a loss between matrices compares."""
        return self.from_target(target)


@dataclass(frozen=True)
class PlanarFamily(MatrixFamily):
    """Homogeneous 3 x 3 matrices, which take a point of the image to where it lands."""

    height: int
    width: int

    @property
    def pixel(self) -> Float[Tensor, "2"]:
        """The width and the height of one pixel."""
        return 2 / torch.tensor([self.width - 1, self.height - 1]).clamp_min(1)

    def warp(self, images: Images, drawn: Tensor, outside: Outside | float = "zeros") -> Images:
        return project(images, self.invert(drawn), outside=outside)


def uniform(most: float, shape: tuple[int, ...], generator: Generator | None) -> Tensor:
    """Draws from -most to most."""
    return most * (2 * torch.rand(shape, generator=generator) - 1)


def matrices(*rows: list[Tensor | float]) -> Matrices:
    """A batch of matrices from their entries, each a batch of numbers or one number."""
    entries = [entry for row in rows for entry in row]
    like = next(entry for entry in entries if isinstance(entry, Tensor))
    full = [e if isinstance(e, Tensor) else torch.full_like(like, e) for e in entries]
    return torch.unflatten(torch.stack(full, -1), -1, (len(rows), -1))
