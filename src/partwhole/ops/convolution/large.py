"""Convolution with a large kernel, in a transform domain.

With stride s, input and filter split into s² phases, each a convolution with stride 1 and about
k / s taps. A tile of ten inputs is a polynomial, known from its values at ten points: zero,
infinity, ±1, ±2, ±½ and ±i. The last pair costs three real products, so an axis takes 11, where a
Fourier transform takes 14. CapsNet's 9 x 9 kernel then needs a sixth of the multiplications.

    output tile = Aᵀ [Σ over channels (G filter Gᵀ) ⊙ (Bᵀ input tile B)] A

The spectra are many times larger than what they come from. So they are made for a few channels at
a time, in buffers that are used again, and made a second time in backward.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op, reference_gradients

TILE, POINTS, MOST_TAPS, CHANNELS = 10, 11, 7, 128


@cache
def _matrices(taps: int) -> tuple[Tensor, ...]:
    """A, G and Bᵀ. B is whatever makes the products add up to a convolution."""

    def evaluation(terms: int) -> Any:
        powers = np.arange(terms)
        rows = [np.eye(terms)[-1], *(x**powers for x in (0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5))]
        rows += [np.cos(np.pi * (powers / 2 + third / 3)) for third in range(3)]
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    a, g = evaluation(TILE + 1 - taps), evaluation(taps)
    products = (a[:, :, None] * g[:, None]).reshape(POINTS, -1)
    sums = np.add.outer(np.arange(a.shape[1]), np.arange(taps)).ravel()
    b = np.linalg.lstsq(products.T, np.eye(TILE)[sums])[0]
    return tuple(torch.tensor(matrix, dtype=torch.float32, device="cpu") for matrix in (a, g, b))


class _Phases:
    """The spectra of maps [batch, height, width, inputs] and filters [inputs, k, k, outputs]."""

    def __init__(self, maps: Tensor, filters: Tensor, stride: int) -> None:
        self.maps, self.filters, self.stride = maps.contiguous(), filters.contiguous(), stride
        self.a, self.g, self.b = _matrices(-(-filters.shape[1] // stride))
        self.step = self.a.shape[1]
        size = _allocate(maps.to("meta"), filters, stride).shape[1:3]
        self.tiles = len(maps), *(-(-side // self.step) for side in size)
        self.rows = self.tiles[0] * self.tiles[1] * self.tiles[2]

    def transform(self, name: str, maps: Tensor, spectra: Tensor, matrix: Tensor) -> None:
        tiles = (len(maps), 1, 1) if matrix is self.g else self.tiles
        spectra = spectra.view(POINTS, POINTS, *tiles, maps.shape[3])
        call_kernel(name, maps.detach().numpy(), spectra, matrix, self.step, 0)

    def __iter__(self) -> Iterator[tuple[Any, Any, Tensor, Tensor]]:
        """For each phase of a few channels: where it is in both arrays, and both spectra."""
        inputs, kernel, _, outputs = self.filters.shape
        most = POINTS**2 * min(inputs, CHANNELS)
        buffers = self.maps.new_empty(most * self.rows), self.maps.new_empty(most * outputs)
        phases = [slice(start, None, self.stride) for start in range(min(self.stride, kernel))]
        for first, down, across in product(range(0, inputs, CHANNELS), phases, phases):
            count = min(CHANNELS, inputs - first)
            some = slice(first, first + count)
            of_maps, of_filters = (..., down, across, some), (some, down, across)
            x = buffers[0][: POINTS**2 * self.rows * count].view(POINTS**2, self.rows, count)
            w = buffers[1][: POINTS**2 * count * outputs].view(POINTS**2, count, outputs)
            self.transform("to_tiles", self.maps[of_maps], x, self.b)
            self.transform("to_tiles", self.filters[of_filters], w, self.g)
            yield of_maps, of_filters, x, w


def _allocate(maps: Tensor, filters: Tensor, stride: int) -> Tensor:
    rows, columns = ((side - filters.shape[1]) // stride + 1 for side in maps.shape[1:3])
    return maps.new_empty(maps.shape[0], rows, columns, filters.shape[3])


def _forward(maps: Tensor, filters: Tensor, stride: int) -> Tensor:
    phases, result = _Phases(maps, filters, stride), _allocate(maps, filters, stride)
    total = maps.new_zeros(POINTS**2, phases.rows, filters.shape[3])
    for *_, x, w in phases:
        total.baddbmm_(x, w)
    phases.transform("from_tiles", result, total, phases.a)
    return result


def _allocate_gradients(upstream: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
    return tuple(tensor.new_empty(tensor.shape) for tensor in inputs[:2])


def _backward(upstream: Tensor, maps: Tensor, filters: Tensor, stride: int) -> tuple[Tensor, ...]:
    phases = _Phases(maps, filters, stride)
    d_maps, d_filters = _allocate_gradients(upstream, maps, filters)
    if stride > filters.shape[1]:  # Then some pixels are in no phase.
        d_maps.zero_()
    d_total = maps.new_empty(POINTS**2, phases.rows, filters.shape[3])
    phases.transform("to_tiles", upstream.contiguous(), d_total, phases.a)
    spare = maps.new_empty(0)
    for of_maps, of_filters, x, w in phases:
        d_x = torch.bmm(d_total, w.mT, out=spare.resize_(x.shape))
        phases.transform("from_tiles", d_maps[of_maps], d_x, phases.b)
        d_w = torch.bmm(x.mT, d_total, out=w)
        phases.transform("from_tiles", d_filters[of_filters], d_w, phases.g)
    return d_maps, d_filters


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.stride = inputs
    ctx.save_for_backward(*tensors)


def _differentiate(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    def reference(maps: Tensor, filters: Tensor) -> Tensor:
        return F.conv2d(maps.movedim(-1, 1), filters.movedim(-1, 0), None, ctx.stride).movedim(
            1, -1
        )

    if torch.is_grad_enabled():
        return *reference_gradients(reference, ctx.saved_tensors, upstream), None
    return *torch.ops.partwhole.large_conv_backward(upstream, *ctx.saved_tensors, ctx.stride), None


_INPUTS = "Tensor maps, Tensor filters, int stride"
define_op("large_conv", f"({_INPUTS}) -> Tensor", _allocate, _forward)
define_op(
    "large_conv_backward",
    f"(Tensor upstream, {_INPUTS}) -> (Tensor, Tensor)",
    _allocate_gradients,
    _backward,
)
torch.library.register_autograd("partwhole::large_conv", _differentiate, setup_context=_save)
