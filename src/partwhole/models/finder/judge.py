"""A second look at each whole that the votes propose, once it has been straightened."""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.geometry import compose, invert
from partwhole.geometry.frames import Frames, angle_of, frame, grid, scale_of
from partwhole.models.finder.cast import NOTHING
from partwhole.models.finder.stage import MAIN, Staged
from partwhole.nn.frames import Framed, standardised
from partwhole.ops import Backend, sample_frames

UNITS = 2.0, 2.0, 0.15, 0.1
"""Of a correction's x, y, angle and log scale."""
EMBEDDING = 128


class Verdicts(NamedTuple):
    classes: Float[Tensor, "wholes classes+1"]
    """Logits of what is centred in the frame, at whatever angle. The last is for nothing."""
    upright: Float[Tensor, " wholes"]
    """The logit that the frame's angle is right too."""
    corrections: Float[Tensor, "wholes 4"]
    embedding: Float[Tensor, "wholes features"]

    def corrected(self, frames: Frames) -> Frames:
        amounts = self.corrections * frames.new_tensor(UNITS)
        return compose(frames, frame(amounts[:, :2], amounts[:, 2], amounts[:, 3].exp()))


class Judge(nn.Module):
    """A small convolutional network. It never has to learn that things turn."""

    points: Tensor

    def __init__(
        self, channels: int, classes: int, window: tuple[int, ...], filters: int, backend: Backend
    ) -> None:
        super().__init__()
        self.window, self.backend = window, backend
        self.register_buffer("points", grid(*window), persistent=False)
        widths = channels, filters, 2 * filters, 2 * filters, 3 * filters
        layers: list[nn.Module] = []
        for (before, after), size, stride in zip(
            pairwise(widths), (5, 3, 3, 3), (2, 2, 1, 2), strict=True
        ):
            convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
            layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        cells = -(-window[0] // 8) * -(-window[1] // 8)
        self.body = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(cells * widths[-1], EMBEDDING), nn.ReLU()
        )
        self.head = nn.Linear(EMBEDDING, classes + 6)

    def forward(self, images: Tensor, wholes: Framed) -> Verdicts:
        samples = sample_frames(images, *wholes, self.points, backend=self.backend)
        windows = standardised(samples).unflatten(2, self.window)
        embedding = self.body(windows.to(memory_format=torch.channels_last))
        raw = self.head(embedding).to(images.dtype)
        return Verdicts(raw[:, :-5], raw[:, -5], raw[:, -4:], embedding.to(images.dtype))


def judge_loss(
    said: Verdicts, wholes: Framed, staged: Staged, symmetry: Tensor, tolerance: float
) -> tuple[Tensor, Tensor]:
    """Each frame is judged against the nearest object. Borderline ones teach only the correction.

    An object is centred within `tolerance` pixels, and has to be half visible. With the loss comes
    the chance of a wrong class in each frame that holds its scene's main object.
    """
    scenes, each = wholes.image_of, torch.arange(len(wholes.frames))
    relations = compose(invert(wholes.frames)[:, None], staged.frames[scenes])
    scales = scale_of(relations).log()
    misses = torch.maximum(relations[..., 2].norm(dim=2) / tolerance, scales.abs() / 0.25)
    misses, nearest = misses.where(staged.labels[scenes] >= 0, torch.inf).min(1)
    labels, visible = staged.labels[scenes, nearest], staged.visible[scenes, nearest]
    relations, folds = relations[each, nearest], symmetry[labels]
    phases = folds * angle_of(relations)
    angles = torch.atan2(phases.sin(), phases.cos()) / folds.clamp_min(1)
    is_object, is_nothing = (misses < 1) & (visible > 0.44), (misses > 1.7) | (visible < 0.28)
    named = -said.classes.log_softmax(1)[each, labels.where(is_object, NOTHING)]
    upright = F.binary_cross_entropy_with_logits(
        said.upright, ((0.7 - angles.abs()) / 0.35).clamp(0, 1), reduction="none"
    )
    wanted = torch.cat([relations[..., 2], angles[:, None], scales[each, nearest, None]], 1)
    missed = F.smooth_l1_loss(
        said.corrections, wanted / wanted.new_tensor(UNITS), reduction="none", beta=0.3
    )
    is_near = (misses < 1.7) & (visible > 0.4) & (angles.abs() < 0.6)
    losses = (
        named * (is_object | is_nothing) + upright * is_object / 2 + missed.sum(1) * is_near / 4
    )
    misses = 1 - (-named.detach()).exp()
    return losses.mean(), misses.where(is_object & (nearest == MAIN), torch.nan)
