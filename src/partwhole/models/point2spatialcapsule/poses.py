"""A network that scores each class in each of the 24 ways that a shape can stand on its axes.

It runs once for each of the three axes, with the same weights and on numbers that no change of an
axis' sign alters. So a quarter turn of the shape only reorders the poses, and one upright example
teaches all 24.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.geometry.scenes import rotations
from partwhole.geometry.space import Rotations, cube_rotations, rotated
from partwhole.models.point2spatialcapsule import PoseConfig
from partwhole.nn.grouping import Pointwise, pointwise
from partwhole.nn.surfaces import Neighbourhoods, Surface
from partwhole.ops import Backend, neighbor_max
from partwhole.ops.points import take

PerAxis = Float[Tensor, "3 batch centres width"]

PLACE_WIDTH, NUMBERS_PER_SCALE, SLABS, GROUP = 11, 6, 6, 16


class Posed(NamedTuple):
    log_chances: Float[Tensor, "batch 24 classes"]
    """Of each pose and class together."""
    corrections: Float[Tensor, "batch 24 3"]
    """The small angles from a pose to upright, for a shape that stands on none of its axes."""
    embedding: Float[Tensor, "batch width"]
    """The last hidden layer, averaged over the poses by their chances."""

    def of_class(self, classes: Tensor) -> Float[Tensor, "batch 24"]:
        return take(self.log_chances.mT, classes[:, None])[:, 0]


class AxisLayer(nn.Module):
    """BN(A h[axis] + B Σ h): the general linear map that commutes with renaming the axes."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.shared = (nn.Linear(inputs, outputs, bias=False) for _ in range(2))
        self.rest = Pointwise(nn.BatchNorm1d(outputs), nn.ReLU(True))

    def forward(self, features: PerAxis) -> PerAxis:
        mixed = self.own(features).add_(self.shared(features.sum(0)), alpha=0.4)
        outputs: Tensor = self.rest(mixed)
        return outputs


class PoseNetwork(nn.Module):
    def __init__(
        self, config: PoseConfig, scales: int, normals: bool, classes: int, backend: Backend
    ) -> None:
        super().__init__()
        self.config, self.backend = config, backend
        inputs = NUMBERS_PER_SCALE * scales + PLACE_WIDTH + 2 * normals
        self.first = nn.Sequential(
            AxisLayer(inputs, config.first),
            AxisLayer(config.first, config.first),
            nn.Linear(config.first, config.second, bias=False),
        )
        self.place = nn.Linear(PLACE_WIDTH, config.second, bias=False)
        self.second = nn.Sequential(
            Pointwise(nn.BatchNorm1d(config.second), nn.ReLU(True)),
            AxisLayer(config.second, config.largest + config.layered),
        )
        self.roles = nn.Linear(config.largest + SLABS * config.layered, 3 * config.whole, False)
        self.whole = Pointwise(
            nn.BatchNorm1d(config.whole), nn.ReLU(True), *pointwise(config.whole, config.whole)
        )
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(config.whole, classes + 3))
        cube = cube_rotations()
        self.cube: Tensor
        self.register_buffer("cube", cube, persistent=False)
        # Which of +x, +y, +z, -x, -y, -z each pose takes for its x, y and z.
        self.directions: Tensor
        directions = cube.abs().argmax(2) + 3 * (cube.sum(2) < 0)
        self.register_buffer("directions", directions.T.contiguous(), persistent=False)

    def forward(self, surface: Surface, near: Neighbourhoods) -> Posed:
        """The surface is in the frame of its own axes."""
        few, (along, places) = near.groups.shape[1], _places(surface.positions)
        first = self.first(torch.cat([_local(surface, (4 * along).tanh()), places], 3))
        groups = near.groups[..., :GROUP].repeat(3, 1, 1)
        pooled = neighbor_max(first.flatten(0, 1), groups, self.backend).unflatten(0, (3, -1))
        second = self.second(pooled + self.place(places[:, :, :few]))
        roles = self.roles(self._directions(second, along[:, :, :few])).unflatten(2, (3, -1))
        x, y, z = (roles[:, :, at].index_select(0, self.directions[at]) for at in range(3))
        hidden = self.whole((x + y + z).transpose(0, 1))
        logits, corrections = (outputs := self.head(hidden).float())[..., :-3], outputs[..., -3:]
        log_chances = logits.flatten(1).log_softmax(1).view_as(logits)
        embedding = (log_chances.exp().sum(2, keepdim=True) * hidden).sum(1)
        return Posed(log_chances, corrections / 10, embedding)

    def _directions(self, features: PerAxis, along: PerAxis) -> Float[Tensor, "6 batch width"]:
        """For each direction: the largest of some features, and the others slab by slab."""
        largest, layered = features.split([self.config.largest, self.config.layered], 3)
        gaps = along - torch.linspace(-1, 1, SLABS).to(along)
        shares = (1 - gaps.abs() * (SLABS - 1) / 2).relu()
        slabs = (2 * shares / (shares.sum(2, keepdim=True) + 2)).mT @ layered
        both_ways = torch.cat([slabs, slabs.flip(2)]).flatten(2)
        return torch.cat([largest.max(2).values.repeat(2, 1, 1), both_ways], 2)

    @property
    def same_up(self) -> Float[Tensor, "24 24"]:
        """1 for two poses that differ only in where the shape faces."""
        return (self.directions[2] == self.directions[2, :, None]).float()

    def likeliest(self, posed: Posed, classes: Tensor) -> Tensor:
        """For these classes: the likeliest side to be up, and with that up, the likeliest pose."""
        own = posed.of_class(classes).softmax(1)
        return ((own[:, None] * self.same_up).sum(2) + own / 100).argmax(1)

    def rotation(self, posed: Posed, poses: Tensor, axes: Rotations) -> Rotations:
        """From a shape as it came, by way of its axes and one of the poses, to upright."""
        angles = take(posed.corrections, poses[:, None])[:, 0]
        return rotated(rotated(rotations(*angles.unbind(1)), self.cube[poses].mT), axes.mT)


def _places(positions: Float[Tensor, "batch centres 3"]) -> tuple[PerAxis, PerAxis]:
    """Where each centre is along each axis, from -1 to 1, and a code of that without its sign."""
    positions = positions.movedim(2, 0)[..., None]
    low, high = positions.amin(2, keepdim=True), positions.amax(2, keepdim=True)
    reach, offset = (high - low) / 2 + 0.02, positions - (high + low) / 2
    # The lean is towards the heavier end, so its product with a position has no sign either.
    along, lean = offset / reach, -3 * (high + low) / 2 / reach
    code = [
        (along * along.new_tensor([2, 4, 8])).cos(),
        (offset * along.new_tensor([3, 6])).cos(),
        along * lean,
        (4 * along).tanh() * lean,
        2 * offset.abs(),
        (2 * reach).expand_as(along),
        (6 * reach).cos().expand_as(along),
        (2 * torch.linalg.vector_norm(offset, dim=0)).expand_as(along),
    ]
    return along, torch.cat(code, 3)


def _local(surface: Surface, sides: PerAxis) -> PerAxis:
    """What has a sign is taken outwards, by the side of the middle that the centre is on."""
    local = [
        surface.spreads[:3],
        surface.normals[:3],
        2 * surface.normals[3:] * sides.roll(1, 0) * sides.roll(2, 0),
        surface.offsets * sides,
        surface.offsets.abs(),
        surface.sizes.expand_as(surface.offsets),
    ]
    if surface.given.shape[2]:
        given = surface.given.movedim(2, 0)[..., None]
        local += [given.square(), given * sides]
    return torch.cat(local, 3)
