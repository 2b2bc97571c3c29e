"""Losses that shape a batch's object presences. Each depends on the whole batch."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.ops.numerics import safe_log


class Sparsity(NamedTuple):
    within: Float[Tensor, ""]
    """About the capsules of one example."""
    between: Float[Tensor, ""]
    """About one capsule over the examples."""


def prior_sparsity(presence: Float[Tensor, "batch objects"], classes: int) -> Sparsity:
    """An example should use objects / classes capsules, and a capsule batch / classes examples.

        within  = mean_b (Σ_k u_bk - K / C)²
        between = mean_k (Σ_b u_bk - B / C)²

    Minimise both. The second grows as B², so its weight belongs to one batch size.
    """
    batch, objects = presence.shape
    return Sparsity(
        (presence.sum(1) - objects / classes).square().mean(),
        (presence.sum(0) - batch / classes).square().mean(),
    )


def posterior_sparsity(mass: Float[Tensor, "batch objects"]) -> Sparsity:
    """Entropies, in nats, of the share of the parts that each object explains.

    Minimise `within`, so an example uses few capsules. Maximise `between`, so all are used.
    """

    def entropy(weights: Tensor) -> Tensor:
        shares = weights / (weights.sum(-1, keepdim=True) + 1e-8)
        return -(shares * safe_log(shares)).sum(-1)

    return Sparsity(entropy(mass).mean(), entropy(mass.sum(0)))


def agreement_loss(
    first: Float[Tensor, "batch dim"], second: Float[Tensor, "batch dim"], temperature: float = 0.3
) -> Float[Tensor, ""]:
    """Each view should pick out its partner among all the others, by cosine: the NT-Xent loss."""
    unit = F.normalize(torch.cat([first, second]).float(), dim=1, eps=1e-6)
    index = torch.arange(len(unit), device=unit.device)
    logits = (unit @ unit.T / temperature).masked_fill(index[:, None] == index, -torch.inf)
    return F.cross_entropy(logits, index.roll(len(first)))
