"""Ways to turn the votes of parts into wholes, and the registry that names them."""

import math
import pkgutil
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.errors import unknown
from partwhole.nn.activations import NormalisedActivation
from partwhole.ops import Backend, em_routing, squash
from partwhole.ops.em.reference import Gaussians, expectation_maximisation, reference_round

Votes = Float[Tensor, "batch parts wholes dim"]
Presence = Float[Tensor, "batch parts"]


class Routed(NamedTuple):
    wholes: Float[Tensor, "batch wholes dim"]
    """The length of each, below 1, is its presence."""
    couplings: list[Float[Tensor, "batch parts wholes"]]
    """For each iteration, the share of each part that went to each whole. Reports show them."""


def for_each_group(of_types: Tensor, parts: int) -> Tensor:
    """A row for each of so many parts, which come in groups of one part of each type."""
    if parts % (types := of_types.shape[0]):
        raise ValueError(f"The parts must come in groups of {types}, but there are {parts}.")
    return of_types.expand(parts // types, *of_types.shape).flatten(0, 1)


class Routing(nn.Module):
    """A routing algorithm. Write `forward`, and give the class to `register_routing`."""

    def __init__(self, parts: int, wholes: int, iterations: int = 3) -> None:
        super().__init__()
        self.iterations = iterations

    def forward(self, votes: Votes, presence: Presence) -> Routed:
        raise NotImplementedError

    def without_votes(self, poses: Tensor, weight: Tensor, backend: Backend) -> Tensor | None:
        """The same wholes from a kernel that casts the votes itself, if there is one."""
        return None


class DynamicRouting(Routing):
    """`ops.dynamic_routing` on votes that are already cast, with the options of Zhao and others.

    `leaky` adds a logit of zero to the softmax. `amend` then multiplies each coupling by the
    presence of its part, without renormalising.
    """

    def __init__(
        self, parts: int, wholes: int, iterations: int = 3, leaky: bool = False, amend: bool = False
    ) -> None:
        super().__init__(parts, wholes, iterations)
        self.leaky, self.amend = leaky, amend

    def forward(self, votes: Votes, presence: Presence) -> Routed:
        rows = votes.transpose(1, 2).contiguous()
        return self._route(
            lambda couplings: (couplings[:, :, None] @ rows)[:, :, 0],
            lambda wholes: (wholes[:, :, None] @ rows.mT)[:, :, 0],
            torch.zeros_like(rows[..., 0]),
            presence,
        )

    def shared(
        self,
        poses: Float[Tensor, "batch parts part_dim"],
        weight: Float[Tensor, "wholes dim part_dim"],
        presence: Presence,
    ) -> Routed:
        """The same for votes W[j] @ pose[i], without casting them: W factors out of both sums."""
        return self._route(
            lambda couplings: torch.einsum("jdk,bjk->bjd", weight, couplings @ poses),
            lambda wholes: torch.einsum("jdk,bjd->bjk", weight, wholes) @ poses.mT,
            poses.new_zeros(poses.shape[0], weight.shape[0], poses.shape[1]),
            presence,
        )

    def _route(
        self,
        total: Callable[[Tensor], Tensor],
        agreement: Callable[[Tensor], Tensor],
        logits: Float[Tensor, "batch wholes parts"],
        presence: Presence,
    ) -> Routed:
        history = []
        for remaining in reversed(range(self.iterations)):
            couplings = F.pad(logits, (0, 0, 0, int(self.leaky))).softmax(1)[:, : logits.shape[1]]
            if self.amend:
                couplings = couplings * presence[:, None]
            wholes = squash(total(couplings))
            history.append(couplings.mT)
            if remaining:
                logits = logits + agreement(wholes)
        return Routed(wholes, history)


class UniformRouting(DynamicRouting):
    """No routing at all: each part sends an equal share to every whole."""

    def __init__(self, parts: int, wholes: int, iterations: int = 1) -> None:
        super().__init__(parts, wholes, 1)


def exponential_squash(s: Float[Tensor, "*batch dim"]) -> Float[Tensor, "*batch dim"]:
    """v = (1 - e^-|s|) s / |s|, of Mazzia, Salvetti and Chiaberge (2021). Near zero it is s."""
    length: Tensor = torch.linalg.vector_norm(s, dim=-1, keepdim=True).clamp_min(1e-12)
    # 1 - e^-n, in a form that keeps its digits near zero and that ONNX has.
    half = (length / 2).tanh()
    return s * (2 * half / (1 + half) / length)


class SelfAttentionRouting(Routing):
    """The single pass of Efficient-CapsNet.

        coupling[i, :] = softmax(vote[i, :] · Σ_k vote[k, :] / √dim)      over the wholes
        whole[j]       = exponential_squash(Σ_i (coupling[i, j] + prior[i, j]) vote[i, j])

    Summing the votes first spares the matrix of all pairs of parts.
    """

    def __init__(self, parts: int, wholes: int, iterations: int = 1) -> None:
        super().__init__(parts, wholes, 1)
        self.prior = nn.Parameter(torch.zeros(parts, wholes))

    def forward(self, votes: Votes, presence: Presence) -> Routed:
        scores = (votes * votes.sum(1, keepdim=True)).sum(3) / math.sqrt(votes.shape[3])
        couplings = scores.softmax(2)
        prior = for_each_group(self.prior, votes.shape[1])
        totals = ((couplings + prior)[..., None] * votes).sum(1)
        return Routed(exponential_squash(totals), [couplings])


class EMRouting(Routing):
    """`ops.em_routing` for vectors: a whole points along its mean, as far as it is active.

    It has the two changes that make short runs learn: a `NormalisedActivation`, and
    log-likelihoods that are averaged over the pose rather than summed.
    """

    FLOOR = 1e-4

    def __init__(self, parts: int, wholes: int, iterations: int = 3) -> None:
        super().__init__(parts, wholes, iterations)
        self.activate = NormalisedActivation(wholes, iterations)

    def forward(self, votes: Votes, presence: Presence) -> Routed:
        batch, parts, wholes, dim = votes.shape
        wiring, history = torch.arange(parts, device=votes.device)[None], list[Tensor]()
        votes = votes.transpose(1, 2)[:, None]
        fitted = expectation_maximisation(
            lambda state: reference_round(votes, presence, wiring, state, history),
            *(votes.new_zeros(batch, 1, wholes, 2 * dim + 1), self.activate, self.iterations),
            floor=self.FLOOR,
            sharpness=1 / dim,
        )
        return Routed(_as_vectors(fitted), [shares[:, 0] for shares in history])

    def without_votes(self, poses: Tensor, weight: Tensor, backend: Backend) -> Tensor:
        parts = poses[:, :, None], torch.linalg.vector_norm(poses, dim=2), weight.mT
        options: dict[str, Any] = {"floor": self.FLOOR, "sharpness": 1 / weight.shape[2]}
        return _as_vectors(em_routing(*parts, self.activate, self.iterations, backend, **options))


def _as_vectors(fitted: Gaussians) -> Tensor:
    return (F.normalize(fitted.mean, dim=3, eps=1e-6) * fitted.logit.sigmoid()[..., None])[:, 0]


Algorithm = Callable[[int, int, int], Routing]

_algorithms: dict[str, Algorithm] = {
    "dynamic": DynamicRouting,
    "em": EMRouting,
    "self-attention": SelfAttentionRouting,
    "uniform": UniformRouting,
}
BUILT_IN = tuple(_algorithms)


def register_routing(name: str, algorithm: Algorithm) -> None:
    """Add an algorithm. A package can do the same with an entry point in "partwhole.routings"."""
    if name.lower() in BUILT_IN:
        raise ValueError(f"{name!r} is built in, and saved runs rely on it. Choose another name.")
    _algorithms[name.lower()] = algorithm


def find_routing(name: str) -> Algorithm:
    points = {point.name.lower(): point.value for point in entry_points(group="partwhole.routings")}
    if (found := (known := points | _algorithms).get(name.lower())) is None:
        raise unknown("routing", name, sorted(known))
    return pkgutil.resolve_name(found) if isinstance(found, str) else found
