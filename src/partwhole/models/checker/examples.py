"""The parts of good pieces, and how far an image's parts are from those at their places."""

from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from partwhole.models.finder.cutouts import blurred
from partwhole.ops import Backend, match_nearby

Parts = Float[Tensor, "batch rows columns features"]
Maps = Float[Tensor, "batch rows columns"]

REACH, SHORTLIST, WORST_SHARE = 2, 24, 0.015
GROUP_BLUR, GROUP_WEIGHT, HEAT_BLUR = 1.5, 0.3, 0.5
NEVER = 1e9


class Distances(NamedTuple):
    parts: Maps
    """From each part to the nearest that a good piece has within `REACH` of its place."""
    groups: Maps
    """The same for groups of parts, which have no such slack, and so tell what has moved."""
    nearest: Int[Tensor, " batch"]
    """The example that explains the image best by itself."""


def worst(maps: Float[Tensor, "*batch rows columns"]) -> Float[Tensor, "*batch"]:
    """The mean of the highest few."""
    values = maps.flatten(-2)
    return values.topk(max(round(WORST_SHARE * values.shape[-1]), 1)).values.mean(-1)


def grouped(parts: Parts) -> Parts:
    """Blurred, on a grid of half the size."""
    return blurred(parts.movedim(3, 1), GROUP_BLUR)[..., ::2, ::2].movedim(1, 3)


def _root(costs: Tensor) -> Tensor:
    return costs.clamp_min(0).sqrt()


class Examples(nn.Module):
    """Features are whitened, and kept in 8 bits. The buffers grow with the examples."""

    centre: Tensor
    whitening: Tensor
    steps: Tensor
    """[2, features]: what one level of `parts` stands for, and of `groups`."""
    parts: Tensor
    groups: Tensor
    are_kin: Tensor
    """[examples, examples]: whether two are of one variant, so that their parts may be mixed."""
    usual: Tensor
    """[2, rows, columns]: the two distances of a good piece that is no example."""
    unit: Tensor
    """What a good piece usually scores before scaling."""
    is_checked: Tensor
    """Marks the cells that are not ignored."""

    def __init__(self, cells: tuple[int, int], features: int, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        parts = torch.zeros(1, *cells, features, dtype=torch.int8)
        buffers = {
            "centre": torch.zeros(features),
            "whitening": torch.eye(features),
            "steps": torch.ones(2, features),
            "parts": parts,
            "groups": parts[:, ::2, ::2].clone(),
            "are_kin": torch.ones(1, 1, dtype=torch.bool),
            "usual": torch.ones(2, *cells),
            "unit": torch.tensor(1.0),
            "is_checked": torch.ones(cells, dtype=torch.bool),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value)
        size_as_stored(self, "parts", "groups", "are_kin")

    def __len__(self) -> int:
        return len(self.parts)

    def whitened(self, features: Parts) -> Parts:
        return (features - self.centre) @ self.whitening

    def keep(self, parts: Parts) -> None:
        levels = []
        for step, own in zip(self.steps, (parts, grouped(parts)), strict=True):
            step.copy_(own.abs().amax((0, 1, 2)).clamp_min(1e-9) / 127)
            levels.append((own / step).round_().to(torch.int8).contiguous())
        self.parts, self.groups = levels

    def against(self, parts: Parts, chosen: Tensor) -> Float[Tensor, "batch chosen rows columns"]:
        """The distances to each of these examples alone."""
        costs, _ = match_nearby(parts, self.parts, self.steps[0], chosen, REACH, 0, self.backend)
        return _root(costs) * self.is_checked

    def forward(
        self, parts: Parts, barred: Bool[Tensor, "batch examples"] | None = None
    ) -> Distances:
        """The groups draw up a shortlist. Its best example names the variant, whose parts count."""
        every = torch.arange(len(self), device=parts.device).expand(parts.shape[0], -1)
        wide, _ = match_nearby(
            grouped(parts), self.groups, self.steps[1], every, 0, 0, self.backend
        )
        penalty = torch.zeros_like(wide[..., 0, 0]) if barred is None else NEVER * barred
        chosen = (
            (wide.mean((2, 3)) + penalty).topk(min(SHORTLIST, len(self)), largest=False).indices
        )
        near = self.against(parts, chosen)
        nearest = chosen.gather(
            1, (worst(near) + penalty.gather(1, chosen)).argmin(1, keepdim=True)
        )
        penalty = penalty + NEVER * ~self.are_kin[nearest[:, 0]]
        wide = _root((wide + penalty[..., None, None]).amin(1, keepdim=True))
        return Distances(
            (near + penalty.gather(1, chosen)[..., None, None]).amin(1),
            F.interpolate(wide, parts.shape[1:3], mode="bilinear")[:, 0],
            nearest[:, 0],
        )

    def anywhere(self, parts: Parts) -> Maps:
        """As a bag of patches has it: the distance to the nearest part, wherever that lay."""
        rows = parts.flatten(0, 2)
        least = torch.full_like(rows[:, 0], torch.inf)
        for some in self.parts.flatten(0, 2).split(2048):
            bag = some * self.steps[0]
            least = least.minimum(torch.addmm(bag.square().sum(1), rows, bag.T, alpha=-2).amin(1))
        distances = _root(least + rows.square().sum(1)).view(parts.shape[:3])
        return blurred(distances, HEAT_BLUR) * self.is_checked

    def heat(self, distances: Distances, usual: Tensor | None = None) -> Maps:
        """Places where good pieces vary more are allowed more. A good piece peaks at about 1."""
        usual_parts, usual_groups = (self.usual if usual is None else usual).unbind(-3)
        level = (usual_parts * self.is_checked).sum((-2, -1), keepdim=True) / self.is_checked.sum()
        heat = (distances.parts - (usual_parts - level) / 2) / level
        heat = heat + GROUP_WEIGHT * distances.groups / usual_groups
        return blurred(heat, HEAT_BLUR) * self.is_checked / self.unit


def size_as_stored(module: nn.Module, *names: str) -> None:
    """These buffers are to take their lengths from any state that is loaded."""
    module.register_load_state_dict_pre_hook(partial(_resize, names))


def _resize(
    names: tuple[str, ...], module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    for name in names:
        if (stored := state.get(prefix + name)) is not None:
            setattr(module, name, getattr(module, name).new_empty(stored.shape))
