"""Measuring how well images are redrawn at a new pose, and whether poses follow."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from partwhole.data import Source
from partwhole.evaluation.equivariance import pose_measures
from partwhole.models.tae.pairs import draw_pairs, moved_poses
from partwhole.tasks import Evaluation, Metrics, Pass, Task, TrainingSplit


@dataclass(frozen=True)
class Redraw(Task):
    def validate(self, held: Pass) -> Metrics:
        ratios, observed = observe(held.model, held.source.sample(1000))
        return {
            "error_ratio": ratios["error_ratio"],
            "pose_r2": pose_measures(*observed)["pose_r2"],
        }

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        ratios, observed = observe(held.model, held.source)
        beyond = observe(held.model, held.source, beyond=True)[0]["error_ratio"]
        return ratios | {"beyond_error_ratio": beyond} | pose_measures(*observed)


def observe(model: Any, source: Source, *, beyond: bool = False) -> tuple[Metrics, list[Tensor]]:
    """The error ratios, and the arguments of `pose_measures`."""
    errors, observed = torch.zeros(3, dtype=torch.float64), []
    for batch in source.batches():
        inputs, targets, transformations = draw_pairs(model.family, batch, beyond=beyond)
        (before, present), (after, still_present) = map(model.recognise, (inputs, targets))
        due = moved_poses(model.family, before, transformations)
        shuffled = moved_poses(model.family, before, transformations.roll(1, 0))
        guesses = inputs, model.draw(due, present), model.draw(shuffled, present)
        errors += torch.stack([(guess - targets).square().sum() for guess in guesses]).cpu()
        observed.append([before, after, due, present, still_present])
    ours, mismatched = (errors[1:] / errors[0].clamp_min(1e-12)).tolist()
    columns = [torch.cat(column).cpu() for column in zip(*observed, strict=True)]
    return {"error_ratio": ours, "shuffled_error_ratio": mismatched}, columns
