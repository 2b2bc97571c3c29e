"""Things that must not be found: grounds, clutter, and the right parts in wrong arrangements."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.geometry.frames import frame, grid
from partwhole.ops import sample_frames

Sprites = Float[Tensor, "sprites channels+1 side side"]
"""Colours that are multiplied by their opacity already, and then that opacity."""


def uniform(low: float, high: float, *size: int) -> Tensor:
    return torch.empty(size).uniform_(low, high)


def chance(share: float, *size: int) -> Tensor:
    return torch.rand(size) < share


def waves(count: int, side: int, cells: int) -> Float[Tensor, "count 1 side side"]:
    """Smooth noise, of about unit deviation, with so many `cells` along a side."""
    coarse = torch.randn(count, 1, cells + 1, cells + 1)
    return F.interpolate(coarse, (side, side), mode="bicubic", align_corners=True)


def textures(count: int, side: int, channels: int) -> Float[Tensor, "count channels side side"]:
    """Grain, clouds, stripes, tiles and blotches, each of zero mean and unit deviation."""
    x, y = grid(side, side).T.view(2, side, side)
    sizes = [max(side // cell, 2) for cell in (1, 2, 4, 8, 16, 32)]
    octaves = torch.cat([waves(count, side, cells) for cells in sizes], 1)
    clouds = (octaves * torch.rand(count, len(sizes), 1, 1) ** 4).sum(1, keepdim=True)
    pace, hardness = uniform(0.15, 1.4, count, 1, 1, 1), uniform(1, 5, count, 1, 1, 1)
    stripes = (pace * x + 2 * torch.rand(count, 1, 1, 1) ** 2 * octaves[:, -2:-1]).sin()
    patterns = [
        clouds,
        clouds,
        (hardness * (stripes - torch.rand(count, 1, 1, 1))).tanh(),
        (hardness * (pace * x / 2).sin()).tanh() * (hardness * (pace * y / 2).sin()).tanh(),
        (6 * octaves[:, 3:5]).tanh().sum(1, keepdim=True),
        (-(5 * octaves[:, 4:5]).square()).exp() + (3 * (octaves[:, 2:3] - 1.8)).sigmoid(),
    ]
    picked = torch.stack(patterns)[torch.arange(count) % len(patterns), torch.arange(count)]
    picked = picked + 0.15 * picked.std((2, 3), keepdim=True) * clouds
    picked = picked * (1 + 0.5 * torch.randn(count, channels, 1, 1) * (channels > 1))
    spread, mean = torch.std_mean(picked, (1, 2, 3), keepdim=True)
    return (picked - mean) / spread


def silhouettes(count: int, side: int) -> Float[Tensor, "count 1 side side"]:
    """Blobs, gears, rings, blocks, cards and tangles, as each pixel's depth in its shape."""

    def drawn(low: float, high: float, many: int = 1) -> Tensor:
        return uniform(low, high, count, many, 1, 1)

    x, y = grid(side, side).T.view(2, side, side)
    reach = side / 2 - 2
    radius, angle = torch.hypot(x, y), torch.atan2(y, x)
    orders = torch.cat(
        [torch.arange(2.0, 5).expand(count, 3)[..., None, None], drawn(5, 16).round()], 1
    )
    ripples = (drawn(0, 0.5, 4) ** 2 * (orders * angle + drawn(0, 7, 4)).cos()).sum(1, keepdim=True)
    rim = reach * drawn(0.45, 0.8) * (1 + ripples)
    hole = rim * drawn(0.2, 0.8) * chance(0.35, count, 1, 1, 1) - 1
    blobs = torch.minimum(rim - radius, radius - hole)
    turn = drawn(-1, 1, 4) * chance(0.5, count, 1, 1, 1)
    u, v = x - reach * drawn(-0.45, 0.45, 4), y - reach * drawn(-0.45, 0.45, 4)
    along, across = u * turn.cos() + v * turn.sin(), v * turn.cos() - u * turn.sin()
    blocks = torch.minimum(
        reach * drawn(0.3, 0.9, 4) - along.abs(), 1 + reach * drawn(0.2, 0.8, 4) ** 2 - across.abs()
    )
    blocks = (blocks - side * chance(0.3, count, 4, 1, 1) * torch.arange(4)[:, None, None]).amax(
        1, True
    )
    cards = torch.minimum(reach * drawn(0.3, 1) - x.abs(), reach * drawn(0.3, 1) - y.abs())
    field = waves(count, side, 5) * side / 6
    tangles = drawn(0.6, 1.6) - field.abs()
    patches = torch.minimum(torch.maximum(blobs, blocks), field + drawn(0, 6))
    depths = torch.stack(
        [blobs, blobs, blocks, cards, cards, tangles.minimum(rim * 1.3 - radius), patches]
    )
    depth = depths[torch.arange(count) % len(depths), torch.arange(count)]
    return depth.minimum(reach - torch.maximum(x.abs(), y.abs()))


def clutter(count: int, side: int, colours: Float[Tensor, "count channels"]) -> Sprites:
    """Made-up things of these colours, plain, shaded, patterned or rimmed."""
    depth, channels = silhouettes(count, side), colours.shape[1]
    opacity = (depth / uniform(1, 2, count, 1, 1, 1) + 0.5).clamp(0, 1)
    pattern = textures(count, side, channels)[torch.randperm(count)]
    rim = (
        (-(depth - 1).square() / 2).exp()
        * torch.randn(count, 1, 1, 1)
        * chance(0.3, count, 1, 1, 1)
    )
    paint = colours[..., None, None] + 0.25 * (torch.rand(count, 1, 1, 1) ** 2 * pattern + rim)
    return torch.cat([paint.clamp(0, 1) * opacity, opacity], 1)


def jumbled(sprites: Sprites) -> Sprites:
    """The box of each cut into two to six pieces, which change places or turn over."""
    results = sprites.clone()
    is_solid = sprites[:, -1] > 0.3
    layouts = [(2, 2)] * 5 + [(1, 2), (2, 1), (1, 3), (3, 1), (2, 3), (3, 2)]
    for result, solid, at in zip(
        results, is_solid, torch.randint(len(layouts), (len(sprites),)), strict=True
    ):
        if not solid.any():
            continue
        low, high = solid.nonzero().aminmax(dim=0)
        (top, left), (down, across) = low.tolist(), layouts[at]
        rows, columns = ((high - low + 1) // torch.tensor([down, across])).tolist()
        box = result[:, top : top + down * rows, left : left + across * columns]
        pieces = (
            box.unflatten(2, (across, columns)).unflatten(1, (down, rows)).permute(1, 3, 0, 2, 4)
        )
        count = down * across
        order = torch.randperm(count)
        order = order.roll(1) if order.equal(torch.arange(count)) else order
        moved = pieces.flatten(0, 1)[order]
        moved = moved.flip(2, 3).where(chance(0.1, count, 1, 1, 1), moved)
        pieces.copy_(moved.view(pieces.shape))
    return results


def stretched(sprites: Sprites) -> Sprites:
    """Squeezed along one axis, to proportions that no tilt of the camera would give."""
    count, _, side, _ = sprites.shape
    frames = frame(torch.full((count, 2), side / 2), torch.zeros(count))
    axis = torch.randint(2, (count,))
    frames[torch.arange(count), axis, axis] = uniform(math.log(1.7), math.log(2.5), count).exp()
    return sample_frames(sprites, torch.arange(count), frames, grid(side, side)).view(sprites.shape)


def bent(sprites: Sprites) -> Sprites:
    """Warped until each is only a relative of what it was."""
    count, _, side, _ = sprites.shape
    bends = torch.cat([waves(count, side, 5) for _ in "xy"], 1).flatten(2).mT
    points = grid(side, side) + uniform(0.05, 0.1, count, 1, 1) * side * bends
    frames, each = frame(torch.full((count, 2), side / 2), torch.zeros(count)), torch.arange(count)
    drawn = sample_frames(sprites, each, frames, points, each).view(sprites.shape)
    return F.pad(drawn[..., 1:-1, 1:-1], (1, 1, 1, 1))


def if_changed(sprites: Sprites, others: Sprites) -> Sprites:
    """Those of the `others` that are not still their sprite, even when turned half round."""

    def unit(images: Tensor) -> Tensor:
        smooth = F.avg_pool2d(images, 2)
        return F.normalize(
            torch.cat([smooth.diff(dim=2).flatten(1), smooth.diff(dim=3).flatten(1)], 1)
        )

    own = unit(sprites)
    likeness = torch.stack([(own * unit(each)).sum(1) for each in (others, others.flip(2, 3))])
    return others[likeness.amax(0) < 0.7]
