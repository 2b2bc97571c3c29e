"""Shifts, similarities and affine warps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from partwhole.geometry.families import Matrices, PlanarFamily, matrices, uniform


@dataclass(frozen=True)
class Shift(PlanarFamily):
    """Whole-pixel shifts, which never blur. The target is the shift as a share of the largest."""

    pixels: int = 4
    """The largest shift. Both ends of the range are drawn."""

    def sample(self, count: int, generator: Generator | None = None) -> Matrices:
        shifts = torch.randint(-self.pixels, self.pixels + 1, (count, 2), generator=generator)
        return self.from_target(shifts / self.pixels)

    def target(self, drawn: Tensor) -> Tensor:
        return drawn[:, :2, 2] / self.pixel.to(drawn) / self.pixels

    def from_target(self, target: Tensor) -> Matrices:
        x, y = (target * self.pixels * self.pixel.to(target)).unbind(1)
        return matrices([1, 0, x], [0, 1, y], [0, 0, 1])

    def make(self, shift: Sequence[float] = (0, 0)) -> Tensor:
        """`shift` is in pixels, to the right and downwards."""
        return self.from_target(torch.tensor([shift]) / self.pixels)[0]


@dataclass(frozen=True)
class Affine(PlanarFamily):
    """The affine family of AET, with its ranges as defaults.

        p' = c + t + s [[cos a, -sin(a + h)], [sin a, cos(a + h)]] (p - c)

    The target is cos a, sin a, then tx, ty, s - 1 and h as shares of their ranges.
    """

    rotate: float = 180
    """The largest angle a, in degrees."""
    shear: float = 30
    """The largest angle h, in degrees."""
    scale: float = 0.3
    """How far s is from 1, at most."""
    shift: float = 0.2
    """The largest t, as a share of the side. It is rounded to whole pixels."""
    pivot: float = 0.0
    """How many pixels c lies right of and below the centre. The authors' code has a half."""

    @property
    def _reach(self) -> Tensor:
        """The largest shift, in pixels."""
        return self.shift * torch.tensor([self.width, self.height])

    def sample(self, count: int, generator: Generator | None = None) -> Matrices:
        angle, shear, scale, *shift = uniform(1, (5, count), generator)
        return self._build(
            angle * math.radians(self.rotate),
            shear * math.radians(self.shear),
            1 + scale * self.scale,
            (torch.stack(shift, 1) * self._reach).round(),
        )

    def _build(self, angle: Tensor, shear: Tensor, scale: Tensor, shift: Tensor) -> Matrices:
        pixel, slant = self.pixel.to(angle), angle + shear
        linear = matrices([angle.cos(), -slant.sin()], [angle.sin(), slant.cos()])
        linear = scale[:, None, None] * linear
        x, y = (shift * pixel + self._pivot_shift(linear)).unbind(1)
        a, b, c, d = linear.flatten(1).unbind(1)
        return matrices([a, b, x], [c, d, y], [0, 0, 1])

    def _pivot_shift(self, linear: Tensor) -> Tensor:
        pivot = self.pivot * self.pixel.to(linear)
        return pivot - (linear * pivot).sum(-1)

    def target(self, drawn: Tensor) -> Tensor:
        linear = drawn[:, :2, :2]
        a, b, c, d = linear.flatten(1).unbind(1)
        scale = torch.hypot(a, c)
        shear = torch.atan2(-(a * b + c * d), a * d - b * c)
        shift = (drawn[:, :2, 2] - self._pivot_shift(linear)) / self.pixel.to(drawn)
        amounts = torch.column_stack([a / scale, c / scale, shift, scale - 1, shear])
        return amounts / self._ranges.to(drawn)

    @property
    def _ranges(self) -> Tensor:
        ranges = [1, 1, *self._reach.tolist(), self.scale, math.radians(self.shear)]
        return torch.tensor([most or 1.0 for most in ranges])

    def from_target(self, target: Tensor) -> Matrices:
        cos, sin, *shift, growth, shear = (target * self._ranges.to(target)).unbind(1)
        # atan2 has no gradient at the origin.
        angle = torch.atan2(sin, cos.where(cos.abs() + sin.abs() > 1e-6, 1))
        return self._build(angle, shear, 1 + growth, torch.stack(shift, 1))

    def make(
        self, shift: Sequence[float] = (0, 0), rotate: float = 0, scale: float = 1, shear: float = 0
    ) -> Tensor:
        """`shift` is in pixels, and angles are in degrees, clockwise."""
        amounts = torch.tensor([[math.radians(rotate)], [math.radians(shear)], [scale]])
        return self._build(amounts[0], amounts[1], amounts[2], torch.tensor([shift]))[0]


@dataclass(frozen=True)
class Similarity(Affine):
    """Rotation, scale and shift. The target is that of `Affine`, without the shear."""

    shear: float = 0

    def target(self, drawn: Tensor) -> Tensor:
        return super().target(drawn)[:, :5]

    def from_target(self, target: Tensor) -> Matrices:
        return super().from_target(torch.nn.functional.pad(target, (0, 1)))
