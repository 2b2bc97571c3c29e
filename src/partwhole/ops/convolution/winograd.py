"""Winograd's convolution (Lavin and Gray, 2016), on the C++ tile transforms.

    output tile = Aᵀ [(G filter Gᵀ) ⊙ (Bᵀ input tile B)] A

Summed over input channels, the ⊙ is a batch of matrix products. The three transforms are one linear
op and its adjoint, so each is the other's backward, to any order of derivative.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op


def _matrices(outputs: int) -> tuple[Tensor, ...]:
    """A, G and Bᵀ for tiles of so many outputs: Toom-Cook, at small points and at infinity."""
    points = np.array([0, 1, -1, -0.5, 2, 0.5][: outputs + 1])

    def evaluation(terms: int) -> Any:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    matrices = evaluation(outputs), evaluation(3), np.linalg.inv(evaluation(outputs + 2)).T
    return tuple(torch.tensor(matrix, dtype=torch.float32, device="cpu") for matrix in matrices)


# Larger tiles save more, but lose too many of float32's digits.
MATRICES = {outputs: _matrices(outputs) for outputs in (5, 4, 3, 2)}


def winograd_conv2d(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    rows, columns = (side + 2 * padding - 2 for side in maps.shape[2:])
    products = [-(-rows // n) * -(-columns // n) * (n + 2) ** 2 for n in MATRICES]
    step = list(MATRICES)[products.index(min(products))]
    a, g, b = MATRICES[step]
    ops, down, across = torch.ops.partwhole, -(-rows // step), -(-columns // step)
    inputs = ops.to_tiles(maps.movedim(1, -1), b, step, padding, down, across)
    filters = ops.to_tiles(weight.movedim(0, -1), g, step, 0, 1, 1)
    spectra = inputs.flatten(0, 1).flatten(1, 3) @ filters.flatten(0, 1).flatten(1, 3)
    spectra = spectra.view(*inputs.shape[:-1], len(weight))
    outputs: Tensor = ops.from_tiles(spectra, a, step, 0, rows, columns)
    return outputs.movedim(-1, 1)


def _allocate_tiles(maps: Tensor, matrix: Tensor, step: int, margin: int, *tiles: int) -> Tensor:
    return maps.new_empty(matrix.shape[0], matrix.shape[0], maps.shape[0], *tiles, maps.shape[3])


def _allocate_maps(spectra: Tensor, matrix: Tensor, step: int, margin: int, *size: int) -> Tensor:
    return spectra.new_empty(spectra.shape[2], *size, spectra.shape[5])


def _to_tiles(maps: Tensor, *tiling: Any) -> Tensor:
    call_kernel("to_tiles", maps, spectra := _allocate_tiles(maps, *tiling), *tiling[:3])
    return spectra


def _from_tiles(spectra: Tensor, *tiling: Any) -> Tensor:
    call_kernel("from_tiles", maps := _allocate_maps(spectra, *tiling), spectra, *tiling[:3])
    return maps


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.tiling = *inputs[1:4], *inputs[0].shape[-3:-1]


def _differentiate(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    adjoint = torch.ops.partwhole.to_tiles if upstream.ndim == 4 else torch.ops.partwhole.from_tiles
    return adjoint(upstream, *ctx.tiling), *[None] * 5


_SCHEMA = "(Tensor x, Tensor matrix, int step, int margin, SymInt rows, SymInt columns) -> Tensor"
define_op("to_tiles", _SCHEMA, _allocate_tiles, _to_tiles)
define_op("from_tiles", _SCHEMA, _allocate_maps, _from_tiles)
for _name in "to_tiles", "from_tiles":
    torch.library.register_autograd(f"partwhole::{_name}", _differentiate, setup_context=_save)
