"""Registers the C++ operations on frames as `torch.ops.partwhole.*`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op, reference_gradients
from partwhole.ops.frames import reference


def _define(name: str, arguments: str, allocate: Callable[..., Tensor], passed: int) -> None:
    """The kernel takes the first `passed` arguments, and then the result to fill."""

    def run(*given: Any) -> Tensor:
        call_kernel(name, *given[:passed], result := allocate(*given))
        return result

    define_op(name, f"({arguments}) -> Tensor", allocate, run)


def _images(pixels: Tensor, left: float, top: float, step: float, *size: int) -> Tensor:
    return pixels.new_empty(pixels.shape[0], pixels.shape[3], *size, dtype=torch.float32)


def _gradients(images: Tensor) -> Tensor:
    return images.new_empty(images.shape[0], 2, *images.shape[2:])


def _samples(images: Tensor, _: Tensor, frames: Tensor, patterns: Tensor, __: Tensor) -> Tensor:
    return images.new_empty(frames.shape[0], images.shape[1], patterns.shape[2])


def _leaders(votes: Tensor, weights: Tensor, pools: Tensor) -> Tensor:
    return pools.new_empty(pools.shape)


def _fits(*given: Any) -> tuple[Tensor, Tensor]:
    edges, frames = given[2], given[-1]
    return frames.new_empty(frames.shape), frames.new_empty(frames.shape[0], edges.shape[2])


def _fit(*given: Any) -> tuple[Tensor, Tensor]:
    frames, matches = _fits(*given)
    call_kernel("fit_edges", *given[:-1], frames.copy_(given[-1]), matches)
    return frames, matches


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    images, image_of, frames, patterns, pattern_of = ctx.saved_tensors

    def sampled(images: Tensor, frames: Tensor, patterns: Tensor) -> Tensor:
        return reference.sample_frames(images, image_of, frames, patterns, pattern_of)

    of_images, *others = reference_gradients(sampled, (images, frames, patterns), upstream)
    return of_images, None, *others, None


_define(
    "resample",
    "Tensor pixels, float left, float top, float step, int rows, int columns",
    _images,
    4,
)
_define("ridges", "Tensor images", _gradients, 1)
_define(
    "sample_frames",
    "Tensor images, Tensor image_of, Tensor frames, Tensor patterns, Tensor pattern_of",
    _samples,
    5,
)
_define("lead_votes", "Tensor votes, Tensor weights, Tensor pools", _leaders, 3)
define_op(
    "fit_edges",
    "(Tensor images, Tensor image_of, Tensor edges, Tensor example_of, Tensor spacings, "
    "float step, Tensor frames) -> (Tensor, Tensor)",
    _fits,
    _fit,
)
torch.library.register_autograd("partwhole::sample_frames", _differentiate, setup_context=_save)
