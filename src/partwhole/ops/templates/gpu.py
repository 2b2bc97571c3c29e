"""The template likelihood in Triton: a program for each block of pixels of each plane.

Forward keeps two log-sums for each pixel. Backward warps each template again, so no warped map is
ever in memory. Gradients of the templates are added atomically, as torch's own warp adds them.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from partwhole.ops.numerics import safe_log

PIXELS = 256


@triton.jit
def _pixels(height, width, BLOCK: tl.constexpr):
    pixel = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = (pixel % width) * (2.0 / tl.maximum(width - 1, 1)) - 1
    y = (pixel // width) * (2.0 / tl.maximum(height - 1, 1)) - 1
    return pixel, pixel < height * width, x, y


@triton.jit
def _corners(lookup, x, y, rows, columns, exists):
    """For each pixel, its four texels: where, whether inside, the weight and its two slopes."""
    u = (tl.load(lookup) * x + tl.load(lookup + 1) * y + tl.load(lookup + 2) + 1) * (
        0.5 * (columns - 1)
    )
    v = (tl.load(lookup + 3) * x + tl.load(lookup + 4) * y + tl.load(lookup + 5) + 1) * (
        0.5 * (rows - 1)
    )
    u = tl.minimum(tl.maximum(u, -2.0), columns + 1.0)[:, None]
    v = tl.minimum(tl.maximum(v, -2.0), rows + 1.0)[:, None]
    right, below = (tl.arange(0, 4) % 2)[None, :], (tl.arange(0, 4) // 2)[None, :]
    column, row = tl.floor(u).to(tl.int32) + right, tl.floor(v).to(tl.int32) + below
    across, down = 1 - tl.abs(u - column), 1 - tl.abs(v - row)
    inside = exists[:, None] & (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
    return (
        row * columns + column,
        inside,
        across * down,
        (2 * right - 1) * down,
        (2 * below - 1) * across,
    )


@triton.jit
def _log_add(a, b):
    top = tl.maximum(a, b)
    return top + tl.log(tl.exp(a - top) + tl.exp(b - top))


@triton.jit
def _forward(
    images, templates, alpha, lookups, log_presence, background, joint, normaliser,
    height, width, rows, columns, precision, PARTS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    plane = tl.program_id(0).to(tl.int64)
    pixel, exists, x, y = _pixels(height, width, BLOCK)
    pixel += plane * height * width
    value = tl.load(images + pixel, exists, 0.0)
    below = tl.zeros((BLOCK,), tl.float32) + tl.load(background + 2 * plane + 1)
    error = value - tl.load(background + 2 * plane)
    above = below - 0.5 * precision * error * error
    for each in range(PARTS):
        part = plane * PARTS + each
        at, inside, weights, _, _ = _corners(lookups + 6 * part, x, y, rows, columns, exists)
        at += part * rows * columns
        error = value - tl.sum(weights * tl.load(templates + at, inside, 0.0), 1)
        logit = tl.sum(weights * tl.load(alpha + at, inside, 0.0), 1) + tl.load(log_presence + part)
        above = _log_add(above, logit - 0.5 * precision * error * error)
        below = _log_add(below, logit)
    tl.store(joint + pixel, above, exists)
    tl.store(normaliser + pixel, below, exists)


@triton.jit
def _backward(
    images, templates, alpha, lookups, log_presence, background, joint, normaliser,
    d_images, d_templates, d_alpha, d_lookups, d_log_presence, d_background,
    height, width, rows, columns, precision, PARTS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """A component's logit gets its posterior less its prior, and its mean the posterior's pull."""
    plane = tl.program_id(0).to(tl.int64)
    pixel, exists, x, y = _pixels(height, width, BLOCK)
    pixel += plane * height * width
    value = tl.load(images + pixel, exists, 0.0)
    above = tl.load(joint + pixel, exists, float("inf"))
    below = tl.load(normaliser + pixel, exists, float("inf"))
    logit = tl.zeros((BLOCK,), tl.float32) + tl.load(background + 2 * plane + 1)
    error = value - tl.load(background + 2 * plane)
    posterior = tl.exp(logit - 0.5 * precision * error * error - above)
    d_value = -posterior * precision * error
    tl.atomic_add(d_background + 2 * plane, -tl.sum(d_value))
    tl.atomic_add(d_background + 2 * plane + 1, tl.sum(posterior - tl.exp(logit - below)))
    for each in range(PARTS):
        part = plane * PARTS + each
        at, inside, weights, by_u, by_v = _corners(lookups + 6 * part, x, y, rows, columns, exists)
        at += part * rows * columns
        means, logits = tl.load(templates + at, inside, 0.0), tl.load(alpha + at, inside, 0.0)
        error = value - tl.sum(weights * means, 1)
        logit = tl.sum(weights * logits, 1) + tl.load(log_presence + part)
        posterior = tl.exp(logit - 0.5 * precision * error * error - above)
        d_mean, d_logit = posterior * precision * error, posterior - tl.exp(logit - below)
        d_value -= d_mean
        tl.atomic_add(d_templates + at, weights * d_mean[:, None], inside)
        tl.atomic_add(d_alpha + at, weights * d_logit[:, None], inside)
        tl.atomic_add(d_log_presence + part, tl.sum(d_logit))
        d_weights = means * d_mean[:, None] + logits * d_logit[:, None]
        _add_row(d_lookups + 6 * part, tl.sum(d_weights * by_u, 1) * (0.5 * (columns - 1)), x, y)
        _add_row(d_lookups + 6 * part + 3, tl.sum(d_weights * by_v, 1) * (0.5 * (rows - 1)), x, y)
    tl.store(d_images + pixel, d_value, exists)


@triton.jit
def _add_row(row, slope, x, y):
    tl.atomic_add(row, tl.sum(slope * x))
    tl.atomic_add(row + 1, tl.sum(slope * y))
    tl.atomic_add(row + 2, tl.sum(slope))


def _launch(kernel: Any, tensors: list[Tensor], std: float) -> None:
    (planes, height, width), (parts, rows, columns) = tensors[0].shape, tensors[1].shape[1:]
    with torch.cuda.device_of(tensors[0]):
        kernel[planes, triton.cdiv(height * width, PIXELS)](
            *tensors, height, width, rows, columns, std**-2, parts, PIXELS
        )


class _Likelihood(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, std: float, *planes: Tensor) -> Tensor:
        joint, normaliser = torch.empty_like(planes[0]), torch.empty_like(planes[0])
        _launch(_forward, [*planes, joint, normaliser], std)
        ctx.std = std
        ctx.save_for_backward(*planes, joint, normaliser)
        return (joint - normaliser - math.log(std * math.sqrt(2 * math.pi))).sum((1, 2))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [torch.zeros_like(plane) for plane in ctx.saved_tensors[:6]]
        _launch(_backward, [*ctx.saved_tensors, *gradients], ctx.std)
        return None, *(g * upstream.reshape(-1, *[1] * (g.ndim - 1)) for g in gradients)


def triton_likelihood(planes: list[Tensor], std: float) -> Tensor:
    """The planes are those of the C++ kernel."""
    planes = [plane.float().contiguous() for plane in planes]
    planes[4] = safe_log(planes[4])
    likelihood: Tensor = _Likelihood.apply(std, *planes)
    return likelihood
