"""How well poses follow a transformation, while presences stay."""

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.evaluation.decisions import areas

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


def following(changes: Float[Tensor, "items dim"], amounts: Float[Tensor, " items"]) -> float:
    """R² of the amount of a movement, read from the change that it makes in an embedding.

    Ridge regression learns on one half of the items and is scored on the other, both ways. It is 1
    where poses follow the movement linearly, and 0 where the embedding ignores it.
    """
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import cross_val_predict

    x, y = changes.double().numpy(), amounts.double().numpy()
    if (energy := (x**2).sum(1).mean()) == 0:
        return 0.0
    halves = [(range(first, len(x), 2), range(1 - first, len(x), 2)) for first in (0, 1)]
    ridge = RidgeCV([energy * 10.0**power for power in range(-3, 3)])
    errors = cross_val_predict(ridge, x, y, cv=[(list(a), list(b)) for a, b in halves]) - y
    return max(float(1 - (errors**2).mean() / y.var()), 0.0)


def separation(real: Float[Tensor, " items"], false: Float[Tensor, " items"]) -> float:
    """The chance that a real item scores above a false one: ½ if the score cannot tell."""
    scores = torch.cat([real, false])
    is_real = torch.arange(len(scores)) < len(real)
    return float(areas(torch.ones(1, len(scores)).double(), scores, is_real)[0])
