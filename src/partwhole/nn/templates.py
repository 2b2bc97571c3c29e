"""Drawing an image from parts."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.geometry import invert
from partwhole.nn.decoder import mlp
from partwhole.ops import Backend, template_log_likelihood
from partwhole.ops.numerics import widened
from partwhole.ops.templates.reference import mixture_components


class Parts(NamedTuple):
    pose: Float[Tensor, "batch parts 2 3"]
    """From the template to the image."""
    presence: Float[Tensor, "batch parts"]
    features: Float[Tensor, "batch parts features"]
    """What the part knows besides its pose. They colour its template."""


class TemplateDecoder(nn.Module):
    """An image as a mixture, at each pixel, of a background and of each part's warped template.

    Kosiorek, Sabour, Teh and Hinton (2019). A template is σ(logits) σ(MLP(features)), and it has an
    alpha map of mixing logits. If `coupled` there is no alpha: brighter components weigh more, at a
    learned temperature, and clamps stand in for the sigmoids.
    """

    def __init__(
        self,
        parts: int,
        features: int,
        channels: int = 1,
        size: int = 11,
        *,
        std: float = 1.0,
        alpha_gain: float = 1.0,
        coupled: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.std, self.alpha_gain, self.backend = std, alpha_gain, backend
        self.logits = nn.Parameter(_orthogonal_patterns(parts, channels, size))
        self.colour = mlp(features, 32, channels)
        self.background = nn.Parameter(torch.empty(1).uniform_(-math.sqrt(3), math.sqrt(3)))
        self.coupled = coupled
        if coupled:
            self.temperature = nn.Parameter(torch.zeros(1))
        else:
            self.alpha = nn.Parameter(torch.zeros(parts, 1, size, size))
            self.background_logit = nn.Parameter(torch.zeros(1))

    def templates(
        self, features: Float[Tensor, "batch parts features"]
    ) -> Float[Tensor, "batch parts channels size size"]:
        colour: Tensor = self.colour(features)[..., None, None]
        if self.coupled:
            return self.logits.clamp(0, 1) * (colour + 0.99).clamp(0, 1)
        return self.logits.sigmoid() * colour.sigmoid()

    def _mixture(self, parts: Parts) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
        templates, background = self.templates(parts.features), self.background.sigmoid()
        if self.coupled:
            temperature = F.softplus(self.temperature + 0.5) + 1e-4
            alpha, logit = templates / temperature, background / temperature
        else:
            alpha, logit = self.alpha_gain * self.alpha, F.softplus(self.background_logit)
        return templates, alpha, invert(widened(parts.pose)), parts.presence, background, logit

    def forward(
        self, images: Float[Tensor, "batch channels height width"], parts: Parts
    ) -> Float[Tensor, " batch"]:
        """The log-likelihood of each image."""
        return template_log_likelihood(
            images, *self._mixture(parts), self.std, backend=self.backend
        )

    def components(self, parts: Parts, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """Means and weights, each [batch, parts + 1, channels, height, width]; background last."""
        templates, alpha, lookups, presence, background, logit = self._mixture(parts)
        planes = len(templates), templates.shape[2]
        alpha = alpha.expand_as(templates)
        background = background.expand(planes)
        logit = logit.expand(planes)
        means, log_weights = mixture_components(
            size, templates, alpha, lookups, presence, background, logit
        )
        return means, log_weights.exp()


def _orthogonal_patterns(parts: int, channels: int, size: int) -> Tensor:
    """Rows of an orthogonal matrix, rescaled together to the range 0 to 1."""
    count = channels * size * size
    rows = torch.linalg.qr(torch.rand(*[max(count, parts)] * 2)).Q[:parts, :count]
    scaled: Tensor = (rows - rows.min()) / (rows.max() - rows.min()).clamp_min(1e-8)
    return scaled.reshape(parts, channels, size, size).contiguous()
