"""EM routing: each whole is a Gaussian that is fitted to the votes of its parts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.em.fused import fused_round
from partwhole.ops.em.reference import (
    Activate,
    Gaussians,
    Sums,
    cast_votes,
    expectation_maximisation,
    reference_round,
)
from partwhole.ops.numerics import widened

__all__ = ["Activate", "Gaussians", "em_routing"]


def em_routing(
    poses: Float[Tensor, "batch parts rows part_dim"],
    presence: Float[Tensor, "batch parts"],
    weight: Float[Tensor, "slots types part_dim whole_dim"],
    activate: Activate,
    iterations: int = 3,
    backend: Backend = "auto",
    *,
    wiring: Int[Tensor, "places seen"] | None = None,
    offsets: Float[Tensor, "seen rows*whole_dim"] | None = None,
    couplings: list[Tensor] | None = None,
    **options: Any,
) -> Gaussians:
    """Fit a whole of each type at each place to the votes `pose @ weight` of the parts it sees.

    Args:
        poses: The parts' matrices. A vector capsule is a matrix of one row.
        presence: How active each part is, from 0 to 1.
        weight: The n-th part that a place sees takes the slot n % slots.
        activate: From the iteration, counted from 1, the mass [batch, places, types] and the
            variance [batch, places, types, rows * whole_dim], to each whole's logit.
        iterations: How often the wholes are fitted. With one, shares stay uniform.
        backend: "auto" runs the fused kernel wherever it can, and the reference elsewhere.
        wiring: The parts that each place sees. By default one place sees them all. A part is
            shared among all the wholes that see it, at every place.
        offsets: Constants added to the votes, for coordinate addition.
        couplings: A list to add each iteration's shares [batch, places, seen, types] to. The
            kernel never holds them, so the reference runs.
        **options: `floor`, `sharpness` and `detach`, of `expectation_maximisation`.
    """
    if wiring is None:
        wiring = torch.arange(poses.shape[1], device=poses.device)[None]
    if (poses.ndim, weight.ndim, wiring.ndim) != (4, 4, 2) or not (
        presence.shape == poses.shape[:2]
        and poses.shape[3] == weight.shape[2]
        and weight.numel() > 0
        and wiring.shape[1] % weight.shape[0] == 0
    ):
        raise ValueError(
            "Expected poses [batch, parts, rows, part_dim], presence [batch, parts], weight "
            "[slots, types, part_dim, whole_dim] and wiring [places, a multiple of slots], but got "
            f"{', '.join(str(list(t.shape)) for t in (poses, presence, weight, wiring))}."
        )
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, but got {iterations}.")
    dtype = torch.promote_types(widened(poses).dtype, weight.dtype)
    poses, presence, weight = poses.to(dtype), presence.to(dtype), weight.to(dtype)
    size = poses.shape[2] * weight.shape[3]
    offsets = None if offsets is None else offsets.detach().to(dtype)
    one_round: Callable[[Tensor], Sums]
    with torch.autocast(poses.device.type, enabled=False):
        if use_kernel(backend, poses, presence, weight) and couplings is None:
            parts = torch.cat([poses.flatten(2), presence[..., None]], 2)
            offsets = poses.new_zeros(wiring.shape[1], size) if offsets is None else offsets
            one_round = partial(fused_round, parts, weight, wiring, offsets)
        else:
            votes = cast_votes(poses, weight, wiring, offsets)
            one_round = partial(reference_round, votes, presence, wiring, couplings=couplings)
        blank = poses.new_zeros(poses.shape[0], wiring.shape[0], weight.shape[1], 2 * size + 1)
        return expectation_maximisation(one_round, blank, activate, iterations, **options)
