"""How well a checker tells faulty pieces from good ones, and faulty pixels from the others."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import natural_order
from partwhole.data.layouts.ground_truth import GroundTruth
from partwhole.data.readers.images import read_pixels
from partwhole.errors import Unreadable
from partwhole.evaluation import decisions
from partwhole.tasks.base import Evaluation
from partwhole.tasks.check.inspecting import Inspection

LONGEST_COMPARED, LEVELS = 512, 2**14


def _area(scores: Tensor, is_faulty: Tensor) -> float:
    return float(decisions.areas(torch.ones(1, len(scores)).double(), scores, is_faulty)[0])


def measured(held: Inspection, faults: Sequence[str | None], threshold: float) -> Evaluation:
    scores, bag = held.inspected.scores, held.inspected.bag
    is_faulty = torch.tensor([fault is not None for fault in faults])
    weights, is_flagged = (
        decisions.bootstrap_weights([i.group for i in held.source.items]),
        scores.double() > threshold,
    )
    results: Evaluation = {}
    if has_both := bool(is_faulty.any() and not is_faulty.all()):
        areas = decisions.mean_areas(weights, scores[:, None], is_faulty[:, None])
        results |= {name: value for name, value in areas.items() if name.startswith("roc_auc")}
    results |= decisions.share("false_alarms", weights, is_flagged, among=~is_faulty)
    results |= decisions.share("misses", weights, ~is_flagged, among=is_faulty)
    results |= _pixel_area(held, is_faulty) | {"threshold": threshold}
    if has_both and bag is not None:
        results["baselines"] = {"bag_of_patches": _area(bag, is_faulty)}
    return results | {"faults": by_kind(scores, faults, threshold)}


def by_kind(
    scores: Tensor, faults: Sequence[str | None], threshold: float
) -> dict[str, Evaluation]:
    kinds, is_good = dict[str, Evaluation](), torch.tensor([fault is None for fault in faults])
    for kind in sorted({fault for fault in faults if fault}, key=natural_order):
        is_own = torch.tensor([fault == kind for fault in faults])
        own = scores[is_own].double()
        kinds[kind] = {"count": len(own), "misses": float((own <= threshold).double().mean())}
        if is_good.any():
            kinds[kind]["roc_auc"] = _area(scores[is_own | is_good], is_own[is_own | is_good])
    return kinds


def _pixel_area(held: Inspection, is_faulty: Tensor) -> dict[str, float]:
    """Over the good pictures and those that have a mask, from the pixels at each level."""
    truth, items = GroundTruth(), held.source.items
    masks = [
        truth.masks_of(item.content) if faulty and isinstance(item.content, Path) else []
        for item, faulty in zip(items, is_faulty.tolist(), strict=True)
    ]
    counts = torch.zeros(2 * LEVELS, dtype=torch.long)
    for at, own in enumerate(masks if any(masks) else ()):
        if own or not is_faulty[at]:
            heat = held.heat_map(at, LONGEST_COMPARED)
            marks = torch.zeros_like(heat, dtype=torch.bool)
            for path in own:
                marks |= F.interpolate(_marks(path), heat.shape, mode="nearest-exact")[0, 0] > 0
            levels = (LEVELS * (0.5 + heat.atan() / torch.pi)).long().clamp(
                0, LEVELS - 1
            ) + LEVELS * marks
            counts += levels.flatten().bincount(minlength=2 * LEVELS)
    if not (counts[:LEVELS].any() and counts[LEVELS:].any()):
        return {}
    (places,) = counts.nonzero().T
    area, _ = decisions.areas(counts[None, places].double(), places % LEVELS, places >= LEVELS)
    return {"pixel_auc": float(area)}


def _marks(path: Path) -> Tensor:
    """Any level but black marks a fault. A JPEG's ripples do not."""
    try:
        levels = read_pixels(path).max(2)
    except (OSError, ValueError) as error:
        raise Unreadable("The ground truth", {str(path): str(error)}) from error
    least = levels.max() / 2 if path.suffix.lower() in (".jpg", ".jpeg") else 0
    return torch.from_numpy(np.ascontiguousarray(levels > least)).float()[None, None]
