"""Reading images in the frames of parts, and gathering the votes of those parts.

Positions are (x, y) in pixels, from the top-left corner of the top-left pixel, whose centre is
(0.5, 0.5). Beyond its border an image continues as it ends.
"""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor

from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.frames import edges as edge_reference
from partwhole.ops.frames import fused as fused
from partwhole.ops.frames import reference
from partwhole.ops.numerics import widened


def _run(name: str, backend: Backend, first: Tensor, *others: Any) -> Tensor:
    tensors = (given for given in others if isinstance(given, Tensor))
    home = torch.ops.partwhole if use_kernel(backend, first, *tensors) else reference
    result: Tensor = getattr(home, name)(first, *others)
    return result


def resample(
    pixels: UInt8[Tensor, "batch height width channels"],
    step: float,
    size: tuple[int, int],
    origin: tuple[float, float] = (0, 0),
    backend: Backend = "auto",
) -> Float[Tensor, "batch channels rows columns"]:
    """From 0 to 1, on a grid of `size` whose corner is at `origin` and whose pixel is `step` wide.

    A tent filter as wide as two steps, or two pixels, keeps fine detail from aliasing.
    """
    if pixels.ndim != 4 or pixels.dtype != torch.uint8 or min(*pixels.shape[1:], *size, step) <= 0:
        raise ValueError(
            "Expected bytes [batch, height, width, channels], and a step and size above zero, but "
            f"got {pixels.dtype} {list(pixels.shape)}, {step} and {size}."
        )
    return _run("resample", backend, pixels, *map(float, (*origin, step)), *size)


def ridges(
    images: Float[Tensor, "batch channels height width"], backend: Backend = "auto"
) -> Float[Tensor, "batch 2 height width"]:
    """The gradient (dx, dy) where it is steeper than just ahead and just behind, and else zero.

    It is that of the steepest channel, after a blur of one pixel. Autograd does not follow it.
    """
    if images.ndim != 4 or 0 in images.shape[1:]:
        raise ValueError(
            f"Expected [batch, channels, height, width], but got {list(images.shape)}."
        )
    return _run("ridges", backend, widened(images.detach()))


def sample_frames(
    images: Float[Tensor, "batch channels height width"],
    image_of: Int[Tensor, " frames"],
    frames: Float[Tensor, "frames 2 3"],
    points: Float[Tensor, "*patterns points 2"],
    pattern_of: Int[Tensor, " frames"] | None = None,
    backend: Backend = "auto",
) -> Float[Tensor, "frames channels points"]:
    """out[n, :, p] = images[image_of[n]] at frames[n] @ (points[p], 1), bilinearly.

    With several patterns of points, `pattern_of` gives each frame one.
    """
    if (
        images.ndim != 4
        or 0 in images.shape[2:]
        or frames.shape != (*image_of.shape, 2, 3)
        or (points.ndim, points.shape[-1]) != (2 if pattern_of is None else 3, 2)
    ):
        raise ValueError(
            "Expected images [batch, channels, height, width], an index for each of the frames "
            f"[frames, 2, 3], and points [points, 2], but got {list(images.shape)}, "
            f"{list(image_of.shape)}, {list(frames.shape)} and {list(points.shape)}."
        )
    if pattern_of is None:
        points, pattern_of = points[None], torch.zeros_like(image_of)
    images = widened(images)
    frames, patterns = frames.to(images.dtype), points.mT.to(images.dtype)
    return _run(
        "sample_frames", backend, images, image_of.long(), frames, patterns, pattern_of.long()
    )


def lead_votes(
    votes: Float[Tensor, "votes 4"],
    weights: Float[Tensor, " votes"],
    pools: Int[Tensor, " votes"],
    backend: Backend = "auto",
) -> Int[Tensor, " votes"]:
    """The vote that leads each one's group. Votes of different pools never meet.

        density[i] = Σ_j weights[j] max(0, 1 - |votes[i] - votes[j]|²)

    The densest vote that is in no group yet takes all within 1 of it that are in none.
    The first two axes should be those along which votes are spread out.
    """
    if votes.shape != (len(weights), 4) or pools.shape != weights.shape:
        raise ValueError(
            "Expected votes [votes, 4], with a weight and a pool for each, but got "
            f"{list(votes.shape)}, {list(weights.shape)} and {list(pools.shape)}."
        )
    votes = widened(votes.detach())
    return _run("lead_votes", backend, votes, weights.detach().to(votes.dtype), pools.long())


def fit_edges(
    images: Float[Tensor, "batch channels height width"],
    image_of: Int[Tensor, " fits"],
    frames: Float[Tensor, "fits 2 3"],
    edges: Float[Tensor, "examples points 4"],
    example_of: Int[Tensor, " fits"],
    spacings: Sequence[float],
    step: float,
    backend: Backend = "auto",
) -> tuple[Float[Tensor, "fits 2 3"], Float[Tensor, "fits points"]]:
    """Shift, turn and scale each frame until its example's edges lie on the image's.

    An edge point is x, y and the unit normal that points uphill, in the frame. There is a round
    for each of the `spacings`, which looks twice that far on either side of each point. With the
    frames comes each point's match, read a `step` to each side of it: 1 where an edge runs as the
    example's does, and 0 on average by chance. Autograd follows neither.
    """
    if (
        images.ndim != 4
        or 0 in images.shape[2:]
        or frames.shape != (*image_of.shape, 2, 3)
        or example_of.shape != image_of.shape
        or (edges.ndim, edges.shape[-1], edges.shape[-2] % 16) != (3, 4, 0)
    ):
        raise ValueError(
            "Expected images [batch, channels, height, width], frames [fits, 2, 3] with two "
            "indices each, and edges [examples, a multiple of 16, 4], but got "
            f"{list(images.shape)}, {list(frames.shape)} and {list(edges.shape)}."
        )
    images = widened(images.detach())
    edges, frames = edges.detach().mT.to(images), frames.detach().to(images)
    home = torch.ops.partwhole if use_kernel(backend, images) else edge_reference
    rounds = torch.tensor(spacings, dtype=images.dtype)
    result: tuple[Tensor, Tensor] = home.fit_edges(
        images, image_of.long(), edges, example_of.long(), rounds, float(step), frames
    )
    return result
