"""The definition of fitting frames to edges, in plain PyTorch.

Each point of an example's edges looks along its normal for an edge in the image, and robust least
squares moves the frame to meet them. Neither the light nor the ground behind an edge moves it.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.ops.frames.reference import sample_frames

REACH = 4


class Fits(NamedTuple):
    images: Tensor
    image_of: Tensor
    edges: Tensor
    """[fits, 4, points]: x, y, and the normal."""

    def peaks(self, frames: Tensor, spacing: float) -> tuple[Tensor, Tensor]:
        """How far along each normal the likeliest edge lies, and how steep it is."""
        taps = spacing * torch.arange(-REACH, REACH + 1).to(frames)[:, None]
        profiles = self._read(frames, taps * self.edges[:, 2:, None])
        slopes = profiles[:, :, 2:] - profiles[:, :, :-2]
        # On another ground an outline may run downhill, which counts for less.
        slopes = torch.maximum(slopes, -0.7 * slopes).amax(1)
        before, middle, after = slopes[:, :-2], slopes[:, 1:-1], slopes[:, 2:]
        places = torch.arange(2 - REACH, REACH - 1).to(frames)[:, None]
        is_peak = middle >= torch.maximum(before, after)
        strengths, at = (middle * is_peak / (1 + places.square() / 6)).max(1)
        between = (after - before) / (2 * (2 * middle - before - after)).clamp_min(1e-6)
        offsets = (places + between).gather(1, at[:, None])[:, 0]
        return spacing * offsets * (strengths > 0), strengths

    def moved(self, frames: Tensor, spacing: float) -> Tensor:
        """By a shift, a turn and a log scale, with Cauchy weights that are tightened once."""
        x, y, across, down = self.edges.unbind(1)
        rates = torch.stack([across, down, x * down - y * across, x * across + y * down], 2)
        damping = 0.5 + 0.005 * (x.square() + y.square()).mean(1, keepdim=True)
        damping = F.pad(damping.expand(-1, 2), (2, 0), value=0.05).diag_embed()
        offsets, strengths = self.peaks(frames, spacing)
        sure, missed = strengths / (strengths + strengths.mean(1, keepdim=True) / 2 + 1e-6), offsets
        for tolerance in 1.5 * spacing, 0.6 * spacing:
            weighted = (rates * (sure / (1 + (missed / tolerance).square()))[..., None]).mT
            amounts = torch.linalg.solve(weighted @ rates + damping, weighted @ offsets[..., None])
            missed = offsets - (rates @ amounts)[..., 0]
        dx, dy, angle, scale = amounts[..., 0].unbind(1)
        cos, sin = scale.exp() * angle.cos(), scale.exp() * angle.sin()
        step = torch.stack([cos, -sin, dx, sin, cos, dy], 1).view(-1, 2, 3)
        return frames[..., :2] @ step + F.pad(frames[..., 2:], (2, 0))

    def matches(self, frames: Tensor, step: float) -> Tensor:
        normals = step * self.edges[:, 2:]
        tangents = normals.flip(1) * normals.new_tensor([[-1], [1]])
        samples = self._read(frames, torch.stack([normals, tangents, -normals, -tangents], 2))
        across, along = (samples[:, :, :2] - samples[:, :, 2:]).square().sum(1).unbind(1)
        return (across - along) / (across + along + 0.03 * across.mean(1, keepdim=True) + 1e-5)

    def _read(self, frames: Tensor, steps: Tensor) -> Tensor:
        """[fits, channels, steps, points], from steps [fits, 2, steps, points] off the edges."""
        points = (self.edges[:, :2, None] + steps).flatten(2)
        each = torch.arange(len(frames), device=frames.device)
        samples = sample_frames(self.images, self.image_of, frames, points, each)
        return samples.view(*samples.shape[:2], *steps.shape[2:])


def fit_edges(
    images: Tensor,
    image_of: Tensor,
    edges: Tensor,
    example_of: Tensor,
    spacings: Tensor,
    step: float,
    frames: Tensor,
) -> tuple[Tensor, Tensor]:
    fits = Fits(images, image_of, edges[example_of])
    for spacing in spacings.tolist():
        frames = fits.moved(frames, spacing)
    return frames, fits.matches(frames, step)
