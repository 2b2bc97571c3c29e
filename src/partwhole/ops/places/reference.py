"""Matching parts near their places, in plain PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor

BEYOND = 1e30


def match_nearby(
    parts: Tensor, wholes: Tensor, steps: Tensor, chosen: Tensor, reach: int
) -> Tensor:
    """Row meets row in one matrix product, which wastes some work, and is still the fastest."""
    rows, columns = parts.shape[1:3]
    others = wholes[chosen].to(parts.dtype) * steps
    if reach == 0:
        return (others - parts[:, None]).square().sum(4).sqrt()
    others, places = others.transpose(1, 2), torch.arange(columns, device=parts.device)
    lengths = others.square().sum(4)[..., None] + BEYOND * (
        (places[:, None] - places).abs() > reach
    )
    least = []
    for down in range(-min(reach, rows - 1), min(reach, rows - 1) + 1):
        above, below = max(-down, 0), max(down, 0)
        own, other = slice(above, rows - below), slice(below, rows - above)
        products = others[:, other].flatten(2, 3) @ parts[:, own].mT
        squares = lengths[:, other] - 2 * products.unflatten(2, (chosen.shape[1], columns))
        least.append(F.pad(squares.amin(3).transpose(1, 2), (0, 0, above, below), value=BEYOND))
    return (torch.stack(least).amin(0) + parts.square().sum(3)[:, None]).clamp_min(0).sqrt()
