"""From a shape's centres back to a label for each point. The authors released no code for this."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from partwhole.nn.grouping import interpolate, pointwise
from partwhole.ops import Backend


class Level(NamedTuple):
    centres: Tensor
    features: Tensor


class Segmenter(nn.Module):
    """Interpolate from the second level to the first, and from there to every point."""

    def __init__(
        self, context: int, first: int, point: int, parts: int, *, wide: bool, backend: Backend
    ) -> None:
        super().__init__()
        self.backend = backend
        coarse, fine = ((256, 256), (128, 128)) if wide else ((96, 64), (48,))
        # The narrow network shrinks its context first, so that less is interpolated.
        self.narrow = nn.Identity() if wide else pointwise(context, coarse[0])
        self.coarse = pointwise((context if wide else coarse[0]) + first, *coarse)
        self.fine = pointwise(coarse[-1] + point, *fine)
        self.head = nn.Sequential(nn.Dropout(0.5 * wide), nn.Linear(fine[-1], parts))

    def forward(self, clouds: Tensor, first: Level, second: Level) -> Tensor:
        context = self.narrow(second.features)
        spread = interpolate(context, second.centres, first.centres, self.backend)
        features = self.coarse(torch.cat([spread, first.features], 2))
        spread = interpolate(features, first.centres, clouds[..., :3], self.backend)
        logits: Tensor = self.head(self.fine(torch.cat([spread, clouds], 2)))
        return logits
