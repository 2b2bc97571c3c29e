"""The dense layers of pretrained encoders."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FEWEST_VALUES = 2**15


def dense(tokens: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear`. On a CPU it is a convolution, whose library is twice as fast on AMD's."""
    is_plain = torch.compiler.is_compiling() or not tokens.is_cpu
    if is_plain or tokens.numel() < FEWEST_VALUES:
        return F.linear(tokens, weight, bias)
    column = tokens.reshape(1, -1, 1, tokens.shape[-1]).permute(0, 3, 1, 2)
    # A dilation changes nothing here, but that torch then takes oneDNN on one thread too.
    mapped = F.conv2d(column, weight[:, :, None, None], bias, dilation=2)
    return mapped.permute(0, 2, 3, 1).reshape(*tokens.shape[:-1], -1)


class QuickLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return dense(input, self.weight, self.bias)


class Dense(nn.Module):
    """A linear layer that is stored in float16, and never learns unless it is thawed."""

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(outputs, inputs))
        self.register_buffer("bias", torch.zeros(outputs))

    @torch.no_grad()
    def take(self, weight: Tensor, bias: Tensor) -> None:
        self.weight.copy_(weight.half())
        self.bias.copy_(bias)

    def thaw(self) -> None:
        """It is then stored in float32."""
        self.weight, self.bias = nn.Parameter(self.weight), nn.Parameter(self.bias)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not (keep_vars or isinstance(self.weight, nn.Parameter)):
            destination[f"{prefix}weight"] = self.weight.half()

    def forward(self, tokens: Tensor) -> Tensor:
        return dense(tokens, self.weight, self.bias)
