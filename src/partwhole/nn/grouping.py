"""Local features of point clouds, as in Point2SpatialCapsule (Wen, Han, Liu and Liu, 2020)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from partwhole.ops import Backend, nearest_neighbors, neighbor_max, neighbor_mlp
from partwhole.ops.backends import use_kernel
from partwhole.ops.points import take

Points = Float[Tensor, "batch points 3"]
Centres = Float[Tensor, "batch centres 3"]


class Pointwise(nn.Sequential):
    """Layers on the last axis. Batch norm within it spans all the other axes."""

    def forward(self, rows: Tensor) -> Tensor:
        flat = rows.flatten(0, -2)
        for layer in self:
            flat = layer(flat)
        return torch.unflatten(flat, 0, rows.shape[:-1])


def pointwise(*widths: int, bias: bool = False) -> Pointwise:
    """A linear layer, batch norm and ReLU for each width after the first."""
    layers = Pointwise()
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs, bias), nn.BatchNorm1d(outputs), nn.ReLU(True)])
    return layers


def shuffle_scales(scales: Sequence[Float[Tensor, "*batch width"]]) -> Float[Tensor, "*batch all"]:
    """Interleave: channel c of scale t goes to place c len(scales) + t. Nothing is random."""
    return torch.stack(list(scales), -1).flatten(-2)


class MultiScaleGrouping(nn.Module):
    """Describe each centre by its k nearest points, for several k, with an MLP for each.

        scale[t] = after_t(centre, max over k_t nearest j of MLP_t(features_j, point_j - centre))

    The first layer is linear, so it is applied to each point before the neighbours are gathered.
    If it is the only one, batch norm and ReLU follow the maximum, and nothing is gathered at all.
    `after` gives the widths of an optional MLP on each scale's result and the centre's position.
    """

    def __init__(
        self,
        features: int,
        neighbours: Sequence[int],
        widths: Sequence[int],
        after: Sequence[int] = (),
        *,
        bias: bool = False,
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.neighbours, self.backend = tuple(neighbours), backend
        self.width = (after or widths)[-1]
        self.first = nn.ModuleList(nn.Linear(features + 3, widths[0], bias) for _ in neighbours)
        self.rest = nn.ModuleList(
            Pointwise(nn.BatchNorm1d(widths[0]), nn.ReLU(True), *pointwise(*widths, bias=bias))
            for _ in neighbours
        )
        self.after = nn.ModuleList(pointwise(widths[-1] + 3, *after) for _ in neighbours if after)
        self.is_shallow = len(widths) == 1

    def forward(
        self,
        points: Points,
        centres: Centres,
        features: Float[Tensor, "batch points dim"] | None = None,
        nearest: Int[Tensor, "batch centres k"] | None = None,
    ) -> list[Float[Tensor, "batch centres width"]]:
        """`nearest` saves the search, where it has been done."""
        if nearest is None:
            nearest = nearest_neighbors(points, centres, max(self.neighbours), self.backend)
        described = points if features is None else torch.cat([features, points], 2)
        scales = []
        for k, first, rest in zip(self.neighbours, self.first, self.rest, strict=True):
            # In half precision, the difference of two nearby points would lose all its digits.
            with torch.autocast(points.device.type, enabled=False):
                mapped, origin = first(described), centres @ first.get_parameter("weight")[:, -3:].T
            if self.is_shallow:
                scales.append(rest(neighbor_max(mapped, nearest[..., :k], self.backend) - origin))
            elif use_kernel(self.backend, mapped, *rest.parameters()):
                scales.append(_fused(rest, mapped, origin, nearest[..., :k]))
            else:
                scales.append(
                    rest(take(mapped, nearest[..., :k]) - origin[:, :, None]).max(2).values
                )
        for at, after in enumerate(self.after):
            scales[at] = after(torch.cat([scales[at], centres], 2))
        return scales


def _fused(mlp: nn.Module, mapped: Tensor, origin: Tensor, nearest: Tensor) -> Tensor:
    """The maximum of `mlp` over neighbours, with each batch norm folded into the layer before it.

    In training each norm needs a pass of its own for its statistics. The last one and its ReLU
    follow the maximum, which for a negative gain is taken of the negated values.
    """
    norms = [module for module in mlp.children() if isinstance(module, nn.BatchNorm1d)]
    linears = [module for module in mlp.children() if isinstance(module, nn.Linear)]
    layers: list[tuple[Tensor, Tensor]] = []
    for linear, norm in zip([None, *linears], norms, strict=True):
        sign = 1 - 2 * (norm.weight < 0).to(norm.weight.dtype)
        if linear is not None:
            bias = torch.zeros_like(sign) if linear.bias is None else linear.bias
            layers.append((linear.weight.T * sign, bias * sign))
        else:
            mapped, origin = mapped * sign, origin * sign
        if norm.training or norm is norms[-1]:
            pooled = neighbor_mlp(mapped, origin, nearest, layers)
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        if norm.training:
            mean, variance = sign * pooled.mean, pooled.variance
            _track(norm, mean, variance, nearest.numel())
        gain = sign * norm.weight * (variance + norm.eps).rsqrt()
        shift = norm.bias - gain * sign * mean
        if linear is not None:
            layers[-1] = layers[-1][0] * gain, layers[-1][1] * gain + shift
        else:
            mapped, origin = mapped * gain, origin * gain - shift
    return (pooled.maxima * gain + shift).relu()


@torch.no_grad()
def _track(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update the running statistics as `norm` itself would."""
    seen = norm.get_buffer("num_batches_tracked").add_(1)
    rate = 1 / int(seen) if norm.momentum is None else norm.momentum
    norm.get_buffer("running_mean").lerp_(mean, rate)
    norm.get_buffer("running_var").lerp_(variance * count / max(count - 1, 1), rate)


def interpolate(
    features: Float[Tensor, "batch centres dim"],
    centres: Centres,
    points: Points,
    backend: Backend = "auto",
) -> Float[Tensor, "batch points dim"]:
    """Each point mixes its three nearest centres, with weights 1 / (d² + 1e-8) that sum to 1."""
    nearest = nearest_neighbors(centres, points, min(3, centres.shape[1]), backend)
    squares = (take(centres, nearest) - points[:, :, None]).square().sum(3)
    # A vector, because ONNX's optimiser takes a scalar as small as this for zero.
    weights = (squares + squares.new_full(squares.shape[2:], 1e-8)).reciprocal()
    weights = (weights / weights.sum(2, keepdim=True)).to(features.dtype)
    rows = (
        nearest
        + centres.shape[1] * torch.arange(len(nearest), device=nearest.device)[:, None, None]
    )
    mixed = nn.functional.embedding_bag(
        rows.flatten(0, 1),
        features.flatten(0, 1),
        mode="sum",
        per_sample_weights=weights.flatten(0, 1),
    )
    return torch.unflatten(mixed, 0, points.shape[:2])
