"""Redrawing an input from one capsule."""

import math
from collections.abc import Sequence
from itertools import pairwise

from jaxtyping import Float
from torch import Tensor, nn

from partwhole.nn.capsules import capsule_length
from partwhole.nn.losses import class_mask


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers with ReLU between them, and nothing after the last."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class MaskedDecoder(nn.Module):
    """Zero every capsule but the chosen one, and decode them all to values in (0, 1).

    Figure 2 of Sabour, Frosst and Hinton (2017). Pass the labels in training. Without them the
    longest capsule is chosen, so that nothing at test time depends on a label.

    With `shrink`, an image is drawn at that fraction of each side and enlarged, which keeps the
    last layer small.
    """

    def __init__(
        self,
        wholes: int,
        whole_dim: int,
        shape: Sequence[int],
        hidden: Sequence[int] = (512, 1024),
        shrink: int = 1,
    ) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.drawn = (*shape[:-2], *(-(-side // shrink) for side in shape[-2:]))
        self.layers = mlp(wholes * whole_dim, *hidden, math.prod(self.drawn))

    def forward(
        self, capsules: Float[Tensor, "batch wholes whole_dim"], chosen: Tensor | None = None
    ) -> Float[Tensor, "batch *shape"]:
        if chosen is None:
            chosen = capsule_length(capsules).argmax(1)
        mask = class_mask(chosen, (capsules.shape[0], capsules.shape[1])).to(capsules.dtype)
        logits: Tensor = self.layers((capsules * mask[..., None]).flatten(1))
        drawn = logits.sigmoid().view(-1, *self.drawn)
        if self.drawn == self.shape:
            return drawn
        return nn.functional.interpolate(drawn, self.shape[1:], mode="bilinear")
