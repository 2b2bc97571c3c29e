"""The capsule layers of Sabour, Frosst and Hinton (2017)."""

import math
from typing import Any

import torch
from jaxtyping import Float, Shaped
from torch import Tensor, nn

from partwhole.errors import SettingError
from partwhole.nn.convolution import Convolution
from partwhole.nn.routing import Routed, find_routing, for_each_group
from partwhole.ops import Backend, dynamic_routing, routing_couplings, squash
from partwhole.ops.numerics import widened
from partwhole.ops.routing import checked_presence
from partwhole.ops.routing.reference import shortened

OPTIONS = ("bias", "leaky", "detach", "prior")


def capsule_length(capsules: Float[Tensor, "*batch dim"]) -> Float[Tensor, "*batch"]:
    """How sure each capsule is that its entity is present. The gradient at zero is zero."""
    length: Tensor = torch.linalg.vector_norm(widened(capsules), dim=-1)
    return length


class PrimaryCapsules(nn.Module):
    """A convolution whose channels are read as `types` capsules of `dim` at every position.

        pose[row, column, type] = squash(gain * conv(features)[type] + bias[type])

    A capsule holds channels of one position, never neighbouring pixels. With `batch_norm`, the
    normalisation supplies the gain and the bias. With `line`, the kernel has one row.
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
        line: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.types, self.dim, self.gain, self.backend = types, dim, gain, backend
        width = types * dim
        sizes = channels, width, kernel_size, stride, padding
        self.conv = Convolution(*sizes, bias=not batch_norm, line=line, backend=backend)
        self.norm = nn.BatchNorm2d(width) if batch_norm else nn.Identity()

    def count(self, height: int, width: int) -> int:
        """The number of capsules made from a feature map of this size."""
        if min(size := self.conv.output_size(height, width)) < 1:
            least = self.conv.kernel_size[1] - 2 * int(self.conv.padding[1])
            raise ValueError(
                f"The primary capsules need a feature map of at least {least} x {least}, but got "
                f"{height} x {width}. Use larger images, a smaller kernel or padding."
            )
        return self.types * size[0] * size[1]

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

    Votes have no bias, so an absent part, whose pose is zero, casts none. `routing` names the
    algorithm. The other options are those of `partwhole.ops.dynamic_routing`, and are for
    "dynamic" and "uniform".

    With `shared`, `parts` counts types of part: the poses are any number of groups of so many,
    such as a group for each token of a text, and every group votes by the same matrices.
    """

    def __init__(
        self,
        parts: int,
        part_dim: int,
        wholes: int,
        whole_dim: int,
        iterations: int = 3,
        *,
        routing: str = "dynamic",
        bias: bool = False,
        leaky: bool = False,
        detach: bool = False,
        prior: bool = False,
        shared: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        if min(parts, part_dim, wholes, whole_dim, iterations) < 1:
            raise ValueError(
                f"Sizes and iterations must be at least 1, but got {parts=}, {part_dim=}, "
                f"{wholes=}, {whole_dim=}, {iterations=}."
            )
        self.routing = routing.lower()
        self.algorithm = find_routing(routing)(parts, wholes, iterations)
        if not self._is_dynamic and (bias or leaky or detach or prior):
            raise SettingError(f"{routing} routing has none of the options {', '.join(OPTIONS)}.")
        self.iterations = 1 if self.routing == "uniform" else iterations
        self.leaky, self.detach, self.shared, self.backend = leaky, detach, shared, backend
        self.weight = nn.Parameter(torch.empty(parts, wholes, whole_dim, part_dim))
        self.bias = nn.Parameter(torch.empty(wholes, whole_dim)) if bias else None
        self.prior = nn.Parameter(torch.empty(parts, wholes)) if prior else None
        self.reset_parameters()

    @property
    def _is_dynamic(self) -> bool:
        return self.routing in ("dynamic", "uniform")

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
        self,
        poses: Float[Tensor, "batch parts part_dim"],
        return_couplings: bool = False,
        *,
        presence: Shaped[Tensor, "batch parts"] | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Wholes [batch, wholes, whole_dim], and on request couplings [batch, parts, wholes].

        `presence` is a mask that is false for padding, or each part's weight. It multiplies the
        couplings of dynamic routing. Other algorithms get each pose shortened by it.
        """
        if return_couplings:
            wholes, couplings = self.explain(poses, presence)
            return wholes, couplings[-1]
        weight = self._each(self.weight, poses)
        if self._is_dynamic:
            options = self._options(poses, presence)
            return dynamic_routing(poses, weight, self.iterations, self.backend, **options)
        fused = self.algorithm.without_votes(_shortened(poses, presence), weight, self.backend)
        return self.explain(poses, presence).wholes if fused is None else fused

    def _each(self, of_types: Tensor, poses: Tensor) -> Tensor:
        return for_each_group(of_types, poses.shape[1]) if self.shared else of_types

    def _options(self, poses: Tensor, presence: Tensor | None) -> dict[str, Any]:
        prior = None if self.prior is None else self._each(self.prior, poses)
        own = {name: getattr(self, name) for name in OPTIONS}
        return own | {"prior": prior, "presence": presence}

    def votes(self, poses: Tensor) -> Float[Tensor, "batch parts wholes whole_dim"]:
        weight = self._each(self.weight, poses)
        return torch.einsum("ijdk,bik->bijd", weight, poses.to(weight.dtype))

    def explain(
        self, poses: Float[Tensor, "batch parts part_dim"], presence: Tensor | None = None
    ) -> Routed:
        """The wholes, with the couplings of every iteration."""
        if self._is_dynamic:
            weight, options = self._each(self.weight, poses), self._options(poses, presence)
            rounds = range(1, self.iterations + 1)
            couplings = [routing_couplings(poses, weight, n, **options) for n in rounds]
            return Routed(self(poses, presence=presence), couplings)
        with torch.autocast(poses.device.type, enabled=False):
            poses = _shortened(poses, presence)
            return Routed(*self.algorithm(widened(self.votes(poses)), capsule_length(poses)))

    def extra_repr(self) -> str:
        parts, wholes, whole_dim, part_dim = self.weight.shape
        return f"{parts} x {part_dim} -> {wholes} x {whole_dim}, iterations={self.iterations}"


def _shortened(poses: Tensor, presence: Tensor | None) -> Tensor:
    return shortened(poses := widened(poses), checked_presence(presence, poses))


class ConvCapsules(nn.Module):
    """`RoutedCapsules` on each patch of a grid of capsules, with the same weights everywhere.

    Each patch is routed alone. Padding is absent capsules. The options are the routed layer's.
    """

    def __init__(
        self,
        part_types: int,
        part_dim: int,
        types: int,
        dim: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.routed = RoutedCapsules(kernel_size**2 * part_types, part_dim, types, dim, **options)

    def forward(
        self,
        grid: Float[Tensor, "batch height width part_types part_dim"],
        presence: Shaped[Tensor, "batch height width part_types"] | None = None,
    ) -> Float[Tensor, "batch rows columns types dim"]:
        if grid.ndim != 5 or min(grid.shape[1:3]) + 2 * self.padding < self.kernel_size:
            raise ValueError(
                f"Expected [batch, height, width, types, dim] of at least {self.kernel_size} a "
                f"side once padded, but got {list(grid.shape)}."
            )
        if presence is not None and presence.shape != grid.shape[:4]:
            raise ValueError(
                f"presence must be {list(grid.shape[:4])}, not {list(presence.shape)}."
            )
        parts = self._patches(grid)
        if presence is not None:
            presence = self._patches(presence[..., None]).flatten(0, 2)[..., 0]
        wholes = self.routed(parts.flatten(0, 2), presence=presence)
        return torch.unflatten(wholes, 0, parts.shape[:3])

    def _patches(self, grid: Tensor) -> Shaped[Tensor, "batch rows columns parts dim"]:
        patches = nn.functional.pad(grid, (0,) * 4 + (self.padding,) * 4)
        for axis in 1, 2:
            patches = patches.unfold(axis, self.kernel_size, self.stride)
        return patches.permute(0, 1, 2, 5, 6, 3, 4).flatten(3, 5)
