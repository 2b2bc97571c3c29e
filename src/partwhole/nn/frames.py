"""Parts that have real frames in an image, and that vote for the frame of their whole.

A part with frame T_A and a learned relation T_AC predicts the whole at T_A T_AC, and the whole is
there where the predictions agree (Hinton, Krizhevsky and Wang, 2011). The relation is read from
the part's surroundings in its own frame, so moving the image moves every vote with it.

Images differ in their numbers of parts, so a batch's are one list, each with its image's index.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from partwhole.geometry import compose
from partwhole.geometry.frames import angle_of, frame, is_mirrored, mirrored, scale_of
from partwhole.ops import Backend, lead_votes, ridges, sample_frames

Images = Float[Tensor, "batch channels height width"]
LEAST_SPREAD, MOST_CONCENTRATION, SCALE_SPREAD = 0.4, 60.0, 0.1


class Framed(NamedTuple):
    image_of: Int[Tensor, " parts"]
    frames: Float[Tensor, "parts 2 3"]


def edge_parts(
    images: Images,
    least: float | Float[Tensor, " batch"] = 0.02,
    *,
    mirror: bool = False,
    backend: Backend = "auto",
) -> Framed:
    """A part at each pixel of an edge that is steeper than `least`. Its x axis points uphill.

    With `mirror`, each comes twice, and the second has a left-handed frame.
    """
    dx, dy = ridges(images, backend).unbind(1)
    floor = torch.as_tensor(least).to(dx).square().view(-1, 1, 1)
    image_of, y, x = (dx.square().addcmul_(dy, dy) > floor).nonzero(as_tuple=True)
    angle = torch.atan2(dy[image_of, y, x], dx[image_of, y, x])
    frames = frame(torch.stack([x, y], 1).to(dx) + 0.5, angle)
    if mirror:
        return Framed(image_of.repeat(2), torch.cat([frames, mirrored(frames)]))
    return Framed(image_of, frames)


class RingSampler(nn.Module):
    """A part's appearance: the image on rings about it, in its own frame.

    Rings lie 1.4 pixels apart, or a quarter of their radius where that is more. The samples are
    standardised by those within half the `radius`, so that neither the light nor a bright
    neighbour decides. They are differentiable in both the image and the frames.
    """

    points: Tensor

    def __init__(self, channels: int, radius: float = 14.0, backend: Backend = "auto") -> None:
        super().__init__()
        rings, at = [torch.zeros(1, dtype=torch.cfloat)], 1.4
        while at <= radius:
            count = int(2 * math.pi * at / (gap := max(1.4, at / 4)))
            rings.append(at * torch.exp(2j * math.pi * torch.arange(count) / count))
            at += gap
        points = torch.cat(rings)
        self.register_buffer("points", torch.view_as_real(points), persistent=False)
        self.inner, self.backend = int((points.abs() <= radius / 2).sum()), backend
        self.features = channels * len(points)

    def forward(self, images: Images, parts: Framed) -> Float[Tensor, "parts features"]:
        samples = sample_frames(images, *parts, self.points, backend=self.backend)
        return standardised(samples, self.inner).flatten(1)


def standardised(
    samples: Float[Tensor, "rows channels points"], first: int | None = None
) -> Tensor:
    """By the mean and deviation of the `first` points of all channels together, within ±3."""
    samples = samples - samples[..., :first].mean((1, 2), keepdim=True)
    inner = samples[..., :first].flatten(1)
    variance = torch.linalg.vector_norm(inner, dim=1).square() / inner.shape[1]
    return torch.mul(samples, (variance + 1e-4).rsqrt()[:, None, None]).clamp_(-3, 3)


class Relations(NamedTuple):
    """Each part's guesses at the whole, in the part's own frame."""

    logits: Float[Tensor, "parts guesses"]
    classes: Float[Tensor, "parts guesses classes+1"]
    """Logits. The last is for being part of nothing."""
    offsets: Float[Tensor, "parts guesses 2"]
    spreads: Float[Tensor, "parts guesses 2"]
    """The Laplace scale of each offset."""
    phases: Float[Tensor, "parts guesses 2"]
    """Its direction is the whole's angle times its symmetry, and its length a von Mises κ."""
    log_scales: Float[Tensor, "parts guesses"]


class Ballots(NamedTuple):
    """Votes for wholes, or the wholes that they agree on."""

    image_of: Int[Tensor, " votes"]
    frames: Float[Tensor, "votes 2 3"]
    weights: Float[Tensor, " votes"]
    classes: Float[Tensor, "votes classes"]
    """Probabilities."""
    symmetry: Int[Tensor, " votes"]


class FrameVotes(nn.Module):
    """A residual network that turns each part's appearance into a few votes.

    `symmetry` holds, for each class, in how many positions of a full turn it looks the same: 1 by
    default, and 0 for a round thing, whose angle means nothing.
    """

    symmetry: Tensor

    def __init__(
        self, features: int, classes: int, *, width: int = 128, blocks: int = 2, guesses: int = 3
    ) -> None:
        super().__init__()
        self.first = nn.Linear(features, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.ReLU(inplace=True), nn.Linear(width, width))
            for _ in range(blocks)
        )
        self.sizes, self.guesses = [1, classes + 1, 2, 2, 2, 1], guesses
        self.last = nn.Sequential(nn.ReLU(), nn.Linear(width, guesses * sum(self.sizes)))
        self.register_buffer("symmetry", torch.ones(classes, dtype=torch.long))

    def relations(self, appearance: Float[Tensor, "parts features"]) -> Relations:
        hidden = self.first(appearance)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        raw = self.last(hidden).to(appearance.dtype).unflatten(1, (self.guesses, -1))
        logits, classes, offsets, spreads, phases, scales = raw.split(self.sizes, 2)
        phases = 3 * phases
        phases = phases * (1 + phases.square().sum(2, True) / MOST_CONCENTRATION**2).rsqrt()
        spreads = LEAST_SPREAD + 4 * F.softplus(spreads)
        return Relations(logits[..., 0], classes, 8 * offsets, spreads, phases, scales[..., 0] / 8)

    def forward(self, appearance: Tensor, parts: Framed, least: float = 0.0) -> Ballots:
        return self.cast(self.relations(appearance), parts, least)[0]

    def cast(self, said: Relations, parts: Framed, least: float = 0.0) -> tuple[Ballots, Tensor]:
        """The votes that weigh more than `least`, and the part that cast each.

        A weight is the chance that the guess is right and of a class, less for a vague offset.
        """
        chances = said.classes.softmax(2)
        weights = said.logits.softmax(1) * (1 - chances[..., -1]) / (1 + said.spreads.prod(2) / 9)
        kept = (weights > least).nonzero(as_tuple=True)
        classes = said.classes[kept][:, :-1].softmax(1)
        symmetry, (cos, sin) = self.symmetry[classes.argmax(1)], said.phases[kept].unbind(1)
        angles = torch.atan2(sin, cos) / symmetry.clamp_min(1)
        relations = frame(said.offsets[kept], angles, said.log_scales[kept].exp())
        frames = compose(parts.frames[kept[0]], relations)
        return Ballots(parts.image_of[kept[0]], frames, weights[kept], classes, symmetry), kept[0]

    def loss(
        self,
        said: Relations,
        relations: Float[Tensor, "parts 2 3"],
        labels: Int[Tensor, " parts"],
    ) -> Tensor:
        """The mixture's negative log-likelihood of each part's class, and of its whole's frame.

        `relations` are `compose(invert(part), whole)`. A label of -1 is a part of nothing.
        """
        symmetry = self.symmetry[labels][:, None]
        turn = symmetry * angle_of(relations)[:, None]
        concentration = said.phases.square().sum(2).add(1e-6).sqrt()
        angle = said.phases[..., 0] * turn.cos() + said.phases[..., 1] * turn.sin()
        angle = angle - concentration - torch.special.i0e(concentration).log()
        missed = (said.offsets - relations[:, None, :, 2]).abs()
        place = -(missed / said.spreads + (said.spreads / 4).log()).sum(2)
        scale = -(said.log_scales - scale_of(relations).log()[:, None]).abs() / SCALE_SPREAD
        pose = (place + angle * (symmetry > 0) + scale) * (labels >= 0)[:, None]
        named = said.classes.log_softmax(2)[torch.arange(len(labels)), :, labels]
        return -torch.logsumexp(said.logits.log_softmax(1) + named + 0.5 * pose, 1).mean()


class Agreement(nn.Module):
    """Finds the wholes on which votes agree: each is the weighted mean of a dense group of them.

    Votes agree within `distance` pixels and `angle` radians of the group's densest, and if they
    are of one hand. The result is differentiable in the votes, but for which group each is in.
    """

    def __init__(
        self, distance: float = 4.0, angle: float = 0.6, backend: Backend = "auto"
    ) -> None:
        super().__init__()
        self.distance, self.chord, self.backend = distance, 2 * math.sin(angle / 2), backend

    def forward(self, votes: Ballots) -> tuple[Ballots, Int[Tensor, " votes"]]:
        """The wholes, whose weights are the sums of their votes', and the whole of each vote."""
        turn, hands = votes.symmetry * angle_of(votes.frames), is_mirrored(votes.frames)
        places, phases = votes.frames[..., 2], torch.stack([turn.cos(), turn.sin()], 1)
        pools = (2 * votes.image_of + hands) * 256 + votes.symmetry
        points = torch.cat([places / self.distance, phases / self.chord], 1)
        leaders, groups = lead_votes(points, votes.weights, pools, self.backend).unique(
            return_inverse=True
        )
        log_scales = scale_of(votes.frames).log()[:, None]
        rows = torch.cat(
            [torch.ones_like(log_scales), places, phases, log_scales, votes.classes], 1
        )
        sums = rows.new_zeros(len(leaders), rows.shape[1])
        sums = sums.index_add(0, groups, rows * votes.weights[:, None])
        means, symmetry = sums / sums[:, :1], votes.symmetry[leaders]
        angles = torch.atan2(means[:, 4], means[:, 3]) / symmetry.clamp_min(1)
        frames = frame(means[:, 1:3], angles, means[:, 5].exp())
        frames = mirrored(frames).where(hands[leaders, None, None], frames)
        return Ballots(votes.image_of[leaders], frames, sums[:, 0], means[:, 6:], symmetry), groups
