"""How any model's scores and embeddings change when its inputs are disturbed."""

from collections.abc import Iterator
from typing import Any

import torch

from partwhole.evaluation.equivariance import following, separation
from partwhole.figures import Chart
from partwhole.seeding import seeded
from partwhole.tasks.base import Evaluation, Metrics
from partwhole.tasks.passes import Pass

FEWEST_TO_FOLLOW, ITEMS_FOR_CHARTS = 8, 300


def disturbed(held: Pass, most: int = 1000) -> Evaluation:
    """The `curves`, and the measures of equivariance, on some of the items."""
    some = held.sample(most)
    with torch.no_grad(), seeded(0, device=held.source.device):
        return {"disturbed": len(some.source), **_equivariance(some), "curves": _curves(some)}


def charts(held: Pass) -> Iterator[Chart]:
    some = held.sample(ITEMS_FOR_CHARTS)
    caption = f"Measured on {len(some.source):,} held-out {some.source.kind.noun}."
    for name, curve in _curves(some).items():
        series = {curve["metric"]: (curve["amounts"], curve["values"])}
        yield Chart(f"Under {name}", caption, curve["unit"], curve["metric"], series)


def _curves(still: Pass) -> dict[str, dict[str, Any]]:
    task, inputs, found = still.model.task, still.source.inputs(), {}
    for name, (disturb, unit, amounts, _) in task.disturbances.items():
        scores = [task.steadiness(still, still.instead(disturb(inputs, each))) for each in amounts]
        metrics, values = zip(*scores, strict=True)
        found[name] = {
            "unit": unit,
            "amounts": [*amounts],
            "metric": metrics[0],
            "values": [*values],
        }
    return found


def _equivariance(still: Pass) -> Metrics:
    """Whether the embedding follows each movement, and the best score ignores it.

    NAME_pose_r2            see `evaluation.equivariance.following`
    NAME_presence_change    the mean absolute change of the best score, over its mean
    rearranged_auc          how well the best score tells real items from rearranged ones
    """
    task, kind, inputs = still.model.task, still.source.kind, still.source.inputs()
    best = still.scores.topk(task.labels_each or 1) if task.labels else None
    measures = {}
    for name, move in kind.movements.items():
        moved, amounts = move(inputs)
        after = still.instead(moved).inferred
        if len(inputs) >= FEWEST_TO_FOLLOW:
            measures[f"{name}_pose_r2"] = following(
                after.embedding - still.inferred.embedding, amounts
            )
        if best is not None:
            change = (after.scores.gather(1, best.indices) - best.values).abs().mean()
            measures[f"{name}_presence_change"] = float(
                change / best.values.mean().clamp_min(1e-12)
            )
    if best is not None and (rearranged := kind.rearranged(inputs)) is not None:
        false = still.instead(rearranged).scores.topk(task.labels_each or 1).values
        measures["rearranged_auc"] = separation(best.values.mean(1), false.mean(1))
    return measures
