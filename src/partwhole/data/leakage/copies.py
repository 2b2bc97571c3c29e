"""Finding pictures that are the same, though resized, saved again, mirrored or turned."""

from functools import cache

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

    In some orientation copies correlate above 0.995, differ nowhere by much, and unless one is
    grey, have one tint. Among many that look alike, such as screws, that happens by chance, and
    large pictures, which saving again hardly changes, must correlate above 0.9997.
    """
    pairs, count = signatures.near(RADII[-1]), len(thumbnails)
    pieces = np.split(pairs, range(1024, len(pairs), 1024))
    correlations = np.concatenate([_correlations(thumbnails, shapes, *some.T) for some in pieces])
    is_grey = (shapes[pairs, 0] == 1).any(1)
    has_tint = is_grey | (abs(np.subtract(*tints[pairs.T])).max(1) < LARGEST_TINT)
    is_copy = (correlations > CORRELATION) & has_tint
    sets = components(count, pairs[is_copy])[pairs]
    is_crowded = np.isin(sets[:, 0], sets[sets[:, 0] != sets[:, 1]])
    is_large = shapes[pairs, 1:].min((1, 2)) >= 4 * SIDE
    in_doubt = (is_crowded & is_large) | _are_of_a_look(pairs, is_copy, count)
    is_copy &= ~in_doubt | (correlations > CLOSE_CORRELATION)
    return np.compress(is_copy & ~_are_of_a_look(pairs, is_copy, count), pairs, 0)


def _correlations(thumbnails: Array, shapes: Array, a: Array, b: Array) -> Array:
    """In the best orientation, or zero for a pair that differs much at some place."""
    turned, second = (
        torch.from_numpy(thumbnails[a])[:, orientations()],
        torch.from_numpy(thumbnails[b]).float(),
    )
    way = (turned.float() @ _unit(second)[..., None])[..., 0].argmax(1)
    first = turned[torch.arange(len(a)), way].float()
    sizes = np.where(way.numpy()[:, None] < 4, shapes[a, 1:], shapes[a, :0:-1])
    largest = np.where((sizes != shapes[b, 1:]).any(1), LARGEST_GAP_RESIZED, LARGEST_GAP)
    is_close = (first - second).abs().amax(1).numpy() / 255 < largest
    return np.where(is_close, (_unit(first) * _unit(second)).sum(1).numpy(), 0)


def _unit(rows: Tensor) -> Tensor:
    return F.normalize(rows - rows.mean(1, keepdim=True), dim=1)


def _are_of_a_look(pairs: Array, is_copy: Array, count: int) -> Array:
    """A crowd of different pictures that all match is a look, such as one part on one bench."""
    crowd = components(count, pairs[is_copy])
    return np.greater(np.bincount(crowd)[crowd[pairs[:, 0]]], max(MOST_COPIES, count / 10))
