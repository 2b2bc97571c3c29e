"""The parts of good pieces, and how far an image's parts are from those at their places."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from partwhole.models.checker.cues import WAYS, Cue, Features, Maps, Parts, size_as_stored
from partwhole.models.finder.cutouts import blurred
from partwhole.ops import Backend

SHORTLIST, WORST_SHARE, HEAT_BLUR = 40, 0.015, 0.5
GROUND_SHARE, RIM_SHARE = 0.9, 0.8
"""How much the ground counts, and the outermost cells, where things slip in and out of view."""
DRIFT_SHARE = 0.5
"""How much is forgiven of a rise everywhere."""
NEVER, BAGGED = 1e9, 24
GROUP = [*WAYS].index("group")


class Distances(NamedTuple):
    maps: Float[Tensor, "batch cues rows columns"]
    nearest: Int[Tensor, " batch"]
    """The example that explains the image best by itself."""
    shortlist: Int[Tensor, "batch chosen"]


def worst(maps: Float[Tensor, "*batch rows columns"]) -> Float[Tensor, "*batch"]:
    """The mean of the highest few."""
    values = maps.flatten(-2)
    return values.topk(max(round(WORST_SHARE * values.shape[-1]), 1)).values.mean(-1)


class Examples(nn.Module):
    are_kin: Tensor
    """[examples, examples]: whether two are of one variant, so that their parts may be mixed."""
    usual: Tensor
    """[cues, rows, columns]: the distances of a good piece that is no example."""
    weights: Tensor
    """Of the cues, such that a good piece scores about 1."""
    calm: Tensor
    """The mean heat of a good piece."""
    interest: Tensor
    """How much each cell counts."""
    is_checked: Tensor
    """Marks the cells that are not ignored."""

    def __init__(self, cells: tuple[int, int], widths: dict[str, int], backend: Backend) -> None:
        super().__init__()
        cues = {name: Cue(way, cells, widths[way.source], backend) for name, way in WAYS.items()}
        self.by_name, self.cues = nn.ModuleDict(cues), [*cues.values()]
        self.register_buffer("are_kin", torch.ones(1, 1, dtype=torch.bool))
        self.register_buffer("usual", torch.ones(len(cues), *cells))
        self.register_buffer("weights", torch.ones(len(cues)))
        self.register_buffer("is_checked", torch.ones(cells, dtype=torch.bool))
        self.register_buffer("calm", torch.tensor(0.0))
        self.register_buffer("interest", torch.ones(cells))
        size_as_stored(self, "are_kin")

    def __len__(self) -> int:
        return len(self.cues[0].parts)

    def keep_only(self, stays: Bool[Tensor, " examples"]) -> None:
        self.are_kin = self.are_kin[stays][:, stays]
        for cue in self.cues:
            cue.parts = cue.parts[stays]

    def described(self, features: Features) -> list[Parts]:
        return [cue(features) for cue in self.cues]

    def against(
        self, parts: Sequence[Parts], chosen: Int[Tensor, "batch chosen"]
    ) -> Float[Tensor, "batch chosen cues rows columns"]:
        maps = [cue.against(own, chosen) for cue, own in zip(self.cues, parts, strict=True)]
        return torch.stack(maps, 2) * self.is_checked

    def forward(
        self, parts: Sequence[Parts], barred: Bool[Tensor, "batch examples"] | None = None
    ) -> Distances:
        """The groups draw up a shortlist. Its best example names the variant, whose parts count."""
        every = torch.arange(len(self), device=self.usual.device).expand(parts[0].shape[0], -1)
        rough = (self.cues[GROUP].against(parts[GROUP], every) * self.is_checked).mean((2, 3))
        penalty = torch.zeros_like(rough) if barred is None else NEVER * barred
        chosen = (rough + penalty).topk(min(SHORTLIST, len(self)), largest=False).indices
        maps = self.against(parts, chosen)
        best = (worst(maps.sum(2)) + penalty.gather(1, chosen)).argmin(1, keepdim=True)
        nearest = chosen.gather(1, best)[:, 0]
        penalty = (penalty + NEVER * ~self.are_kin[nearest]).gather(1, chosen)
        return Distances((maps + penalty[..., None, None, None]).amin(1), nearest, chosen)

    def anywhere(self, parts: Sequence[Parts], shortlist: Int[Tensor, "batch chosen"]) -> Maps:
        """The heat, if a part may match any part of the examples that are most like the images."""
        chosen, pairs = shortlist[:, :BAGGED].unique(), zip(self.cues, parts, strict=True)
        maps = torch.stack([cue.anywhere(own, chosen) for cue, own in pairs], 1)
        return self.heat(maps, self.level(self.usual).expand_as(self.usual))

    def level(self, maps: Float[Tensor, "*batch rows columns"]) -> Float[Tensor, "*batch 1 1"]:
        total = (maps * self.is_checked).sum((-2, -1), keepdim=True)
        return (total / self.is_checked.sum()).clamp_min(1e-6)

    def relative(self, maps: Tensor, usual: Tensor) -> Float[Tensor, "batch cues rows columns"]:
        """Places where good pieces vary more are allowed more, but not in full."""
        allowed = (usual * self.level(usual)).sqrt()
        return blurred(maps / allowed, HEAT_BLUR) * self.interest * self.is_checked

    def heat(self, maps: Tensor, usual: Tensor | None = None) -> Maps:
        """A good piece peaks at about 1."""
        heat = self.weighed(maps, self.usual if usual is None else usual)
        return (heat - DRIFT_SHARE * (self.level(heat.clamp_max(1)) - self.calm)) * self.is_checked

    def weighed(self, maps: Tensor, usual: Tensor) -> Maps:
        return (self.relative(maps, usual) * self.weights[:, None, None]).sum(1)

    def attend(self, attention: Maps) -> Float[Tensor, "rows columns"]:
        """Dirt on the ground matters less than a mark on the object, to which DINOv2 attends.

        It gives how surely each cell that is checked belongs to the object.
        """
        seen = blurred(attention.mean(0).sqrt(), 1)
        low, high = seen.quantile(seen.new_tensor([0.15, 0.8]))
        shares: Tensor = ((seen - low) / (high - low).clamp_min(1e-9)).clamp(0, 1)
        self.interest.copy_(GROUND_SHARE + (1 - GROUND_SHARE) * shares)
        self.interest *= F.pad(torch.ones_like(shares[1:-1, 1:-1]), (1, 1, 1, 1), value=RIM_SHARE)
        return shares * self.is_checked
