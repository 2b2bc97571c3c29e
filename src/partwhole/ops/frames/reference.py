"""The definitions of the operations on frames, in plain PyTorch."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

BINOMIAL = 1, 4, 6, 4, 1
TIE = 0.999
"""A square that is this share of its neighbour's is level with it, whatever the rounding."""


def resample(
    pixels: Tensor, left: float, top: float, step: float, rows: int, columns: int
) -> Tensor:
    def filtered(values: Tensor, axis: int, origin: float, count: int) -> Tensor:
        size, reach = values.shape[axis], max(step, 1)
        centres = origin + (torch.arange(count, dtype=torch.float64) + 0.5) * step - 0.5
        centres = centres.clamp(0, size - 1)[:, None]
        places = (centres - reach).floor() + 1 + torch.arange(math.ceil(2 * reach))
        weights = (1 - (places - centres).abs() / reach).relu() * (places >= 0) * (places < size)
        weights, places = weights / weights.sum(1, keepdim=True), places.clamp(0, size - 1).long()
        values = values.movedim(axis, -1)
        taps = zip(weights.T.to(values.device, torch.float32), places.T, strict=True)
        return torch.as_tensor(sum(weight * values[..., at] for weight, at in taps))

    return filtered(filtered(pixels, 1, top, rows), 1, left, columns) / 255


def ridges(images: Tensor) -> Tensor:
    padded = F.pad(images, (4, 4, 4, 4), mode="replicate")
    taps = images.new_tensor(BINOMIAL) / 16
    blurred = (padded.unfold(2, 5, 1) * taps).sum(-1)
    blurred = (blurred.unfold(3, 5, 1) * taps).sum(-1)
    dx = (blurred[..., 1:-1, 2:] - blurred[..., 1:-1, :-2]) / 2
    dy = (blurred[..., 2:, 1:-1] - blurred[..., :-2, 1:-1]) / 2
    squares, strongest = (dx.square() + dy.square()).max(1, keepdim=True)
    dx, dy = (d.gather(1, strongest)[..., 1:-1, 1:-1] for d in (dx, dy))
    height, width = images.shape[2:]

    def moved(down: int, across: int) -> Tensor:
        return squares.narrow(2, 1 + down, height).narrow(3, 1 + across, width)

    def beside(down: int, across: int) -> Tensor:
        return torch.maximum(moved(down, across), moved(-down, -across))

    slope = math.tan(math.pi / 8) ** 2
    rival = beside(1, 1).where(dx * dy > 0, beside(1, -1))
    rival = beside(1, 0).where(dx.square() < slope * dy.square(), rival)
    rival = beside(0, 1).where(dy.square() < slope * dx.square(), rival)
    return torch.cat([dx, dy], 1) * (moved(0, 0) >= TIE * rival)


def sample_frames(
    images: Tensor, image_of: Tensor, frames: Tensor, patterns: Tensor, pattern_of: Tensor
) -> Tensor:
    channels, height, width = images.shape[1:]
    u, v = patterns[pattern_of, :, None].unbind(1)
    x, y = (
        (row[..., :1] * u + row[..., 1:2] * v + row[..., 2:] - 0.5).nan_to_num().clamp(0, size - 1)
        for row, size in zip(frames[:, :, None].unbind(1), (width, height), strict=True)
    )
    left, top = x.detach().long(), y.detach().long()
    right, bottom = (left + 1).clamp(max=width - 1), (top + 1).clamp(max=height - 1)
    planes = image_of[:, None, None] * channels + torch.arange(channels).to(top)[:, None]

    def along(row: Tensor) -> Tensor:
        start = (planes * height + row) * width
        return images.take(start + left).lerp(images.take(start + right), x - left)

    return along(top).lerp(along(bottom), y - top)


def lead_votes(votes: Tensor, weights: Tensor, pools: Tensor) -> Tensor:
    from scipy.sparse import coo_array
    from scipy.spatial import KDTree

    tree = KDTree(torch.cat([votes.double(), 2.0 * pools[:, None]], 1).numpy(force=True))
    pairs = tree.sparse_distance_matrix(tree, 1, output_type="ndarray")
    pairs = pairs[pairs["v"] < 1]
    closeness = coo_array(
        (1 - pairs["v"] ** 2, (pairs["i"], pairs["j"])), (len(votes),) * 2
    ).tocsr()
    leaders = np.full(len(votes), -1)
    for vote in np.argsort(-(closeness @ weights.numpy(force=True)), stable=True).tolist():
        if leaders[vote] < 0:
            near = closeness.indices[closeness.indptr[vote] : closeness.indptr[vote + 1]]
            leaders[near[leaders[near] < 0]] = vote
    return torch.from_numpy(leaders).to(votes.device)
