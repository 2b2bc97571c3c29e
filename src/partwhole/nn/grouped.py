"""Layers in which every capsule has weights of its own."""

import math
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn


class CapsuleLinear(nn.Module):
    """A linear map for each capsule, as one batched product. Nothing is copied for each sample."""

    def __init__(self, capsules: int, inputs: int, outputs: int, *, bias: bool = True) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(capsules, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(capsules, 1, outputs)) if bias else None

    def forward(
        self, x: Float[Tensor, "batch capsules inputs"]
    ) -> Float[Tensor, "batch capsules outputs"]:
        x = x.transpose(0, 1)
        y = x @ self.weight if self.bias is None else torch.baddbmm(self.bias, x, self.weight)
        return y.transpose(0, 1)


class CapsuleMLP(nn.Sequential):
    """An MLP for each capsule, with ReLU between its layers and nothing after the last."""

    def __init__(self, capsules: int, *widths: int, last_bias: bool = True) -> None:
        super().__init__()
        for pair in pairwise(widths[:-1]):
            self.extend([CapsuleLinear(capsules, *pair), nn.ReLU()])
        self.append(CapsuleLinear(capsules, *widths[-2:], bias=last_bias))


class AttentionPooling(nn.Module):
    """Each part looks where its own attention map points, and reads its numbers from there.

        out[m] = Σ_position softmax(attention[m]) (W[m] @ features + b[m])

    The weights sum to 1, so features are pooled first and mapped after: the same result for a
    fraction of the work. `scrambled` pools output j of part m with map (dim m + j) mod parts, as
    the SCAE authors' code does through a reshape without a transpose.
    """

    def __init__(self, channels: int, parts: int, dim: int, *, scrambled: bool = False) -> None:
        super().__init__()
        self.scrambled = scrambled
        self.attention = nn.Linear(channels, parts)
        self.value = CapsuleLinear(parts, channels, dim)

    def forward(
        self, features: Float[Tensor, "batch channels height width"]
    ) -> Float[Tensor, "batch parts dim"]:
        positions = features.movedim(1, -1).flatten(1, 2)
        pooled: Tensor = self.value(self.attention(positions).mT.softmax(-1) @ positions)
        return pooled.mT.reshape(pooled.shape) if self.scrambled else pooled
