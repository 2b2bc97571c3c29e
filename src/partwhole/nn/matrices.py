"""The matrix capsules of Hinton, Sabour and Frosst (2018)."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.nn.activations import CostActivation, NormalisedActivation
from partwhole.ops import Backend, em_routing


class MatrixGrid(NamedTuple):
    poses: Float[Tensor, "batch rows columns types 4 4"]
    presence: Float[Tensor, "batch rows columns types"]


class PrimaryMatrices(nn.Module):
    """A 1 x 1 convolution, read as a 4 x 4 pose and the logit of a presence for each type."""

    def __init__(self, channels: int, types: int, *, batch_norm: bool = False) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, 17 * types, 1, bias=False)
        self.norm = nn.BatchNorm2d(17 * types) if batch_norm else nn.Identity()

    def forward(self, features: Float[Tensor, "batch channels rows columns"]) -> MatrixGrid:
        values = self.norm(self.conv(features)).movedim(1, -1).unflatten(3, (-1, 17))
        return MatrixGrid(values[..., :16].unflatten(4, (4, 4)), values[..., 16].sigmoid())


class MatrixCapsules(nn.Module):
    """Each part votes with pose @ W, and EM routing fits a whole of each type to the votes.

    With a `kernel_size`, the layer is an unpadded convolution, whose W depends on the offset in
    the kernel. Without one it gives a grid of 1 x 1: W is shared over positions, and each part's
    row and column are added to the top of its vote's last column.

    `normalised` makes short runs learn. It takes a `NormalisedActivation` for the published cost,
    divides log-likelihoods by the 16 components, and raises the variance floor from 5e-4 to 0.01.
    """

    def __init__(
        self,
        part_types: int,
        types: int,
        kernel_size: int | None = None,
        stride: int = 1,
        iterations: int = 3,
        *,
        normalised: bool = True,
        detach: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.iterations = kernel_size, stride, iterations
        self.backend = backend
        self.options: dict[str, Any] = {"detach": detach} | (
            {"floor": 0.01, "sharpness": 1 / 16} if normalised else {}
        )
        slots = part_types * (kernel_size or 1) ** 2
        self.weight = nn.Parameter(0.5 * torch.randn(slots, types, 4, 4))
        self.activate = (
            NormalisedActivation(types, iterations) if normalised else CostActivation(types)
        )

    def forward(
        self,
        grid: MatrixGrid,
        centres: Float[Tensor, "rows columns 2"] | None = None,
        couplings: list[Tensor] | None = None,
    ) -> MatrixGrid:
        """`centres` are the coordinates to add, by default spread evenly from 0 to 1."""
        _, rows, columns, types = grid.presence.shape
        numbers = torch.arange(rows * columns * types, device=self.weight.device)
        wiring, offsets = numbers.view(1, 1, -1), None
        if size := self.kernel_size:
            if min(rows, columns) < size:
                raise ValueError(f"A kernel of {size} does not fit a grid of {rows} x {columns}.")
            patches = numbers.view(rows, columns, types).unfold(0, size, self.stride)
            wiring = patches.unfold(1, size, self.stride).movedim(2, -1).flatten(2)
        else:
            if centres is None:
                centres = torch.cartesian_prod(
                    *((torch.arange(n) + 0.5) / n for n in (rows, columns))
                )
            added = centres.to(self.weight).reshape(-1, 2, 1).repeat_interleave(types, 0)
            offsets = F.pad(added, (3, 0, 0, 2)).flatten(1)
        mean, logit = em_routing(
            *(grid.poses.flatten(1, 3), grid.presence.flatten(1), self.weight, self.activate),
            *(self.iterations, self.backend),
            wiring=wiring.flatten(0, 1),
            offsets=offsets,
            couplings=couplings,
            **self.options,
        )
        shape = mean.shape[0], *wiring.shape[:2], mean.shape[2]
        return MatrixGrid(mean.reshape(*shape, 4, 4), logit.sigmoid().reshape(shape))
