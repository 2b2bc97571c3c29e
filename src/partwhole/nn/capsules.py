"""The capsule layers of Sabour, Frosst and Hinton (2017)."""

import math
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.ops import Backend, dynamic_routing, routing_couplings, squash
from partwhole.ops.numerics import widened

OPTIONS = ("bias", "leaky", "detach", "prior")


def capsule_length(capsules: Float[Tensor, "*batch dim"]) -> Float[Tensor, "*batch"]:
    """How sure each capsule is that its entity is present. The gradient at zero is zero."""
    length: Tensor = torch.linalg.vector_norm(widened(capsules), dim=-1)
    return length


class PrimaryCapsules(nn.Module):
    """A convolution whose channels are read as `types` capsules of `dim` at every position.

        pose[row, column, type] = squash(gain * conv(features)[type] + bias[type])

    A capsule holds channels of one position, never neighbouring pixels. With `batch_norm`, the
    normalisation supplies the gain and the bias.
    """

    def __init__(
        self,
        channels: int,
        types: int = 32,
        dim: int = 8,
        kernel_size: int = 9,
        stride: int = 2,
        padding: int = 0,
        *,
        batch_norm: bool = False,
        gain: float = 1.0,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.types, self.dim, self.gain, self.backend = types, dim, gain, backend
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        width = types * dim
        self.conv = nn.Conv2d(channels, width, kernel_size, stride, padding, bias=not batch_norm)
        self.norm = nn.BatchNorm2d(width) if batch_norm else nn.Identity()

    def count(self, height: int, width: int) -> int:
        """The number of capsules made from a feature map of this size."""
        least = self.kernel_size - 2 * self.padding
        if min(height, width) < least:
            raise ValueError(
                f"The primary capsules need a feature map of at least {least} x {least}, but got "
                f"{height} x {width}. Use larger images, a smaller kernel or padding."
            )
        return self.types * math.prod((n - least) // self.stride + 1 for n in (height, width))

    def forward(
        self, features: Float[Tensor, "batch channels height width"]
    ) -> Float[Tensor, "batch parts dim"]:
        parts = self.count(*features.shape[-2:])
        maps = self.conv(features)
        if self.gain != 1 and self.conv.bias is not None:
            maps = self.conv.bias[:, None, None].to(maps.dtype).lerp(maps, self.gain)
        poses = self.norm(maps).movedim(1, -1).reshape(features.shape[0], parts, self.dim)
        return squash(poses, backend=self.backend)


class RoutedCapsules(nn.Module):
    """Each part votes for the pose of each whole, and routing keeps the votes that agree.

        vote[i, j] = W[i, j] @ pose[i]

    Votes have no bias, so an absent part, whose pose is zero, casts none. The options are those
    of `partwhole.ops.dynamic_routing`.
    """

    def __init__(
        self,
        parts: int,
        part_dim: int,
        wholes: int,
        whole_dim: int,
        iterations: int = 3,
        *,
        bias: bool = False,
        leaky: bool = False,
        detach: bool = False,
        prior: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        if min(parts, part_dim, wholes, whole_dim, iterations) < 1:
            raise ValueError(
                f"Sizes and iterations must be at least 1, but got {parts=}, {part_dim=}, "
                f"{wholes=}, {whole_dim=}, {iterations=}."
            )
        self.iterations, self.leaky, self.detach, self.backend = iterations, leaky, detach, backend
        self.weight = nn.Parameter(torch.empty(parts, wholes, whole_dim, part_dim))
        self.bias = nn.Parameter(torch.empty(wholes, whole_dim)) if bias else None
        self.prior = nn.Parameter(torch.empty(parts, wholes)) if prior else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Scale the votes so that capsules of length ½ give capsules of about length ½.

        Under uniform couplings a whole's total then has length std √(parts whole_dim) / (2 wholes),
        and squash takes 1 to ½. Larger weights saturate the lengths. Smaller ones vanish in a
        stack, because squash is quadratic near zero. With many wholes that rule would make single
        votes so long that routing turns winner-takes-all, so past length 1 they grow more slowly.
        """
        parts, wholes, whole_dim, _ = self.weight.shape
        vote_length = (wholes + self.leaky) / math.sqrt(parts)
        vote_length = min(vote_length, math.sqrt(vote_length))
        nn.init.normal_(self.weight, std=2 * vote_length / math.sqrt(whole_dim))
        for parameter in self.bias, self.prior:
            if parameter is not None:
                nn.init.zeros_(parameter)

    def forward(
        self, poses: Float[Tensor, "batch parts part_dim"], return_couplings: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Wholes [batch, wholes, whole_dim], and on request couplings [batch, parts, wholes]."""
        options: dict[str, Any] = {name: getattr(self, name) for name in OPTIONS}
        wholes = dynamic_routing(poses, self.weight, self.iterations, self.backend, **options)
        if return_couplings:
            return wholes, routing_couplings(poses, self.weight, self.iterations, **options)
        return wholes

    def extra_repr(self) -> str:
        parts, wholes, whole_dim, part_dim = self.weight.shape
        return f"{parts} x {part_dim} -> {wholes} x {whole_dim}, iterations={self.iterations}"
