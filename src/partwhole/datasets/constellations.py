"""The constellations of Kosiorek and others (2019): two squares and a triangle, as bare points."""

import numpy as np

from partwhole.data import Array, Item
from partwhole.data.layouts.arrays import array_items

SQUARE = [(1, 1), (1, 3), (3, 1), (3, 3)]
TRIANGLE = [(1, 2), (3, 1), (3, 3)]
CORNERS = np.array([*SQUARE, *SQUARE, *TRIANGLE], float)
SHAPES = np.repeat([0, 1, 2], [4, 4, 3])


def generate_constellations(count: int, seed: int) -> tuple[Array, Array]:
    """Sets [count, 11, 3] of (x, y, present) in random order, and each point's shape [count, 11].

    Each shape is present half the time, at p' = s Rot(θ) p + t / s, with θ within ±90°, s from 1
    to 4, and t from 0 to 24 on both axes.
    """
    random = np.random.default_rng(seed)
    angle = random.uniform(-np.pi / 2, np.pi / 2, (count, 3))[:, SHAPES]
    scale = random.uniform(1, 4, (count, 3))[:, SHAPES]
    shift = random.uniform(0, 24, (2, count, 3))[..., SHAPES]
    present = (random.random((count, 3)) < 0.5)[:, SHAPES]
    x, y = CORNERS.T
    turned = np.stack(
        [np.cos(angle) * x - np.sin(angle) * y, np.sin(angle) * x + np.cos(angle) * y]
    )
    sets = np.stack([*(scale * turned + shift / scale), present], -1)
    order = random.permuted(np.tile(np.arange(len(SHAPES)), (count, 1)), axis=1)
    return np.take_along_axis(sets, order[..., None], 1).astype(np.float32), SHAPES[order]


def read_constellations() -> list[Item]:
    arrays = {}
    for seed, (split, count) in enumerate({"train": 100_000, "val": 3_000, "test": 10_000}.items()):
        arrays[f"x_{split}"], arrays[f"y_{split}"] = generate_constellations(count, seed)
    return array_items(arrays, "constellations")
