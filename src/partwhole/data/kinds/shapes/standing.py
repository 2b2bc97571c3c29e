"""Whether the shapes of each class share an orientation, and giving them one if they do not."""

from itertools import product

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data.source import Source
from partwhole.geometry.space import Rotations, cube_rotations, rotated

LEAST_LIKENESS = 0.2
ROUND = 0.1
"""Moments of less than this size say nothing of how a shape lies."""
CELLS, SEEDS, ROUNDS = 6, 8, 6


def share_an_orientation(shapes: Source, classes: Tensor) -> bool:
    return likeness_of_orientation(shapes, classes) >= LEAST_LIKENESS


def likeness_of_orientation(shapes: Source, classes: Tensor) -> float:
    """How well the moments of two shapes of a class agree, as they lie: 1 at most.

    The second moments without their trace, and the third, average to zero over all turns, and over
    the quarter turns too. Without two shapes of one class, or for balls, it is near 1.
    """
    moments = torch.cat([_moments(batch.inputs[..., :3]).cpu() for batch in shapes.batches()])

    def over_pairs(rows: Tensor) -> Tensor:
        sums = rows.new_zeros(int(classes.max()) + 1, rows.shape[1]).index_add(0, classes, rows)
        return ((sums[classes] - rows) * rows).sum(1).div(others.clamp_min(1)).sum()

    others = classes.bincount()[classes] - 1
    floor = ROUND**2 * (others > 0).sum().clamp_min(1)
    sizes = moments.norm(dim=1, keepdim=True)
    signed = (over_pairs(moments) + floor) / (over_pairs(sizes) + floor)
    # Plates and rods about one axis cancel in that, but agree on which axis is the odd one.
    odd = moments[:, [0, 4, 8]].abs()
    odd = odd - odd.mean(1, keepdim=True)
    unsigned = over_pairs(odd) / over_pairs(odd.norm(dim=1, keepdim=True)).clamp_min(1e-12)
    return float(signed.maximum(unsigned / 2))


def _moments(points: Float[Tensor, "batch points 3"]) -> Tensor:
    points = points / points.square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt()
    squares = (points[..., None] * points[:, :, None]).flatten(2)
    second = squares.mean(1) - torch.eye(3).to(points).flatten() / 3
    return torch.cat([second, (squares.mT @ points).flatten(1) / points.shape[1]], 1)


def stand_alike(shapes: Source, classes: Tensor, axes: Rotations) -> Rotations:
    """For each shape, the way to stand on its axes that makes it most like its class."""
    grids = [_grid(rotated(b.inputs[..., :3], axes[b.indices])).cpu() for b in shapes.batches()]
    everyone, cube, poses = torch.cat(grids), cube_rotations(), torch.zeros_like(classes)
    # Where each cell goes under each pose.
    cells = torch.tensor([*product(range(CELLS), repeat=3)]) - (CELLS - 1) / 2
    moves = (cells @ cube.mT + (CELLS - 1) / 2).long() @ torch.tensor([CELLS**2, CELLS, 1])
    for label in classes.unique():
        own = everyone[classes == label]
        trials = [_congealed(own, seed, moves) for seed in own[:SEEDS]]
        poses[classes == label] = max(trials, key=lambda trial: trial[0])[1]
    return cube[poses].to(axes) @ axes


def _grid(points: Float[Tensor, "batch points 3"]) -> Float[Tensor, "batch cells"]:
    """The root of the share of the points in each cell, with soft borders.

    The cells fill the shape's own box, since its proportions vary more than its build does.
    """
    low, high = points.amin(1, keepdim=True), points.amax(1, keepdim=True)
    points = (2 * points - low - high) / (high - low + 0.2)
    gaps = points[..., None] - torch.linspace(-0.85, 0.85, CELLS).to(points)
    x, y, z = (-(gaps / 0.25).square()).softmax(3).unbind(2)
    counts = (x[..., None] * y[:, :, None]).flatten(2).mT @ z
    return F.normalize(counts.flatten(1).sqrt(), dim=1)


def _congealed(grids: Tensor, template: Tensor, moves: Tensor) -> tuple[float, Tensor]:
    """Match each grid to the template and average them into the next. Gives the fit and poses."""
    for _ in range(ROUNDS):
        fits, poses = (grids @ template[moves].T).max(1)
        template = torch.zeros_like(grids).scatter(1, moves[poses], grids).mean(0)
    return float(fits.mean()), poses
