"""Dynamic routing in Triton. Like the C++ kernel, it never holds the votes in memory.

The logit of part i for whole j is vote[i, j] · history[j], where history is the sum of the earlier
outputs. So one iteration is a function of the poses, weight, presence and history, with a kernel
each way, and autograd chains them. Partial sums are added by torch, so nothing depends on timing.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from partwhole.ops.routing.reference import without_absent
from partwhole.ops.squash.reference import squash_reference

PARTS_PER_PROGRAM = 32


@triton.jit
def _tile(wholes, dim, J: tl.constexpr, D: tl.constexpr):
    """Where each entry of a [wholes, dim] table is, and whether it exists."""
    j, d = tl.arange(0, J)[:, None], tl.arange(0, D)[None, :]
    return j * dim + d, (j < wholes) & (d < dim)


@triton.jit
def _matrices(
    weight, part, wholes, dim, part_dim, J: tl.constexpr, D: tl.constexpr, K: tl.constexpr
):
    at, inside = _tile(wholes, dim, J, D)
    k = tl.arange(0, K)[None, None, :]
    places = weight + (part.to(tl.int64) * wholes * dim + at[:, :, None]) * part_dim + k
    return places, inside[:, :, None] & (k < part_dim)


@triton.jit
def _couplings(votes, history, wholes, J: tl.constexpr, LEAKY: tl.constexpr):
    logits = tl.where(tl.arange(0, J) < wholes, tl.sum(votes * history, 1), -float("inf"))
    top = tl.max(logits, 0)
    if LEAKY:
        top = tl.maximum(top, 0.0)
    weights = tl.exp(logits - top)
    total = tl.sum(weights, 0)
    if LEAKY:
        total += tl.exp(-top)
    return (weights / total)[:, None]


@triton.jit
def _totals(
    poses, weight, presence, history, upstream, out, parts, wholes, dim, part_dim,
    J: tl.constexpr, D: tl.constexpr, K: tl.constexpr, CHUNK: tl.constexpr, LEAKY: tl.constexpr,
    BACKWARD: tl.constexpr,
):  # fmt: skip
    """For one sample and a chunk of parts: Σ coupling vote, or backward, Σ d_logit vote."""
    sample, chunk, k = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.arange(0, K)
    at, inside = _tile(wholes, dim, J, D)
    earlier = tl.load(history + sample * wholes * dim + at, inside, 0.0)
    d_total = tl.load(upstream + sample * wholes * dim + at, inside, 0.0)
    total = tl.zeros((J, D), tl.float32)
    for step in range(CHUNK):
        part = chunk * CHUNK + step
        present = tl.where(part < parts, part_dim, 0)
        places, exists = _matrices(weight, part, wholes, dim, part_dim, J, D, K)
        pose = tl.load(poses + (sample * parts + part) * part_dim + k, k < present, 0.0)
        votes = tl.sum(
            tl.load(places, exists & (k < present)[None, None, :], 0.0) * pose[None, None, :], 2
        )
        shares = _couplings(votes, earlier, wholes, J, LEAKY)
        if BACKWARD:
            pulls = tl.sum(votes * d_total, 1)[:, None]
            shares *= pulls - tl.sum(shares * pulls)
        total += tl.load(presence + sample * parts + part, part < parts, 0.0) * shares * votes
    tl.store(out + (sample * tl.num_programs(1) + chunk) * wholes * dim + at, total, inside)


@triton.jit
def _through_votes(
    poses, weight, presence, history, upstream, d_poses, d_weight, d_presence,
    batch, parts, wholes, dim, part_dim,
    J: tl.constexpr, D: tl.constexpr, K: tl.constexpr, LEAKY: tl.constexpr, DETACH: tl.constexpr,
):  # fmt: skip
    """For one part and every sample: the gradients of its poses and of its matrices."""
    part, k = tl.program_id(0), tl.arange(0, K)
    at, inside = _tile(wholes, dim, J, D)
    places, exists = _matrices(weight, part, wholes, dim, part_dim, J, D, K)
    matrices, d_matrices = tl.load(places, exists, 0.0), tl.zeros((J, D, K), tl.float32)
    sample = tl.zeros((), tl.int64)
    while sample < batch:
        row = (sample * parts + part) * part_dim + k
        pose = tl.load(poses + row, k < part_dim, 0.0)[None, None, :]
        earlier = tl.load(history + sample * wholes * dim + at, inside, 0.0)
        d_total = tl.load(upstream + sample * wholes * dim + at, inside, 0.0)
        votes = tl.sum(matrices * pose, 2)
        shares = _couplings(votes, earlier, wholes, J, LEAKY)
        d_votes = shares * d_total
        pulls = tl.sum(votes * d_total, 1)[:, None]
        tl.store(d_presence + sample * parts + part, tl.sum(shares * pulls))
        if not DETACH:
            d_votes += shares * (pulls - tl.sum(shares * pulls)) * earlier
        d_votes *= tl.load(presence + sample * parts + part)
        d_matrices += d_votes[:, :, None] * pose
        tl.store(d_poses + row, tl.sum(tl.sum(matrices * d_votes[:, :, None], 0), 0), k < part_dim)
        sample += 1
    places, exists = _matrices(d_weight, part, wholes, dim, part_dim, J, D, K)
    tl.store(places, d_matrices, exists)


def _blocks(weight: Tensor) -> list[int]:
    return [triton.next_power_of_2(size) for size in weight.shape[1:]]


def _summed(inputs: Sequence[Tensor], leaky: bool, upstream: Tensor | None) -> Tensor:
    poses, weight, _, history = inputs
    grid = len(poses), triton.cdiv(len(weight), PARTS_PER_PROGRAM)
    out, is_backward = poses.new_empty(*grid, *weight.shape[1:3]), upstream is not None
    tensors = *inputs, upstream if is_backward else history, out
    _totals[grid](*tensors, *weight.shape, *_blocks(weight), PARTS_PER_PROGRAM, leaky, is_backward)
    return out.sum(1)


class _Iteration(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, leaky: bool, detach: bool, *inputs: Tensor) -> Tensor:
        """The inputs are the poses, the weight, the presence and the history."""
        ctx.save_for_backward(*inputs)
        ctx.options = leaky, detach
        with torch.cuda.device_of(inputs[0]):
            return _summed(inputs, leaky, None)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (poses, weight, *_), (leaky, detach) = (inputs := ctx.saved_tensors), ctx.options
        upstream, gradients = upstream.contiguous(), [*map(torch.empty_like, inputs[:3])]
        sizes = len(poses), *weight.shape, *_blocks(weight)
        with torch.cuda.device_of(poses):
            _through_votes[(len(weight),)](*inputs, upstream, *gradients, *sizes, leaky, detach)
            d_history = _summed(inputs, leaky, upstream) if ctx.needs_input_grad[-1] else None
        return None, None, *gradients, d_history


def triton_routing(
    poses: Tensor,
    weight: Tensor,
    bias: Tensor,
    iterations: int,
    leaky: bool,
    detach: bool,
    presence: Tensor | None,
) -> Tensor:
    if presence is None:
        presence = poses.new_ones(poses.shape[:2])
    else:
        poses = without_absent(poses, presence)
    inputs = [tensor.float().contiguous() for tensor in (poses, weight, presence)]
    history = inputs[0].new_zeros(len(poses), *bias.shape)
    for _ in range(iterations):
        wholes = squash_reference(_Iteration.apply(leaky, detach, *inputs, history) + bias)
        history = history + (wholes.detach() if detach else wholes)
    return wholes
