"""The ways in which a part is compared with those of good pieces."""

from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from partwhole.models.finder.cutouts import blurring
from partwhole.ops import Backend, match_nearby

Parts = Float[Tensor, "batch rows columns features"]
Maps = Float[Tensor, "batch rows columns"]


class Features(NamedTuple):
    """What the two encoders make of each cell."""

    meaning: Parts
    surface: Parts

    def at(self, indices: Tensor | slice) -> "Features":
        return Features._make(each[indices] for each in self)


class Way(NamedTuple):
    source: Literal["meaning", "surface"]
    blur: float
    reach: int
    """Both in cells."""
    by_changes: bool
    """Whether it discounts how good pieces differ at one place, or else how all parts differ."""


WAYS = {
    "part": Way("meaning", blur=0, reach=2, by_changes=False),
    "group": Way("meaning", blur=1, reach=0, by_changes=True),
    "surface": Way("surface", blur=0, reach=1, by_changes=True),
}
"""What a part is, where its group of parts lies, and its colour and texture."""


class Cue(nn.Module):
    """Features are whitened, and those of the examples are kept in 8 bits."""

    centre: Tensor
    whitening: Tensor
    parts: Tensor
    steps: Tensor
    """What one level of `parts` stands for."""

    def __init__(self, way: Way, cells: tuple[int, int], width: int, backend: Backend) -> None:
        super().__init__()
        self.way, self.backend = way, backend
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.register_buffer("parts", torch.zeros(1, *cells, width, dtype=torch.int8))
        self.register_buffer("steps", torch.ones(width))
        size_as_stored(self, "parts")

    def raw(self, features: Features) -> Parts:
        own: Parts = getattr(features, self.way.source).float()
        if not self.way.blur:
            return own
        down, across = (blurring(side, self.way.blur, own.device) for side in own.shape[1:3])
        return across @ torch.unflatten(down @ own.flatten(2), 2, own.shape[2:])

    def forward(self, features: Features) -> Parts:
        return (self.raw(features) - self.centre) @ self.whitening

    def whiten(self, centre: Tensor, spread: Tensor, changes: Tensor, unit: float | None) -> float:
        """From the covariances of all parts, and of the changes between like pieces.

        With C the one that this way discounts, over its mean variance, the whitening is
        (C + 1)^-0.75 or (C + 0.3)^-0.5, over a unit. By default that is the length of a usual
        change, and it is returned.
        """
        covariance, floor, power = (changes, 0.3, 0.5) if self.way.by_changes else (spread, 1, 0.75)
        variances, axes = torch.linalg.eigh(covariance.cpu().double())
        variances = variances.clamp_min(1e-12)
        whitening = axes * (variances / variances.mean() + floor) ** -power
        unit = (
            unit
            or max(float((whitening * (changes.cpu().double() @ whitening)).sum()), 1e-12) ** 0.5
        )
        self.centre.copy_(centre)
        self.whitening.copy_(whitening / unit)
        return unit

    def keep(self, features: Features) -> None:
        parts = self(features)
        low, high = parts.flatten(0, 2).aminmax(dim=0)
        self.steps.copy_(high.maximum(-low).clamp_min(1e-9) / 127)
        self.parts = parts.div_(self.steps).round_().to(torch.int8).contiguous()

    def against(
        self, parts: Parts, chosen: Int[Tensor, "batch chosen"]
    ) -> Float[Tensor, "batch chosen rows columns"]:
        """The distance to the nearest part within reach, in each of these examples."""
        return match_nearby(parts, self.parts, self.steps, chosen, self.way.reach, self.backend)

    def anywhere(self, parts: Parts, chosen: Int[Tensor, " chosen"]) -> Maps:
        """As a bag of patches has it: the distance to their nearest part, wherever it lay."""
        rows = parts.flatten(0, 2)
        least = torch.full_like(rows[:, 0], torch.inf)
        for some in self.parts[chosen].flatten(0, 2).split(2048):
            bag = some * self.steps
            least = least.minimum(torch.addmm(bag.square().sum(1), rows, bag.T, alpha=-2).amin(1))
        return (least + rows.square().sum(1)).clamp_min(0).sqrt().view(parts.shape[:3])


def size_as_stored(module: nn.Module, *names: str) -> None:
    """These buffers are to take their lengths from any state that is loaded."""
    module.register_load_state_dict_pre_hook(partial(_resize, names))


def _resize(
    names: tuple[str, ...], module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    for name in names:
        if (stored := state.get(prefix + name)) is not None:
            setattr(module, name, getattr(module, name).new_empty(stored.shape))
