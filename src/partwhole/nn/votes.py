"""Objects that predict their parts, and how well those predictions explain the parts found."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.geometry import compose, pose_map
from partwhole.nn.grouped import CapsuleMLP
from partwhole.ops.numerics import safe_log, widened

DUMMY_WEIGHT = DUMMY_DENSITY = 0.01


def noisy(logits: Tensor, training: bool) -> Tensor:
    """Logits plus Uniform(-2, 2) in training, which pushes presences towards 0 or 1."""
    return logits + torch.empty_like(logits).uniform_(-2, 2) if training else logits


class Objects(NamedTuple):
    pose: Float[Tensor, "batch objects 2 3"]
    logit: Float[Tensor, "batch objects"]
    votes: Float[Tensor, "batch objects votes 2 3"]
    vote_presence: Float[Tensor, "batch objects votes"]
    vote_std: Float[Tensor, "batch objects votes"]
    deformation: Float[Tensor, " batch"]
    """½ Σ Δ²."""

    @property
    def presence(self) -> Float[Tensor, "batch objects"]:
        """The prior presence: that of each object's surest vote."""
        return self.vote_presence.amax(-1)


class VoteDecoder(nn.Module):
    """Each object capsule turns its encoding into a pose, and into a vote for each of its parts.

        vote[k, n]     = G(pose[k]) G(relation[k, n] + Δ[k, n])
        presence[k, n] = σ(α[k] + noise) σ(β[k, n] + noise)
        std[k, n]      = softplus(s[k, n] + 0.5) + least_std

    Kosiorek, Sabour, Teh and Hinton (2019). The relations are learned constants, G is `to_pose`,
    and the rest comes from the capsule's own MLP. With `code` widths, a first MLP makes a code, to
    which a constant 1 is appended.
    """

    def __init__(
        self,
        objects: int,
        votes: int,
        encoding: int,
        hidden: int = 128,
        *,
        code: Sequence[int] = (),
        to_pose: Callable[[Tensor], Tensor] = pose_map,
        least_std: float = 0.01,
    ) -> None:
        super().__init__()
        self.votes, self.to_pose, self.least_std = votes, to_pose, least_std
        self.code = CapsuleMLP(objects, encoding, *code) if code else None
        inputs = code[-1] + 1 if code else encoding
        self.mlp = CapsuleMLP(objects, inputs, hidden, 8 * votes + 7, last_bias=False)
        self.relations = nn.Parameter(torch.empty(objects, 6, votes).uniform_(-0.064, 0.064))
        self.pose_bias = nn.Parameter(torch.zeros(objects, 6))
        self.logit_bias = nn.Parameter(torch.zeros(objects, 1))
        self.vote_logit_bias = nn.Parameter(torch.zeros(objects, votes))
        self.std_bias = nn.Parameter(torch.zeros(objects, votes))

    def forward(self, encodings: Float[Tensor, "batch objects encoding"]) -> Objects:
        if self.code is not None:
            encodings = F.pad(self.code(encodings), (0, 1), value=1.0)
        sizes = [6 * self.votes, 6, 1, self.votes, self.votes]
        change, raw_pose, logit, vote_logit, spread = widened(self.mlp(encodings)).split(sizes, -1)
        pose = self.to_pose(raw_pose + self.pose_bias)
        relations = self.to_pose((change.unflatten(-1, (6, -1)) + self.relations).mT)
        logit = noisy(logit + self.logit_bias, self.training)
        vote_logit = noisy(vote_logit + self.vote_logit_bias, self.training)
        return Objects(
            pose,
            logit[..., 0],
            compose(pose[:, :, None], relations),
            logit.sigmoid() * vote_logit.sigmoid(),
            F.softplus(spread + (self.std_bias + 0.5)) + self.least_std,
            0.5 * change.square().sum((1, 2)),
        )


class Explanation(NamedTuple):
    log_likelihood: Float[Tensor, " batch"]
    log_posterior: Float[Tensor, "batch voters parts"]

    @property
    def posterior(self) -> Float[Tensor, "batch voters parts"]:
        """Each voter's share of each part. What is missing from 1 is the dummy's."""
        return self.log_posterior.exp()


def vote_mixture(
    parts: Float[Tensor, "batch parts dim"],
    presence: Float[Tensor, "batch parts"],
    votes: Float[Tensor, "batch voters #parts dim"],
    vote_presence: Float[Tensor, "batch voters #parts"],
    vote_std: Float[Tensor, "batch voters #parts"],
    *,
    dummy: bool = True,
    normalised: bool = False,
) -> Explanation:
    """Σ_m d_m log(1e-4 + Σ_k a_km Normal(x_m; vote_km, std_km² I)), worked out in log space.

    The 1e-4 is a `dummy` component, for parts that nothing explains. If `normalised`, the weights a
    and the dummy's are divided by their sum. With one vote a voter, any vote may explain any part.
    """
    dim = parts.shape[-1]
    gaps = votes.movedim(-1, 0) - parts.movedim(-1, 0).contiguous()[:, :, None]
    height = safe_log(vote_presence) - dim * (vote_std.log() + 0.5 * math.log(2 * math.pi))
    joint = height - 0.5 * gaps.square().sum(0) / vote_std.square()
    if dummy:
        joint = F.pad(joint, (0, 0, 0, 1), value=math.log(DUMMY_WEIGHT * DUMMY_DENSITY))
    per_part = joint.logsumexp(1)
    log_posterior = joint[:, : votes.shape[1]] - per_part[:, None]
    if normalised:
        per_part = per_part - safe_log(vote_presence.sum(1) + DUMMY_WEIGHT * dummy)
    return Explanation((presence * per_part).sum(1), log_posterior)
