"""The losses of capsule classifiers."""

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor


def class_mask(targets: Tensor, shape: tuple[int, int]) -> Tensor:
    """Class indices [batch], or marks [batch, classes], as marks."""
    if targets.shape == shape:
        return targets
    if targets.shape == shape[:1] and not targets.is_floating_point():
        return F.one_hot(targets.long(), shape[1])
    raise ValueError(
        f"Expected integer class indices {list(shape[:1])} or marks {list(shape)}, "
        f"but got {targets.dtype} {list(targets.shape)}."
    )


def margin_loss(
    lengths: Float[Tensor, "batch classes"],
    targets: Tensor,
    *,
    present: float = 0.9,
    absent: float = 0.1,
    absent_weight: float = 0.5,
) -> Float[Tensor, ""]:
    """Σ_j T_j max(0, 0.9 - |v_j|)² + 0.5 (1 - T_j) max(0, |v_j| - 0.1)², averaged over the batch.

    Equation 4 of Sabour, Frosst and Hinton (2017). Classes do not compete, so several can be
    present: `targets` holds class indices [batch], or zeros and ones [batch, classes].
    """
    if lengths.ndim != 2:
        raise ValueError(
            f"lengths must be [batch, classes], but got {list(lengths.shape)}. "
            "Take capsule_length of the capsules first."
        )
    marks = class_mask(targets, (lengths.shape[0], lengths.shape[1])).to(lengths.dtype)
    too_short = (present - lengths).relu().square()
    too_long = (lengths - absent).relu().square()
    return (marks * too_short + absent_weight * (1 - marks) * too_long).sum(1).mean()


def spread_loss(
    activations: Float[Tensor, "batch classes"], targets: Tensor, margin: float = 0.9
) -> Float[Tensor, ""]:
    """Σ over wrong classes j of max(0, margin - (a_target - a_j))², averaged over the batch.

    Equation 3 of Hinton, Sabour and Frosst (2018). `targets` holds class indices.
    """
    marks = class_mask(targets, (activations.shape[0], activations.shape[1])).to(activations.dtype)
    lead = (activations * marks).sum(1, keepdim=True) - activations
    return ((1 - marks) * (margin - lead).relu().square()).sum(1).mean()


def reconstruction_loss(
    redrawn: Float[Tensor, "batch *shape"], originals: Float[Tensor, "batch *shape"]
) -> Float[Tensor, ""]:
    """Squared error, summed over pixels and averaged over the batch. The paper weighs it 0.0005."""
    return F.mse_loss(redrawn, originals, reduction="sum") / len(originals)
