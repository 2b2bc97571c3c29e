"""An MLP on every neighbour of every centre, as `torch.ops.partwhole.neighbor_mlp`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.ops.backends import Backend, call_kernel, define_op, use_kernel
from partwhole.ops.points import take

MULTIPLE = 32
"""The kernel takes widths that are multiples of this. Others are padded with zeros."""

Layers = Sequence[tuple[Float[Tensor, "inputs outputs"], Float[Tensor, " outputs"]]]


class Pooled(NamedTuple):
    maxima: Float[Tensor, "batch centres width"]
    mean: Float[Tensor, " width"]
    variance: Float[Tensor, " width"]


def neighbor_mlp(
    features: Float[Tensor, "batch points dim"],
    origins: Float[Tensor, "batch centres dim"],
    neighbors: Int[Tensor, "batch centres k"],
    layers: Layers,
    backend: Backend = "auto",
) -> Pooled:
    """The maximum of the last x over each centre's neighbours, and its moments over all of them.

        x₀ = features[neighbor] - origins[centre]        xₗ = relu(xₗ₋₁) Wₗ + bₗ

    The moments are what batch norm needs, so it can be folded into the layers of a later call.
    """
    widths = [features.shape[2], *(bias.shape[0] for _, bias in layers)]
    with torch.autocast(features.device.type, enabled=False):
        if use_kernel(backend, features, origins, *(t for layer in layers for t in layer)):
            padded = [-(-width // MULTIPLE) * MULTIPLE for width in widths]
            pieces = [
                _padded(tensor.float(), *shape).flatten()
                for (weight, bias), sides in zip(layers, pairwise(padded), strict=True)
                for tensor, shape in ((weight, sides), (bias, sides[1:]))
            ]
            rows = (_padded(tensor.float(), padded[0]) for tensor in (features, origins))
            parameters = torch.cat(pieces) if pieces else features.new_empty(0).float()
            pooled = torch.ops.partwhole.neighbor_mlp(*rows, neighbors, parameters, padded)
            maxima, moments = (result[..., : widths[-1]] for result in pooled[:2])
        else:
            maxima, moments = _reference(features, origins, neighbors, layers)
    mean = moments[:, 0].mean(0)
    return Pooled(maxima, mean, (moments[:, 1] + (moments[:, 0] - mean).square()).mean(0))


def _padded(tensor: Tensor, *sides: int) -> Tensor:
    extra = [n for at, side in enumerate(sides[::-1], 1) for n in (0, side - tensor.shape[-at])]
    return F.pad(tensor, extra) if any(extra) else tensor


def _reference(
    features: Tensor, origins: Tensor, neighbors: Tensor, layers: Layers
) -> tuple[Tensor, Tensor]:
    """The maxima, and each cloud's mean and variance."""
    x = take(features, neighbors) - origins[:, :, None]
    for weight, bias in layers:
        x = x.relu() @ weight + bias
    return x.max(2).values, torch.stack([x.mean((1, 2)), x.var((1, 2), correction=0)], 1)


def _allocate(features: Tensor, origins: Tensor, *others: Any) -> tuple[Tensor, ...]:
    (batch, centres), width = origins.shape[:2], others[-1][-1]
    maxima = features.new_empty(batch, centres, width)
    return maxima, maxima.new_empty(batch, 2, width), torch.empty_like(maxima, dtype=torch.int32)


def _forward(*inputs: Any) -> tuple[Tensor, ...]:
    call_kernel("neighbor_mlp_forward", *inputs, *(results := _allocate(*inputs)))
    return results


def _allocate_gradients(*inputs: Any) -> tuple[Tensor, ...]:
    features, origins, _, parameters = inputs[2:6]
    shapes = features.shape, origins.shape, (features.shape[0], parameters.shape[0])
    return tuple(features.new_empty(shape) for shape in shapes)


def _backward(*inputs: Any) -> tuple[Tensor, ...]:
    call_kernel("neighbor_mlp_backward", *inputs, *(gradients := _allocate_gradients(*inputs)))
    return gradients


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *tensors, ctx.widths = inputs
    ctx.save_for_backward(*tensors, *output[1:])


def _differentiate(ctx: Any, d_maxima: Tensor, d_moments: Tensor, _: Tensor) -> tuple[Any, ...]:
    *inputs, moments, winners = ctx.saved_tensors
    features, origins, neighbors, parameters = inputs

    def reference(features: Tensor, origins: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(ctx.widths)]
        pieces = parameters.split([rows * columns for rows, columns in shapes]) if shapes else ()
        matrices = map(Tensor.view, pieces, shapes)
        return _reference(features, origins, neighbors, [(m[:-1], m[-1]) for m in matrices])

    if torch.is_grad_enabled():
        back = torch.func.vjp(reference, features, origins, parameters)[1]
        d_features, d_origins, d_parameters = back((d_maxima, d_moments))
        return d_features, d_origins, None, d_parameters, None
    d_features, d_origins, of_each_cloud = torch.ops.partwhole.neighbor_mlp_backward(
        d_maxima, d_moments, *inputs, ctx.widths, moments, winners
    )
    return d_features, d_origins, None, of_each_cloud.sum(0), None


_INPUTS = "Tensor features, Tensor origins, Tensor neighbors, Tensor parameters, int[] widths"
define_op("neighbor_mlp", f"({_INPUTS}) -> (Tensor, Tensor, Tensor)", _allocate, _forward)
define_op(
    "neighbor_mlp_backward",
    f"(Tensor d_maxima, Tensor d_moments, {_INPUTS}, Tensor moments, Tensor winners)"
    " -> (Tensor, Tensor, Tensor)",
    _allocate_gradients,
    _backward,
)
torch.library.register_autograd("partwhole::neighbor_mlp", _differentiate, setup_context=_save)
