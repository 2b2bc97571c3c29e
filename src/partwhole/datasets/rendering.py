"""Stereo pairs of solids, by casting parallel rays."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Item
from partwhole.datasets.solids import MOST_PIECES, solids
from partwhole.geometry import pixel_grid
from partwhole.geometry.scenes import UPRIGHT, rotations

TRAIN, TEST, SIDE = 6000, 1000, 32
VERGENCE = math.radians(5)
"""How far each eye's view is turned from the middle one."""
LIGHT = (-0.36, -0.48, -0.8)

Scenes = Float[Tensor, "batch rows 3 3"]
"""The pieces of a solid, repeated to fill the rows, then its rotation into the camera's axes."""


def render(
    pieces: Float[Tensor, "batch pieces 3 3"],
    turned: Float[Tensor, "batch 3 3"],
    size: tuple[int, int],
) -> Float[Tensor, "batch height width"]:
    """Shaded grey on black. Each piece is a unit cube, cut by a unit ball along its round axes."""
    rounded, centres, halves = pieces.unbind(2)
    x, y = pixel_grid(*size, pieces).flatten(0, 1).T
    plane = torch.stack([x, y, torch.ones_like(x)])
    # In each piece's own axes, the ray of a pixel is start @ (x, y, 1) + depth * step.
    across, down, away = turned[:, None].unbind(2)
    start = torch.stack(torch.broadcast_tensors(across, down, -centres), -1) / halves[..., None]
    step = away.where(away.abs() > 1e-4, 1e-4) / halves

    middle, reach = (start / -step[..., None]) @ plane, step.abs().reciprocal()[..., None]
    near, far = (middle - reach).amax(2), (middle + reach).amin(2)

    # |rounded * (start + depth * step)|² = 1 is a quadratic in the depth.
    a = (rounded * step.square()).sum(-1, keepdim=True).clamp_min(1e-8)
    b = (start * (rounded * step)[..., None]).sum(2)
    square = b[..., None] * b[..., None, :] - a[..., None] * (
        start.mT @ (start * rounded[..., None])
    )
    discriminant = square.flatten(2) @ (plane[:, None] * plane).flatten(0, 1) + a
    half, nearest = discriminant.clamp_min(0).sqrt_().div_(a), (b / -a) @ plane
    enters = torch.maximum(near, nearest - half)
    hits = (enters < torch.minimum(far, nearest + half)) & (discriminant > 0)
    depth, piece = enters.where(hits, 9.0).min(1)

    image, pixel = (depth < 9).nonzero().T
    own_round, own_centre, own_half = pieces[image, piece[image, pixel]].unbind(1)
    seen = torch.stack([x[pixel], y[pixel], depth[image, pixel]], 1)
    point = ((seen[..., None] * turned[image]).sum(1) - own_centre) / own_half
    flat = point.abs() * (1 - own_round)
    face = flat.amax(1, keepdim=True)
    on_curve = (point * own_round).norm(dim=1, keepdim=True) > face
    normal = F.normalize(point * own_round.where(on_curve, flat == face) / own_half, dim=1)
    lit = (normal * (pieces.new_tensor(LIGHT) @ turned)[image]).sum(1)
    shades = torch.zeros_like(depth).index_put_((image, pixel), 0.3 + 0.7 * lit.clamp(0, 1))
    return torch.unflatten(shades, 1, size)


def stereo_pairs(
    scenes: Scenes, size: tuple[int, int], rotation: Float[Tensor, "batch 3 3"] | None = None
) -> Float[Tensor, "batch 2 height width"]:
    """The left and the right eye's view of each solid, after `rotation` in the camera's axes."""
    with torch.autocast(scenes.device.type, enabled=False):
        turned = scenes[:, -1] if rotation is None else rotation.to(scenes) @ scenes[:, -1]
        yaw = scenes.new_tensor([-VERGENCE, VERGENCE])
        eyes = (rotations(yaw, 0 * yaw, 0 * yaw) @ turned[:, None]).flatten(0, 1)
        pieces = scenes[:, :-1].repeat_interleave(2, 0)
        # A few at a time, so that the rays stay in cache.
        few = max(2**15 // math.prod(size), 1)
        views = [
            render(*some, size) for some in zip(pieces.split(few), eyes.split(few), strict=True)
        ]
    return torch.unflatten(torch.cat(views), 0, (-1, 2))


def read_solids() -> list[Item]:
    """Each solid once, from any side and from 10° to 40° above. None is in both splits."""
    made = list(solids(TRAIN + TEST, seed=0))
    padded = [s.pieces[np.arange(MOST_PIECES) % len(s.pieces)] for s in made]
    angles = np.random.default_rng(1).uniform([0, 10], [360, 40], (len(made), 2))
    yaw, pitch = torch.from_numpy(angles).deg2rad().T
    turned = rotations(yaw, pitch, 0 * yaw) @ torch.tensor(UPRIGHT).double()
    scenes = torch.cat([torch.from_numpy(np.stack(padded)), turned[:, None]], 1).float()
    images = (255 * stereo_pairs(scenes, (SIDE, SIDE))).round().byte().numpy()
    rows = enumerate(zip(made, images, scenes.numpy(), strict=True))
    return [
        Item(at, image, solid.family, "train" if at < TRAIN else "test", scene=scene)
        for at, (solid, image, scene) in rows
    ]
