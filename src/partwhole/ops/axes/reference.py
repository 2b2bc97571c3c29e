"""Joint diagonalisation in plain PyTorch: the definition."""

from collections.abc import Sequence

import torch
from torch import Tensor

PLANES = (0, 1, 2), (1, 2, 0), (2, 0, 1)
INERTIA = 1e-5
"""Where every angle is as good as any other, it keeps rounding from choosing one."""


def agreed_axes(votes: Tensor, sharpness: Sequence[int]) -> Tensor:
    diagonal, off = list(votes[:3] - votes[:3].mean(0)), list(votes[3:])
    energy = (torch.stack(diagonal).square() + 2 * torch.stack(off).square()).sum(0)
    energy = energy.clamp_min(1e-12)
    axes = list(torch.eye(3).to(votes)[:, None].expand(3, votes.shape[1], 3))
    for power in sharpness:
        weights = (1 - 2 * torch.stack(off).square().sum(0) / energy).clamp_min(0) ** power
        for a, b, c in PLANES:
            mean, u, v = (diagonal[b] + diagonal[c]) / 2, diagonal[b] - diagonal[c], 2 * off[a]
            across = (weights * 2 * u * v).sum(1, keepdim=True)
            along = (weights * (u * u - v * v + INERTIA * energy)).sum(1, keepdim=True)
            angle = torch.atan2(across, along) / 4
            half, off[a] = _turned(u / 2, v / 2, 2 * angle)
            diagonal[b], diagonal[c] = mean + half, mean - half
            off[c], off[b] = _turned(off[c], off[b], angle)
            axes[b], axes[c] = _turned(axes[b], axes[c], angle)
    return torch.stack(axes, 1)


def _turned(first: Tensor, second: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return cos * first + sin * second, cos * second - sin * first
