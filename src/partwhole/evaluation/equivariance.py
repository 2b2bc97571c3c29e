"""How well poses follow a transformation, while presences stay."""

import torch
from jaxtyping import Float
from torch import Tensor

Poses = Float[Tensor, "items capsules dim"]
Presences = Float[Tensor, "items capsules"]


def pose_measures(
    before: Poses, after: Poses, due: Poses, present_before: Presences, present_after: Presences
) -> dict[str, float]:
    """Compare each pose's change, `after - before`, with the change that is `due`.

    Every capsule of every item is one observation, weighted by both of its presences, because an
    absent capsule's pose means nothing. Poses are never averaged first, which would inflate R².

        pose_r2, pose_slope   one line through all entries, each centred on its own mean
        pose_error_ratio      |after - due| over |after - before|, as root mean squares
        presence_change       the mean absolute change, over the mean presence
    """
    weights = (present_before * present_after).double()[..., None]
    weights = weights / weights.sum().clamp_min(1e-300)

    def mean(values: Tensor) -> Tensor:
        return (weights * values).sum((0, 1))

    def ratio(top: Tensor, bottom: Tensor) -> float:
        return float(top.sum() / bottom.sum()) if bottom.sum() > 0 else 0.0

    moved, asked = (after - before).double(), (due - before).double()
    y, x = moved - mean(moved), asked - mean(asked)
    covariance = mean(x * y).sum()
    return {
        "pose_r2": ratio(covariance.square(), mean(x * x).sum() * mean(y * y).sum()),
        "pose_slope": ratio(covariance, mean(x * x)),
        "pose_error_ratio": ratio(mean((moved - asked).square()), mean(moved.square())) ** 0.5,
        "presence_change": ratio(
            torch.abs(present_after - present_before), (present_after + present_before) / 2
        ),
    }
