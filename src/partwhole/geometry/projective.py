"""Homographies, drawn by moving the corners of the image."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Generator, Tensor

from partwhole.geometry.families import Matrices, PlanarFamily, matrices, uniform

CORNERS = ((-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0))
# The deviations of the entries of the inverse under the default ranges. Their means are zero.
DEVIATIONS = (0.73, 0.73, 0.118, 0.73, 0.73, 0.118, 0.091, 0.091)
# The means and scales in the AET authors' code, in pixels, by the side that they were set for.
PUBLISHED = {
    32: ((0, 0, 16, 0, 0, 16, 0, 0), (1, 1, 20, 1, 1, 20, 0.015, 0.015)),
    224: (
        (0, 0, 112, 0, 0, 112, 6.4e-5, 6.4e-5),
        (0.75, 0.75, 118, 0.75, 0.75, 118, 7.75e-4, 7.75e-4),
    ),
}


def homography(corners: Float[Tensor, "batch 4 2"]) -> Matrices:
    """The matrices that take `CORNERS` to these points, in closed form.

    Corners on one line give a singular matrix, never an exception.
    """
    a, b, c, d = corners.unbind(1)

    def area(p: Tensor, q: Tensor, r: Tensor) -> Tensor:
        (ux, uy), (vx, vy) = (q - p).unbind(1), (r - p).unbind(1)
        return ux * vy - uy * vx

    # The homogeneous images of the corners have a + c = b + d. Weighting each point by the area
    # of the other three makes that so.
    weights = torch.stack([area(b, c, d), area(c, d, a), area(d, a, b), area(a, b, c)], 1)
    images = F.pad(corners, (0, 1), value=1.0) * weights[..., None]
    square = F.pad(corners.new_tensor(CORNERS), (0, 1), value=1.0)
    return _unit((images[..., None] * square[:, None]).sum(1))


def _unit(homographies: Matrices) -> Matrices:
    """Scaled so that the last entry is 1, where it is not zero."""
    last = homographies[:, 2:, 2:]
    return homographies / last.where(last.abs() > 1e-9, 1)


@dataclass(frozen=True)
class Projective(PlanarFamily):
    """AET's projective family: scale, turn by quarters, then move each corner by whole pixels.

    The target is the first eight entries of the inverse, standardised.
    """

    scale: float = 0.2
    """How far the scale is from 1, at most."""
    shift: float = 0.125
    """How far a corner moves along each axis, as a share of the side."""
    pivot: float = 0.0
    """How many pixels right of and below the centre it scales about. The authors have a half."""
    in_pixels: bool = False
    """Give the target in pixels, with the authors' means and scales."""

    def sample(self, count: int, generator: Generator | None = None) -> Matrices:
        sides = torch.tensor([self.width, self.height])
        edge, pivot = self.pixel * sides / 2, self.pixel * self.pivot
        turns = torch.randint(4, (count, 1), generator=generator)
        corners = edge * torch.tensor(CORNERS)[(torch.arange(4) + turns) % 4]
        scale = 1 + uniform(self.scale, (count, 1, 1), generator)
        most = (self.shift * sides).floor()
        moves = (torch.rand(count, 4, 2, generator=generator) * (2 * most + 1)).floor() - most
        moved = pivot + scale * (corners - pivot) + moves * self.pixel
        return homography(moved) / F.pad(edge, (0, 1), value=1.0)

    def _standard(self, like: Tensor) -> tuple[Tensor, ...]:
        """The coordinates that the target is in, and its mean and scale there."""
        if not self.in_pixels:
            return torch.eye(3).to(like), like.new_zeros(8), like.new_tensor(DEVIATIONS)
        side = 32 if self.width < 128 else 224
        x, y = self.width / side, self.height / side
        growth = like.new_tensor([1, x / y, x, y / x, 1, y, 1 / x, 1 / y])
        across, down = 1 / self.pixel.to(like)
        frame = matrices([across, 0, self.width / 2], [0, down, self.height / 2], [0, 0, 1])
        return frame, *(growth * like.new_tensor(numbers) for numbers in PUBLISHED[side])

    def target(self, drawn: Tensor) -> Tensor:
        frame, mean, scale = self._standard(drawn)
        lookup = _unit(self.compose(frame, self.invert(self.compose(frame, drawn))))
        return (lookup.flatten(1)[:, :8] - mean) / scale

    def entries(self, target: Tensor) -> Matrices:
        """The inverses, which the target names directly, so that nothing has to be inverted."""
        frame, mean, scale = self._standard(target)
        lookup = F.pad(target * scale + mean, (0, 1), value=1.0).unflatten(1, (3, 3))
        return self.compose(self.invert(frame), self.compose(lookup, frame))

    def from_target(self, target: Tensor) -> Matrices:
        return _unit(self.invert(self.entries(target)))
