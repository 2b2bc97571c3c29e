"""The template mixture in plain PyTorch: the definition."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.ops.numerics import safe_log


def mixture_components(
    size: tuple[int, int],
    templates: Float[Tensor, "batch parts channels rows columns"],
    alpha: Float[Tensor, "batch parts channels rows columns"],
    lookups: Float[Tensor, "batch parts 2 3"],
    presence: Float[Tensor, "batch parts"],
    background_mean: Float[Tensor, "batch channels"],
    background_logit: Float[Tensor, "batch channels"],
) -> tuple[Tensor, Tensor]:
    """Means and log weights, each [batch, parts + 1, channels, height, width]; background last."""
    batch, parts, channels = templates.shape[:3]
    x, y = (
        torch.linspace(-1, 1, n, dtype=lookups.dtype, device=lookups.device) for n in size[::-1]
    )
    points = F.pad(torch.cartesian_prod(y, x).flip(1), (0, 1), value=1.0)
    grid = (lookups.flatten(0, 1) @ points.T).mT.unflatten(1, size)
    maps = torch.cat([templates, alpha], 2).flatten(0, 1)
    warped = F.grid_sample(maps, grid, align_corners=True).unflatten(0, (batch, parts))
    means, logits = warped.split(channels, 2)
    logits = logits + safe_log(presence)[..., None, None, None]

    def with_background(components: Tensor, value: Tensor) -> Tensor:
        return torch.cat([components, value[:, None, :, None, None].expand(-1, 1, -1, *size)], 1)

    log_weights = with_background(logits, background_logit).log_softmax(1)
    return with_background(means, background_mean), log_weights


def likelihood_reference(
    images: Float[Tensor, "batch channels height width"],
    templates: Tensor,
    alpha: Tensor,
    lookups: Tensor,
    presence: Tensor,
    background_mean: Tensor,
    background_logit: Tensor,
    std: float,
) -> Float[Tensor, " batch"]:
    """The image likelihood of Kosiorek and others (2019), as their code computes it."""
    size = images.shape[2], images.shape[3]
    with torch.autocast(images.device.type, enabled=False):
        means, log_weights = mixture_components(
            size, templates, alpha, lookups, presence, background_mean, background_logit
        )
        errors = (images[:, None] - means) / std
        per_pixel = (log_weights - 0.5 * errors.square()).logsumexp(1)
        return (per_pixel - math.log(std * math.sqrt(2 * math.pi))).sum((1, 2, 3))
