"""Features of signals that need no training and no download."""

import math
from collections.abc import Callable
from itertools import combinations

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.nn.frozen import FeatureEncoder, Rows

TAPS, DILATIONS, LEVELS, MOST_MIXED = 9, 12, 4, 8
KERNELS = [
    [2.0 if at in high else -1.0 for at in range(TAPS)] for high in combinations(range(TAPS), 3)
]
EXAMPLES, MOST_POSITIONS, MOST_SORTED = 64, 2048, 4096
SHARPNESS, GOLDEN = 10, (math.sqrt(5) - 1) / 2
Signals = Float[Tensor, "batch channels length"]


class RandomConvolutions(FeatureEncoder):
    """How much of the time each of many fixed filters is above each of a few levels.

    MiniRocket, of Dempster, Schmidt and Webb (2021), with a row for each dilation. The step at a
    level is a steep ramp here, so that rounding cannot flip it.
    """

    is_costly = False
    mixes: Tensor
    levels: Tensor
    slopes: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__(DILATIONS, LEVELS * len(KERNELS))
        widest = max((length - 1) / (TAPS - 1), 1)
        self.dilations = [int(widest ** (at / (DILATIONS - 1))) for at in range(DILATIONS)]
        self.length, self.stride = length, math.ceil(length / MOST_POSITIONS)
        self.register_buffer("mixes", torch.ones(DILATIONS, len(KERNELS), channels, 1))
        self.register_buffer("levels", torch.zeros(DILATIONS, LEVELS, len(KERNELS), 1))
        self.register_buffer("slopes", torch.ones(DILATIONS, len(KERNELS), 1, 1))

    def fit(self, examples: Callable[[int], Tensor]) -> None:
        """Each filter sums a few random channels, and its levels are quantiles of what it gives."""
        signals, random = examples(EXAMPLES).to(self.mixes), torch.Generator().manual_seed(0)
        ranks = torch.rand(self.mixes.shape, generator=random).argsort(2)
        shares = torch.rand(DILATIONS, len(KERNELS), 1, 1, generator=random)
        self.mixes.copy_(ranks < (min(signals.shape[1], MOST_MIXED) + 1) ** shares // 1)
        quantiles = (torch.arange(self.levels.numel()) + 1) * GOLDEN % 1
        for at, own in enumerate(quantiles.view(DILATIONS, len(KERNELS), LEVELS)):
            values = self._filtered(signals, at, self.mixes[at]).transpose(0, 1).flatten(1)
            values = values[:, torch.randperm(values.shape[1], generator=random)[:MOST_SORTED]]
            slopes = SHARPNESS / values.std(1, keepdim=True, correction=0).clamp_min(1e-3)
            levels = values.sort().values.gather(1, (own.to(values) * values.shape[1]).long())
            self.slopes[at, :, 0], self.levels[at, ..., 0] = slopes, (slopes * levels).T

    def _filtered(self, signals: Signals, at: int, gains: Tensor) -> Tensor:
        """Every other dilation sees the ends, continued."""
        reach = TAPS // 2 * self.dilations[at]
        if at % 2 or self.length < TAPS:
            signals = F.pad(signals, (reach, reach), mode="replicate")
        weight = gains * gains.new_tensor(KERNELS)[:, None]
        return F.conv1d(signals, weight, stride=self.stride, dilation=self.dilations[at])

    def encode(self, inputs: Signals) -> Rows:
        rows = []
        with torch.autocast(inputs.device.type, enabled=False):
            for at in range(DILATIONS):
                values = self._filtered(inputs.float(), at, self.mixes[at] * self.slopes[at])
                shares = [(values - level).clamp_(-1, 1).mean(2) for level in self.levels[at]]
                rows.append(torch.cat(shares, 1))
        return torch.stack(rows, 1)
