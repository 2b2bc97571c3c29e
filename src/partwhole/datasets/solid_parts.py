"""Generated solids as clouds, with the part of each point."""

import numpy as np

from partwhole.data import Array, Item
from partwhole.data.split_names import SplitName
from partwhole.datasets.solids import Solid, solids

TRAIN, TEST, POINTS = 2500, 500, 1024


def sample_solid(solid: Solid, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Points on the visible surface, about uniform by area, and the piece that each lies on."""
    rounded, centres, halves = solid.pieces.transpose(1, 0, 2)
    # Draw on the faces of each piece's box, then pull the points in along its round axes.
    shrinkage = np.array([1, 1, np.pi / 4, np.pi / 6])[rounded.sum(1).astype(int)]
    areas = (halves.prod(1) * shrinkage)[:, None] / halves
    piece, axis = np.divmod(random.choice(areas.size, 3 * count, p=areas.ravel() / areas.sum()), 3)
    unit = random.uniform(-1, 1, (len(piece), 3))
    unit[np.arange(len(piece)), axis] = random.choice([-1, 1], len(piece))
    curved = unit * rounded[piece]
    pull = abs(curved).max(1) / np.linalg.norm(curved, axis=1).clip(1e-12)
    points = centres[piece] + halves[piece] * (unit + curved * (pull[:, None] - 1))
    visible = np.ones(len(points), bool)
    for at, (curves, centre, half) in enumerate(solid.pieces):
        x, y, z = ((points - centre) / half).T ** 2
        within = (np.maximum(np.maximum(x, y), z) < 0.999) & (curves @ [x, y, z] < 0.999)
        visible &= ~within | (piece == at)
    kept = np.resize(np.flatnonzero(visible), count)
    return points[kept].astype(np.float32), piece[kept]


def read_solid_parts() -> list[Item]:
    """Upright and aligned, with labels such as "chair/leg". No solid is in both splits."""
    random, items = np.random.default_rng(3), []
    for at, solid in enumerate(solids(TRAIN + TEST, seed=2)):
        points, pieces = sample_solid(solid, POINTS, random)
        names = np.array([f"{solid.family}/{part}" for part in solid.parts], object)
        split: SplitName = "train" if at < TRAIN else "test"
        items.append(Item(at, points, solid.family, split, point_labels=names[pieces]))
    return items
