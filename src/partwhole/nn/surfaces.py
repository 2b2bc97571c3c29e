"""A cloud as small pieces of surface, each with a position and a frame of its own."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from partwhole.geometry.space import Clouds, Rotations, rotated
from partwhole.nn.grouping import Pointwise, pointwise
from partwhole.ops import Backend, agreed_axes, nearest_neighbors, neighbor_max, neighbor_moments
from partwhole.ops.points import take

SHARPNESS = 0, 0, 4, 8, 8
FREQUENCIES = 1.5, 3.0, 6.0, 12.0
CODE_WIDTH = 3 + 6 * len(FREQUENCIES)
PEERS = 12


class Neighbourhoods(NamedTuple):
    """Which points lie near which. No turn changes that, so it is searched for once."""

    centres: Int[Tensor, "batch centres"]
    """Rows of the cloud. The first few are also the centres of the second level."""
    points: Int[Tensor, "batch centres k"]
    groups: Int[Tensor, "batch few k"]
    """For each centre of the second level, the nearest of the first."""
    places: Float[Tensor, "batch few 3"]
    """Where those were, for further searches among them."""

    @classmethod
    def of(
        cls, points: Tensor, centres: Tensor, few: int, k: int, backend: Backend = "auto"
    ) -> "Neighbourhoods":
        first = take(points, centres)
        return cls(
            centres,
            nearest_neighbors(points, first, k, backend),
            nearest_neighbors(first, first[:, :few], k, backend),
            first[:, :few],
        )


class Surface(NamedTuple):
    """Each centre's neighbourhoods as Gaussians. Matrices are rows of xx, yy, zz, yz, zx, xy."""

    points: Clouds
    """The cloud, moved and scaled so that the positions are centred and reach to 1."""
    positions: Float[Tensor, "batch centres 3"]
    """The mean of a centre's nearest other points, which is on the surface even for a stray."""
    spreads: Float[Tensor, "6 batch centres scales"]
    """The covariance over its trace."""
    normals: Float[Tensor, "6 batch centres scales"]
    """Its adjugate over that one's trace. For a flat piece this is n nᵀ, so n needs no sign."""
    offsets: Float[Tensor, "3 batch centres scales"]
    """From the centre to the mean, in deviations. It is long at an edge or a tip."""
    sizes: Float[Tensor, "batch centres scales"]
    """The logarithm of the trace, brought near 0."""
    given: Float[Tensor, "batch centres columns"]
    """The centre's own normal, if the cloud has any."""

    @classmethod
    def of(
        cls, clouds: Clouds, near: Neighbourhoods, counts: Sequence[int], backend: Backend = "auto"
    ) -> "Surface":
        own, counts = take(clouds, near.centres), sorted({*counts})
        moments = neighbor_moments(clouds[..., :3], near.points, counts, backend)
        trace = moments[3:6].sum(0).clamp_min(1e-6)
        spreads, offsets = moments[3:] / trace, moments[:3] - own[..., :3].movedim(2, 0)[..., None]
        xx, yy, zz, yz, zx, xy = spreads
        diagonal = yy * zz - yz * yz, zz * xx - zx * zx, xx * yy - xy * xy
        adjugate = torch.stack([*diagonal, xy * zx - xx * yz, yz * xy - yy * zx, zx * yz - zz * xy])
        positions = (moments[:3, ..., 0] + offsets[..., 0] / max(counts[0] - 1, 1)).movedim(0, 2)
        middle = positions.mean(1, keepdim=True)
        radius = torch.linalg.vector_norm(positions - middle, dim=2, keepdim=True)
        radius = radius.amax(1, keepdim=True).clamp_min(1e-3)
        return cls(
            torch.cat([(clouds[..., :3] - middle) / radius, clouds[..., 3:]], 2),
            (positions - middle) / radius,
            spreads,
            adjugate / (adjugate[:3].sum(0) + 1e-3),
            offsets * trace.rsqrt(),
            (trace / radius.square()).log() / 3 + 2,
            own[..., 3:],
        )

    @staticmethod
    def width(counts: Sequence[int]) -> int:
        """Of `features`, without any given normal."""
        return 16 * len({*counts}) + CODE_WIDTH

    def features(self) -> Float[Tensor, "batch centres width"]:
        local = torch.cat([self.spreads, self.normals, self.offsets, self.sizes[None]])
        return torch.cat([local.movedim(0, 2).flatten(2), coded(self.positions), self.given], 2)


def coded(positions: Float[Tensor, "batch centres 3"]) -> Float[Tensor, "batch centres code"]:
    """Positions with their sines and cosines, from which an MLP learns fine places sooner."""
    phases = (positions[..., None] * positions.new_tensor(FREQUENCIES)).flatten(2)
    return torch.cat([2 * positions, phases.sin() / 2, phases.cos() / 2], 2)


def surface_axes(
    points: Float[Tensor, "batch points 3"],
    near: Neighbourhoods,
    counts: Sequence[int],
    backend: Backend = "auto",
) -> Rotations:
    """The three axes that most of a shape's surface faces along, in no order and with any signs.

    The search starts from the principal axes. Unlike those, the result hardly moves when half of
    the shape is missing, or when it is as wide as it is long.
    """
    whole = neighbor_moments(points, near.centres[:, None], [near.centres.shape[1]], backend)
    principal = agreed_axes(whole[3:, ..., 0], (0, 0, 0), backend)
    votes = Surface.of(rotated(points, principal), near, counts, backend).normals
    return rotated(agreed_axes(votes.flatten(2), SHARPNESS, backend), principal.mT)


class Context(nn.Module):
    """Centres learn where they are, and how their nearest peers differ from them.

    Each block adds BN(max over peers of W h, less the centre's own W h), and then an MLP of h.
    """

    def __init__(self, width: int, blocks: int, outputs: int, backend: Backend = "auto") -> None:
        super().__init__()
        self.backend = backend
        self.place = nn.Linear(CODE_WIDTH, width, bias=False)
        self.asking = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(blocks))
        self.norms = nn.ModuleList(Pointwise(nn.BatchNorm1d(width)) for _ in range(blocks))
        self.mlps = nn.ModuleList(
            Pointwise(*pointwise(width, 2 * width), nn.Linear(2 * width, width, bias=False))
            for _ in range(blocks)
        )
        self.last = pointwise(width, outputs)

    def forward(
        self, features: Float[Tensor, "batch few width"], positions: Tensor, near: Neighbourhoods
    ) -> Float[Tensor, "batch few outputs"]:
        count = min(PEERS, near.places.shape[1])
        peers = nearest_neighbors(near.places, near.places, count, self.backend)
        features = features + self.place(coded(positions))
        for ask, norm, mlp in zip(self.asking, self.norms, self.mlps, strict=True):
            asked = ask(features)
            features = features + norm(neighbor_max(asked, peers, self.backend) - asked)
            features = features + mlp(features)
        outputs: Tensor = self.last(features)
        return outputs
