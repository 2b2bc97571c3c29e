"""Finding pictures that are the same, though resized, saved again, mirrored or turned."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Array
from partwhole.data.leakage.groups import components
from partwhole.data.leakage.signatures import NO_PAIRS, Signatures

SIDE, FREQUENCIES = 24, 12
RADII = (0.02, 0.06, 0.18)
"""Saving as JPEG moves a descriptor by 0.005 to 0.07, and two handwritten digits are 0.07 apart
or more. The last radius holds every copy."""
CORRELATION, MOST_COPIES = 0.995, 16
LARGEST_GAP, LARGEST_GAP_RESIZED, LARGEST_TINT = 0.12, 0.25, 0.1
"""As shares of a thumbnail's range. Saving again spreads its error, and another stroke does not."""


def spectra(thumbnails: Array) -> Tensor:
    """The lowest frequencies of the cosine transform, without the mean."""
    places, frequencies = torch.arange(SIDE) + 0.5, torch.arange(FREQUENCIES)[:, None]
    basis = F.normalize(torch.cos(torch.pi * frequencies * places / SIDE), dim=1)
    found = basis @ torch.from_numpy(thumbnails).view(-1, SIDE, SIDE).float() @ basis.T
    found[:, 0, 0] = 0
    return found


def descriptors(thumbnails: Array) -> Array:
    """Of length 1, and the same for a picture that is mirrored or turned by quarters.

    Mirroring changes the signs of the odd frequencies, and turning swaps the two axes too.
    """
    found = spectra(thumbnails)
    is_even = torch.arange(FREQUENCIES) % 2 == 0
    found = found.where(is_even & is_even[:, None], found.abs())
    mixed = (found + found.mT).triu(1) + (found - found.mT).abs().tril(-1)
    rows = (mixed / 2**0.5 + found * torch.eye(FREQUENCIES)).flatten(1)
    return F.normalize(rows, dim=1).numpy()


@cache
def orientations() -> Tensor:
    """[8, pixels]: where each pixel is read from. The last four swap the axes."""
    places = torch.arange(SIDE * SIDE).view(SIDE, SIDE)
    flips: list[list[int]] = [[], [0], [1], [0, 1]]
    return torch.stack([each.flip(axes).flatten() for each in (places, places.T) for axes in flips])


def near_copies(signatures: Signatures, thumbnails: Array, shapes: Array, tints: Array) -> Array:
    """Pairs of indices [pairs, 2], from thumbnails in bytes, [channels, height, width] and tints.

    In some orientation copies correlate above 0.995 and differ nowhere by much. Unless one is
    grey, they have one tint.
    """
    rows, pairs = torch.from_numpy(thumbnails), [NO_PAIRS]
    candidates = signatures.near(RADII[-1])
    for start in range(0, len(candidates), 1024):
        a, b = (some := candidates[start : start + 1024]).T
        turned, second = rows[a][:, orientations()], rows[b].float()
        way = (turned.float() @ (second - second.mean(1, keepdim=True))[..., None])[..., 0].argmax(
            1
        )
        first = turned[torch.arange(len(a)), way].float()
        sizes = np.where(way.numpy()[:, None] < 4, shapes[a, 1:], shapes[a, :0:-1])
        is_resized = (sizes != shapes[b, 1:]).any(1)
        gap = (first - second).abs().amax(1).numpy() / 255
        is_close = gap < np.where(is_resized, LARGEST_GAP_RESIZED, LARGEST_GAP)
        is_grey = (shapes[a, 0] == 1) | (shapes[b, 0] == 1)
        has_tint = is_grey | (abs(tints[a] - tints[b]).max(1) < LARGEST_TINT)
        correlates = ((_unit(first) * _unit(second)).sum(1) > CORRELATION).numpy()
        pairs.append(some[correlates & is_close & has_tint])
    return _without_common_looks(np.concatenate(pairs), len(thumbnails))


def _unit(rows: Tensor) -> Tensor:
    return F.normalize(rows - rows.mean(1, keepdim=True), dim=1)


def _without_common_looks(pairs: Array, count: int) -> Array:
    """A crowd of different pictures that all match is a look, such as one part on one bench."""
    crowd = components(count, pairs)
    sizes = np.bincount(crowd)[crowd[pairs[:, 0]]]
    return np.compress(sizes <= max(MOST_COPIES, count / 10), pairs, 0)
