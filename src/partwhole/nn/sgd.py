"""The optimiser and schedule of the published backbones and probes."""

import torch
from torch import nn


def nesterov(model: nn.Module, lr: float) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr, 0.9, weight_decay=5e-4, nesterov=True)


def stepped(progress: float, epochs: int, factor: float, *drops: int) -> float:
    """A rate that falls by `factor` at each of these epochs, stretched over any budget."""
    return factor ** sum(round(progress * epochs, 6) >= drop for drop in drops)
