"""EM routing in plain PyTorch: Procedure 1 of Hinton, Sabour and Frosst (2018).

Between rounds, a whole is a row of its mean, its precision and one logit. A round shares each part
by softmax(logit - Σ precision gap²), where gap = vote - mean, and gives each whole a row of the
sums of weight * (gap, gap², 1). Gaps from the last mean keep digits that squared votes would lose.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

Activate: TypeAlias = Callable[[int, Tensor, Tensor], Tensor]
Sums: TypeAlias = Tensor
Votes = Float[Tensor, "batch places types seen size"]
Wiring = Int[Tensor, "places seen"]

EPSILON = 1e-7


class Gaussians(NamedTuple):
    mean: Float[Tensor, "batch places types size"]
    logit: Float[Tensor, "batch places types"]
    """Its sigmoid is the activation."""


def cast_votes(poses: Tensor, weight: Tensor, wiring: Wiring, offsets: Tensor | None) -> Votes:
    """V[i, j] = M[i] W[i, j], flattened."""
    seen = poses[:, wiring.reshape(wiring.shape[0], -1, weight.shape[0])]
    votes = torch.einsum("bpnsrk,sjkd->bpjnsrd", seen, weight).flatten(5).flatten(3, 4)
    return votes.contiguous() if offsets is None else votes + offsets


def shared_out(
    logits: Float[Tensor, "batch places types seen"], wiring: Wiring, parts: int
) -> Tensor:
    """The softmax over all the wholes, at every place, that see one part."""
    owners = wiring.flatten().expand(logits.shape[0], -1)

    def over_wholes(values: Tensor, start: float, how: str) -> Tensor:
        totals = values.new_full((values.shape[0], parts), start)
        totals = totals.scatter_reduce(1, owners, values.flatten(1), how)
        return totals[:, wiring][:, :, None]

    raised = (logits - over_wholes(logits.detach().amax(2), -torch.inf, "amax")).exp()
    return raised / over_wholes(raised.sum(2), 0, "sum")


def reference_round(
    votes: Votes,
    presence: Float[Tensor, "batch parts"],
    wiring: Wiring,
    wholes: Tensor,
    couplings: list[Tensor] | None = None,
) -> Sums:
    mean, precision, logit = wholes.split([votes.shape[4], votes.shape[4], 1], 3)
    gaps = votes - mean[..., None, :]
    squares = gaps * gaps
    logits = logit - (precision[..., None, :] @ squares.mT)[..., 0, :]
    shares = shared_out(logits, wiring, presence.shape[1])
    if couplings is not None:
        couplings.append(shares.mT)
    weights = (shares * presence[:, wiring][:, :, None])[..., None, :]
    return torch.cat([weights @ gaps, weights @ squares, weights.sum(4, keepdim=True)], 4)[
        ..., 0, :
    ]


def expectation_maximisation(
    one_round: Callable[[Tensor], Sums],
    wholes: Tensor,
    activate: Activate,
    iterations: int,
    *,
    floor: float = 5e-4,
    sharpness: float = 1.0,
    detach: bool = False,
) -> Gaussians:
    """Start from `wholes` of zeros, which share each part uniformly.

        w[i, j] = R[i, j] a[i]                        m[j] = Σ_i w[i, j] + ε
        μ[j]    = Σ_i w[i, j] V[i, j] / m[j]          σ²[j] = Σ_i w[i, j] (V[i, j] - μ[j])² / m[j]
        R[i, :] = softmax(log a[j] + sharpness * log Normal(V[i, j]; μ[j], σ²[j] + floor))

    The floor keeps a whole with one part finite. With `detach`, gradients skip the earlier rounds.
    """
    size = wholes.shape[3] // 2
    for iteration in range(1, iterations + 1):
        first, second, total = one_round(wholes).split([size, size, 1], 3)
        before, mass = wholes[..., :size], total + EPSILON
        moved = (first - EPSILON * before) / mass
        variance = ((second - moved * (2 * first - moved * total)) / mass).relu() + floor
        mean, logit = before + moved, activate(iteration, mass[..., 0], variance)
        if iteration < iterations:
            height = F.logsigmoid(logit) - sharpness / 2 * variance.log().sum(3)
            wholes = torch.cat([mean, sharpness / 2 / variance, height[..., None]], 3)
            wholes = wholes.detach() if detach else wholes
    return Gaussians(mean, logit)
