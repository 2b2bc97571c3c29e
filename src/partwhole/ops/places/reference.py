"""Matching parts near their places, in plain PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor

BEYOND = 1e30


def match_nearby(
    parts: Tensor, wholes: Tensor, steps: Tensor, chosen: Tensor, reach: int, toll: float
) -> tuple[Tensor, Tensor]:
    """Row meets row in one matrix product, which wastes some work, and is still the fastest."""
    rows, columns = parts.shape[1:3]
    others = (wholes[chosen].to(parts.dtype) * steps).transpose(1, 2)
    lengths = parts.square().sum(3)[:, :, None, None]
    places = torch.arange(columns, device=parts.device)
    apart = (places[:, None] - places).to(parts.dtype)
    tolls = (toll * apart.square()).where(apart.abs() <= reach, BEYOND)
    own_costs = others.square().sum(4)[..., None] + tolls
    extra, missing = [], []
    for down in range(-min(reach, rows - 1), min(reach, rows - 1) + 1):
        above, below = max(-down, 0), max(down, 0)
        own, other = slice(above, rows - below), slice(below, rows - above)
        products = others[:, other].flatten(2, 3) @ parts[:, own].mT
        costs = own_costs[:, other] + lengths[:, own] + toll * down**2
        costs = costs - 2 * products.unflatten(2, (chosen.shape[1], columns))
        extra.append(F.pad(costs.amin(3).transpose(1, 2), (0, 0, above, below), value=BEYOND))
        missing.append(F.pad(costs.amin(4).transpose(1, 2), (0, 0, below, above), value=BEYOND))
    return torch.stack(extra).amin(0).clamp_min(0), torch.stack(missing).amin(0).clamp_min(0)
