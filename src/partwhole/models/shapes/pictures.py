"""Pictures of point clouds, and of how scores fall when clouds are disturbed."""

from collections.abc import Iterator
from itertools import product

import torch
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.data import Batch
from partwhole.figures import Sheet, palette
from partwhole.geometry.scenes import UPRIGHT, rotations

SIDE = 128


def draw(
    clouds: Float[Tensor, "batch points dim"], groups: Int[Tensor, "batch points"] | None = None
) -> Float[Tensor, "batch 3 height width"]:
    """Dots on white, from the front and above. Far points are paler."""
    clouds = clouds[..., :3].float().cpu()
    camera = rotations(*torch.tensor([35.0, 25.0, 0.0]).deg2rad()) @ torch.tensor(UPRIGHT)
    x, y, depth = (clouds @ camera.T).unbind(2)
    colours = palette(torch.zeros_like(x).long() if groups is None else groups.cpu())
    colours = colours.lerp(torch.ones(3), (0.25 + 0.35 * depth).clamp(0, 0.6)[..., None])
    column, row = (((SIDE - 3) * (0.5 + axis / 2)).long().clamp(0, SIDE - 3) for axis in (x, y))
    # Each pixel takes the nearest point that covers it, by its rank in depth.
    order = depth.argsort(1)
    shown = torch.full((len(clouds), SIDE * SIDE), clouds.shape[1])
    for down, across in product(range(3), repeat=2):
        shown.scatter_reduce_(1, (row + down) * SIDE + column + across, order.argsort(1), "amin")
    ranked = torch.nn.functional.pad(
        colours.take_along_dim(order[..., None], 1), (0, 0, 0, 1), value=1
    )
    return torch.unflatten(ranked.take_along_dim(shown[..., None], 1).mT, 2, (SIDE, SIDE))


def segmentations(batch: Batch, owners: Tensor | None) -> Iterator[Sheet]:
    rows = []
    for some in torch.arange(len(batch.inputs)).split(10):
        for name, labels in ("true", batch.labels), ("predicted", owners):
            assert labels is not None
            rows.append((name, draw(batch.inputs[some], labels[some])))
    yield Sheet("Segmentations", "Each part has a colour.", rows, side=88)
