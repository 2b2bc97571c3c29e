"""Holding the objects that were found against those that are there.

An object is a row: its class's index, x, y, angle in degrees and scale. What is unknown is NaN.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Objects = NDArray[np.float64]


def counting(found: Sequence[Objects], truth: Sequence[Objects], classes: int) -> dict[str, float]:
    """An object of the wrong class is two miscounts: one too many, and one too few."""
    got, wanted = (
        np.array([np.bincount(own[:, 0].astype(int), minlength=classes) for own in scenes])
        for scenes in (found, truth)
    )
    return {
        "miscounts": int(abs(got - wanted).sum()),
        "objects": int(wanted.sum()),
        "count_accuracy": float((got == wanted).all(1).mean()),
    }


def paired(found: Objects, truth: Objects, reaches: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each that was found, best first, the nearest free one of its class in reach, or -1."""
    partners, is_free = np.full(len(found), -1), np.ones(len(truth), bool)
    for at, (label, x, y, _, scale) in enumerate(found if len(truth) else ()):
        distances = np.hypot(truth[:, 1] - x, truth[:, 2] - y)
        distances[~is_free | (truth[:, 0] != label)] = np.inf
        if distances.min() <= reaches[int(label)] * scale:
            partners[at] = nearest = distances.argmin()
            is_free[nearest] = False
    return partners


def f1(right: float, found: float, there: float) -> float:
    return 2 * right / (found + there) if found + there else 1.0


def posing(
    found: Sequence[Objects],
    truth: Sequence[Objects],
    reaches: NDArray[np.float64],
    symmetry: NDArray[np.int64],
) -> dict[str, float]:
    """The errors are medians over the pairs. Angles that a class's symmetry equates are equal."""
    pairs = []
    for own, true in zip(found, truth, strict=True):
        partners = paired(own, true, reaches)
        pairs.append(np.stack([own[partners >= 0], true[partners[partners >= 0]]]))
    got, wanted = np.concatenate(pairs, 1)
    right, called, there = len(got), sum(map(len, found)), sum(map(len, truth))
    folds = symmetry[got[:, 0].astype(int)]
    period = 360 / folds.clip(1)
    errors = {
        "position_error": np.hypot(*(got - wanted)[:, 1:3].T),
        "angle_error": abs((got[:, 3] - wanted[:, 3] + period / 2) % period - period / 2)[
            folds > 0
        ],
        "scale_error": abs(got[:, 4] / wanted[:, 4] - 1),
    }
    return {
        "f1": f1(right, called, there),
        "precision": right / called if called else 1.0,
        "recall": right / there if there else 1.0,
    } | {name: float(np.nanmedian(e)) for name, e in errors.items() if np.isfinite(e).any()}
