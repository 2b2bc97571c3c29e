"""Dynamic routing in plain PyTorch: the definition."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.ops.squash.reference import squash_reference


def routing_reference(
    poses: Float[Tensor, "batch parts part_dim"],
    weight: Float[Tensor, "parts wholes whole_dim part_dim"],
    bias: Float[Tensor, "wholes whole_dim"],
    iterations: int,
    leaky: bool,
    detach: bool,
) -> tuple[Float[Tensor, "batch wholes whole_dim"], Float[Tensor, "batch parts wholes"]]:
    """Procedure 1 of Sabour, Frosst and Hinton (2017). Returns the wholes and the couplings.

    vote[i, j]     = W[i, j] @ pose[i]
    coupling[i, :] = softmax(logit[i, :])                    over the wholes
    whole[j]       = squash(Σ_i coupling[i, j] vote[i, j] + bias[j])
    logit[i, j]   += vote[i, j] · whole[j]                   except in the last iteration
    """
    with torch.autocast(poses.device.type, enabled=False):
        # One product batched over parts: the weight is never copied for each sample.
        votes = torch.einsum("ijdk,bik->bjid", weight, poses).contiguous()
        logits = votes.new_zeros(votes.shape[:3])
        for remaining in reversed(range(iterations)):
            if leaky:  # An extra whole, whose logit stays zero and whose share is dropped.
                couplings = F.pad(logits, (0, 0, 0, 1)).softmax(1)[:, :-1]
            else:
                couplings = logits.softmax(1)
            wholes = squash_reference(couplings[:, :, None] @ votes + bias[:, None])
            if remaining:
                agreement = (wholes @ votes.mT)[:, :, 0]
                logits = logits + (agreement.detach() if detach else agreement)
    return wholes[:, :, 0], couplings.mT
