"""How the authors' code initialises, for the `paper` and `official` presets."""

import math

import torch
from torch import nn

from partwhole.nn import CapsuleLinear, SetTransformer


@torch.no_grad()
def initialise_as_published(model: nn.Module) -> None:
    """Weights from a normal of deviation 1 / √fan-in, cut at twice that. Biases are zero."""
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv2d | CapsuleLinear):
            weight = module.weight
            fan_in = weight.shape[1] if isinstance(module, CapsuleLinear) else weight[0].numel()
            std = 1 / math.sqrt(fan_in)
            nn.init.trunc_normal_(weight, std=std, a=-2 * std, b=2 * std)
            if module.bias is not None:
                module.bias.zero_()
        elif isinstance(module, SetTransformer):
            bound = math.sqrt(6 / sum(module.queries.shape))
            module.queries.uniform_(-bound, bound)
