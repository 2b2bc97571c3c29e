"""Finding pictures that are the same, though resized, saved again, mirrored or turned."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Array
from partwhole.data.leakage.groups import components
from partwhole.data.leakage.signatures import Signatures

SIDE, FREQUENCIES = 24, 12
RADII = (0.02, 0.06, 0.18)
"""Saving as JPEG moves a descriptor by 0.005 to 0.07, and two handwritten digits are 0.07 apart
or more. The last radius holds every copy."""
CORRELATION, CLOSE_CORRELATION, MOST_COPIES = 0.995, 0.9997, 16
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
    """The same for a picture that is mirrored or turned by quarters.

    Its length is 1, but down to a half for fine texture, which saving changes most and which
    nothing else comes near.
    Mirroring changes the signs of the odd frequencies, and turning swaps the two axes too.
    """
    found = spectra(thumbnails)
    is_even = torch.arange(FREQUENCIES) % 2 == 0
    found = found.where(is_even & is_even[:, None], found.abs())
    mixed = (found + found.mT).triu(1) + (found - found.mT).abs().tril(-1)
    rows = (mixed / 2**0.5 + found * torch.eye(FREQUENCIES)).flatten(1)
    rows = F.normalize(rows, dim=1)
    freedom = 1 / rows.pow(4).sum(1, keepdim=True).clamp_min(1e-6)
    return torch.mul(rows, (2.25 - freedom / 20).clamp(0.5, 1)).numpy()


@cache
def orientations() -> Tensor:
    """[8, pixels]: where each pixel is read from. The last four swap the axes."""
    places = torch.arange(SIDE * SIDE).view(SIDE, SIDE)
    flips: list[list[int]] = [[], [0], [1], [0, 1]]
    return torch.stack([each.flip(axes).flatten() for each in (places, places.T) for axes in flips])


class Pictures(NamedTuple):
    thumbnails: Array
    """[items, pixels] in bytes."""
    shapes: Array
    """Channels, height and width."""
    tints: Array
    contrasts: Array
    """The range that each thumbnail was stretched from."""
    are_lossy: Array
    classes: Array


def near_copies(signatures: Signatures, pictures: Pictures) -> Array:
    """Pairs of indices [pairs, 2].

    Copies correlate above 0.995, differ nowhere by much, and unless one is grey, have one tint.
    They may be mirrored or turned, unless that is what gives them different classes.

    That happens by chance among many that look alike, such as screws, and among plain shapes with
    a little noise. Those must correlate above 0.9997, unless saving again explains more.
    """
    pairs, (thumbnails, shapes, tints, _, are_lossy, _) = signatures.near(RADII[-1]), pictures
    pieces = np.split(pairs, range(1024, len(pairs), 1024))
    correlations, plainness = np.hstack([_compared(pictures, *some.T) for some in pieces])
    is_grey = (shapes[pairs, 0] == 1).any(1)
    has_tint = is_grey | (abs(np.subtract(*tints[pairs.T])).max(1) < LARGEST_TINT)
    is_copy = (correlations > CORRELATION) & has_tint
    sets = components(count := len(thumbnails), pairs[is_copy])[pairs]
    is_crowded = np.isin(sets[:, 0], sets[sets[:, 0] != sets[:, 1]])
    is_large = shapes[pairs, 1:].min((1, 2)) >= 4 * SIDE
    is_resized = np.not_equal(*shapes[pairs.T, 1:].prod(2))
    in_doubt = (plainness > 0) & ~is_resized & ~are_lossy[pairs].any(1)
    in_doubt |= (is_crowded & is_large) | are_of_a_look(pairs, is_copy, count)
    is_copy &= ~in_doubt | (correlations > CLOSE_CORRELATION)
    return np.compress(is_copy & ~are_of_a_look(pairs, is_copy, count), pairs, 0)


def _compared(pictures: Pictures, a: Array, b: Array) -> Array:
    """The correlation in the best orientation, or zero for a pair that differs much at some place,
    and whether the pictures are plain."""
    turned = torch.from_numpy(pictures.thumbnails[a])[:, orientations()]
    second, shapes = torch.from_numpy(pictures.thumbnails[b]).float(), pictures.shapes
    way = (turned.float() @ _unit(second)[..., None])[..., 0].argmax(1)
    way *= torch.from_numpy(pictures.classes[a] == pictures.classes[b])
    first = turned[torch.arange(len(a)), way].float()
    sizes = np.where(way.numpy()[:, None] < 4, shapes[a, 1:], shapes[a, :0:-1])
    largest = np.where((sizes != shapes[b, 1:]).any(1), LARGEST_GAP_RESIZED, LARGEST_GAP)
    is_close = (first - second).abs().amax(1).numpy() / 255 < largest
    return np.stack(
        [
            (_unit(first) * _unit(second)).sum(1).numpy() * is_close,
            are_plain(pictures.thumbnails[b]),
        ]
    )


def are_plain(thumbnails: Array) -> Array:
    """Of little but two levels, as drawn shapes are."""
    return np.greater(((thumbnails < 64) | (thumbnails > 191)).mean(1), 0.85)  # type: ignore[no-any-return]


def _unit(rows: Tensor) -> Tensor:
    return F.normalize(rows - rows.mean(1, keepdim=True), dim=1)


def are_of_a_look(pairs: Array, is_copy: Array, count: int) -> Array:
    """A crowd of different items that all match is a look, such as one part on one bench."""
    crowd = components(count, pairs[is_copy])
    most = max(count / 10, min(count / 2, MOST_COPIES), len(orientations()))
    return np.greater(np.bincount(crowd)[crowd[pairs[:, 0]]], most)
