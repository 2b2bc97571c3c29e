"""Laying one example on another, or on itself, by correlation."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.geometry import compose
from partwhole.geometry.frames import Frames, frame
from partwhole.ops import sample_frames

STARTS, MOST_FOLDS, TURNS, DIRECTIONS = 24, 48, 720, 32
ROUND = 0
"""The symmetry of a thing that looks the same at any angle."""
ROUND_TURNS = 30
"""In how many positions such a thing is tried."""


def signature(images: Tensor, image_of: Tensor, frames: Frames, points: Tensor) -> Tensor:
    """Unit vectors [*frames, values] of what the frames show. Products of two are correlations."""
    image_of = image_of.view(-1, *[1] * (frames.ndim - 3)).expand(frames.shape[:-2])
    samples = sample_frames(images, image_of.flatten(), frames.reshape(-1, 2, 3), points).flatten(1)
    return F.normalize(samples - samples.mean(1, keepdim=True)).view(*frames.shape[:-2], -1)


def slopes(images: Tensor, image_of: Tensor, frames: Frames, points: Tensor) -> Tensor:
    """The same of gradients, which tell shapes apart far more sharply than shades do."""
    steps = 0.5 * torch.tensor([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
    samples = sample_frames(images, image_of, frames, (points + steps[:, None]).flatten(0, 1))
    ahead, behind = samples.unflatten(2, (2, -1)).unbind(2)
    return F.normalize((ahead - behind).flatten(1))


def turns(angles: Tensor) -> Frames:
    return frame(angles.new_zeros(*angles.shape, 2), angles)


def around(count: int) -> Frames:
    return turns(torch.arange(count) * 2 * math.pi / count)


def farthest(points: Float[Tensor, "points 2"]) -> Float[Tensor, "directions 2"]:
    return points[(around(DIRECTIONS)[:, :, 0] @ points.T).argmax(1)]


def climb(
    images: Tensor,
    image_of: Tensor,
    starts: Float[Tensor, "crops starts 2 3"],
    points: Float[Tensor, "points 2"],
    wanted: Tensor,
    free: int,
) -> tuple[Frames, Tensor]:
    """From each start, the frame nearby whose signature is most like `wanted`, and how like.

    The first so many of x, y, angle and scale are `free`.
    """
    radius = float(points.square().sum(1).mean().sqrt())
    moves = torch.cat([torch.zeros(1, 4), torch.eye(free, 4), -torch.eye(free, 4)])
    frames = starts
    for step in 2, 2, 1.5, 1, 1, 0.7, 0.5, 0.35, 0.25, 0.15:
        amounts = step * moves
        nudges = frame(amounts[:, :2], amounts[:, 2] / radius, (amounts[:, 3] / radius / 2).exp())
        tried = compose(frames[:, :, None], nudges)
        likeness = signature(images, image_of, tried, points) @ wanted
        # Each amount goes its own better way at once, if that is better than the best alone.
        gains = (likeness - likeness[..., :1]).relu()
        amounts = (gains / gains.amax(2, keepdim=True).clamp_min(1e-9)) @ amounts
        joint = frame(
            amounts[..., :2], amounts[..., 2] / radius, (amounts[..., 3] / radius / 2).exp()
        )
        tried = torch.cat([tried, compose(frames, joint)[:, :, None]], 2)
        last = signature(images, image_of, tried[:, :, -1:], points) @ wanted
        best, at = torch.cat([likeness, last], 2).max(2)
        frames = tried.take_along_dim(at[..., None, None, None], 2)[:, :, 0]
    return frames, best


def aligned(
    images: Tensor, centres: Frames, box: Frames, points: Tensor, wanted: Tensor, free: int
) -> tuple[Frames, Tensor]:
    """The best frame for each image, and its correlation. A tie goes to the one that is not turned.

    The search starts from `box`, in the frames of the `centres`, turned about those.
    """
    image_of = torch.arange(len(images))
    starts = compose(compose(centres[:, None], around(STARTS)), box)
    rough = signature(images, image_of, starts, points) @ wanted
    is_peak = (rough >= rough.roll(1, 1)) & (rough >= rough.roll(-1, 1))
    picked = F.pad((rough + is_peak).topk(5).indices, (1, 0))
    starts = starts.take_along_dim(picked[..., None, None], 1)
    frames, likeness = climb(images, image_of, starts, points, wanted, free)
    at = (likeness + 0.01 * (torch.arange(likeness.shape[1]) == 0)).argmax(1)
    return frames[torch.arange(len(at)), at], likeness[torch.arange(len(at)), at]


def pivot(image: Tensor, own: Frames, points: Tensor) -> Float[Tensor, "2"]:
    """The point, in the frame `own`, about which a turn changes the image least."""
    first = torch.zeros(1, dtype=torch.long)
    angles = 2 * math.pi * torch.tensor([1 / 2, 1 / 3, 2 / 5, 3 / 7])
    wanted = signature(image, first, own[None], points)[0]
    starts = compose(own, turns(angles))[None]
    frames, likeness = climb(image, first, starts, points, wanted, 2)
    at = int(likeness.argmax())
    shift = torch.linalg.solve(own[:, :2], frames[0, at, :, 2] - own[:, 2])
    found: Tensor = torch.linalg.solve(torch.eye(2) - turns(angles[at])[:, :2], shift)
    return found


def folds(alike: Tensor) -> int:
    """The symmetry that these marks [TURNS] show, of the turns that leave a thing as it is."""
    if alike.all():
        return ROUND
    for count in range(MOST_FOLDS, 1, -1):
        if alike[(torch.arange(count) * TURNS / count).round().long()].all():
            return count
    return 1
