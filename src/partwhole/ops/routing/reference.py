"""Dynamic routing in plain PyTorch: the definition."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.ops.squash.reference import squash_reference


def without_absent(poses: Tensor, presence: Tensor) -> Tensor:
    """Padding may hold anything, even NaN."""
    return poses.masked_fill(presence[..., None] == 0, 0)


def shortened(poses: Tensor, presence: Tensor | None) -> Tensor:
    return poses if presence is None else without_absent(poses, presence) * presence[..., None]


def routing_reference(
    poses: Float[Tensor, "batch parts part_dim"],
    weight: Float[Tensor, "parts wholes whole_dim part_dim"],
    bias: Float[Tensor, "wholes whole_dim"],
    iterations: int,
    leaky: bool,
    detach: bool,
    prior: Float[Tensor, "parts wholes"] | None = None,
    presence: Float[Tensor, "batch parts"] | None = None,
) -> tuple[Float[Tensor, "batch wholes whole_dim"], Float[Tensor, "batch parts wholes"]]:
    """Procedure 1 of Sabour, Frosst and Hinton (2017). Returns the wholes and the couplings.

    vote[i, j]     = W[i, j] @ pose[i]
    coupling[i, :] = presence[i] softmax(logit[i, :])        over the wholes
    whole[j]       = squash(Σ_i coupling[i, j] vote[i, j] + bias[j])
    logit[i, j]   += vote[i, j] · whole[j]                   except in the last iteration
    """
    with torch.autocast(poses.device.type, enabled=False):
        poses = poses if presence is None else without_absent(poses, presence)
        # One product batched over parts: the weight is never copied for each sample.
        votes = torch.einsum("ijdk,bik->bjid", weight, poses).contiguous()
        logits = votes.new_zeros(votes.shape[:3]) + (0 if prior is None else prior.T)
        for remaining in reversed(range(iterations)):
            if leaky:  # An extra whole, whose logit stays zero and whose share is dropped.
                couplings = F.pad(logits, (0, 0, 0, 1)).softmax(1)[:, :-1]
            else:
                couplings = logits.softmax(1)
            if presence is not None:
                couplings = couplings * presence[:, None]
            wholes = squash_reference(couplings[:, :, None] @ votes + bias[:, None])
            if remaining:
                agreement = (wholes @ votes.mT)[:, :, 0]
                logits = logits + (agreement.detach() if detach else agreement)
    return wholes[:, :, 0], couplings.mT


def single_product(
    poses: Tensor,
    weight: Tensor,
    bias: Tensor,
    leaky: bool,
    prior: Tensor | None,
    presence: Tensor | None,
) -> Float[Tensor, "batch wholes whole_dim"]:
    """One iteration, whose couplings are the same for every sample: a linear map, then squash."""
    with torch.autocast(poses.device.type, enabled=False):
        poses = shortened(poses, presence)
        if prior is None:
            poses = poses / (weight.shape[1] + leaky)
        else:
            couplings = F.pad(prior, (0, int(leaky))).softmax(1)[:, : weight.shape[1]]
            weight = weight * couplings[..., None, None]
        if not poses.is_cpu or torch.compiler.is_compiling():
            return squash_reference(torch.einsum("bik,ijdk->bjd", poses, weight) + bias)
        # The same product, taken part by part so that the weight is read in place, not copied.
        columns = poses.permute(1, 2, 0).contiguous()
        total = torch.addbmm(bias.reshape(-1, 1), weight.flatten(1, 2), columns)
        return squash_reference(total.T.unflatten(1, bias.shape))
