"""Changes to the scene rather than to the picture plane: its lighting, and turning in space."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Generator, Tensor

from partwhole.geometry.families import Images, Matrices, MatrixFamily, matrices, uniform
from partwhole.geometry.warps import Outside, project

UPRIGHT = ((1.0, 0.0, 0.0), (0.0, 0.0, -1.0), (0.0, 1.0, 0.0))
"""From a shape's axes to the camera's: x to the right, y down and z away."""


@dataclass(frozen=True)
class Lighting(MatrixFamily):
    """value' = contrast value + brightness, as the matrix [[contrast, brightness], [0, 1]].

    Values are not clipped, because clipping cannot be undone.
    """

    contrast: float = 0.4
    """How far the contrast is from 1, at most."""
    brightness: float = 0.2
    """The most that is added or taken away."""

    def sample(self, count: int, generator: Generator | None = None) -> Matrices:
        return self.from_target(uniform(1, (count, 2), generator))

    def warp(self, images: Images, drawn: Tensor, outside: Outside | float = "zeros") -> Images:
        contrast, brightness = drawn.to(images)[:, 0, :, None, None, None].unbind(1)
        return contrast * images + brightness

    def target(self, drawn: Tensor) -> Tensor:
        gain, offset = drawn[:, 0].unbind(1)
        return torch.stack([(gain - 1) / self.contrast, offset / self.brightness], 1)

    def from_target(self, target: Tensor) -> Matrices:
        gain, offset = target.unbind(1)
        return matrices([1 + gain * self.contrast, offset * self.brightness], [0, 1])

    def make(self, brightness: float = 0, contrast: float = 1) -> Tensor:
        return torch.tensor([[float(contrast), brightness], [0, 1]])


def rotations(yaw: Tensor, pitch: Tensor, roll: Tensor) -> Float[Tensor, "*batch 3 3"]:
    """Turn about y (downwards), then about x (to the right), then about z (away), in radians."""
    (cy, sy), (cp, sp), (cr, sr) = ((angle.cos(), angle.sin()) for angle in (yaw, pitch, roll))
    return matrices(
        [cr * cy - sr * sp * sy, -sr * cp, cr * sy + sr * sp * cy],
        [sr * cy + cr * sp * sy, cr * cp, sr * sy - cr * sp * cy],
        [-cp * sy, sp, cp * cy],
    )


@dataclass(frozen=True)
class Rotation3D(MatrixFamily):
    """Rotations of space. The target is yaw, pitch and roll as shares of their ranges."""

    yaw: float = 25
    """The largest of each angle, in degrees."""
    pitch: float = 15
    roll: float = 10
    distance: float = 3
    """From the camera to the plane of an image, in halves of its width."""

    @property
    def _ranges(self) -> Tensor:
        return torch.tensor([self.yaw, self.pitch, self.roll]).float().deg2rad()

    def sample(self, count: int, generator: Generator | None = None) -> Matrices:
        return self.from_target(uniform(1, (count, 3), generator))

    def warp(self, images: Images, drawn: Tensor, outside: Outside | float = "zeros") -> Images:
        """Each image as a card, turned about its centre and seen in perspective."""
        card = drawn / drawn.new_tensor([1, 1, self.distance])[:, None]
        card = torch.cat(
            [card[..., :2], drawn.new_tensor([[0], [0], [1]]).expand(len(card), 3, 1)], 2
        )
        return project(images, self.invert(card), outside=outside)

    def target(self, drawn: Tensor) -> Tensor:
        yaw = torch.atan2(-drawn[:, 2, 0], drawn[:, 2, 2])
        roll = torch.atan2(-drawn[:, 0, 1], drawn[:, 1, 1])
        angles = torch.stack([yaw, drawn[:, 2, 1].clamp(-1, 1).asin(), roll], 1)
        return angles / self._ranges.to(drawn).clamp_min(1e-6)

    def from_target(self, target: Tensor) -> Matrices:
        return rotations(*(target * self._ranges.to(target)).unbind(1))

    def make(self, yaw: float = 0, pitch: float = 0, roll: float = 0) -> Tensor:
        """In degrees."""
        return rotations(*torch.tensor([math.radians(angle) for angle in (yaw, pitch, roll)]))
