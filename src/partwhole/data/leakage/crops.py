"""Finding copies that were cropped, or turned by any angle, as augmenting a folder makes them."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Array
from partwhole.data.leakage.alignment import BLUR, SCALES, bilinear, details, fisher, refined_fits
from partwhole.data.leakage.groups import components
from partwhole.data.leakage.signatures import NO_PAIRS

RINGS, SPOKES, HARMONICS, REACH = (1.5, 3.0, 4.5, 6.0, 7.5), 16, 5, 3
FEWEST, MOST, TRIED, CANDIDATES, FAR_RANK = 20, 20_000, 100, 3, 16
LEAST_FIT, LEAD, SURE_LEAD, MOST_FOR_SURE = 1.5, 0.9, 1.3, 1.0
"""Of Fisher's transform of a correlation. Unrelated photographs reach a lead of 0.8."""
LEAST_CHANGE = 0.06
"""In scale or in radians. Pictures that fit as they lie are near copies, or else other shots."""
AUGMENTED, FEWEST_SURE = 0.25, 4


@cache
def _sampling(*, everywhere: bool) -> Tensor:
    """[pixels, places x 2 x rings x harmonics]: the Fourier series of each ring around a place.

    The places are the centre, or with `everywhere`, each shift of it at each scale.
    """
    angles = torch.arange(SPOKES) * (2 * torch.pi / SPOKES)
    rings = torch.tensor(RINGS)[:, None] * torch.exp(1j * angles)
    moves = torch.arange(-REACH, REACH + 1).float() if everywhere else torch.zeros(1)
    scales = torch.tensor(SCALES if everywhere else [1.0])
    centres = torch.complex(moves, moves[:, None]).flatten()
    points = centres[:, None, None, None] + scales[:, None, None] * rings
    waves = angles[:, None] * torch.arange(HARMONICS)
    weights = bilinear(points.flatten()).view(-1, len(centres) * len(scales), 1, len(RINGS), SPOKES)
    series = weights @ torch.stack([waves.cos(), waves.sin()])
    return (series * torch.tensor(RINGS).sqrt()[:, None]).flatten(1)


def _invariants(images: Tensor, *, everywhere: bool) -> Tensor:
    """[items, places, dim] of length 1, which no turn or mirroring about a place changes."""
    series = images.flatten(1) @ _sampling(everywhere=everywhere)
    real, imaginary = series.view(len(images), -1, 2, len(RINGS), HARMONICS).unbind(2)
    products = [
        (
            real[:, :, gap:] * real[:, :, : len(RINGS) - gap]
            + imaginary[:, :, gap:] * imaginary[:, :, : len(RINGS) - gap]
        ).flatten(2)
        for gap in range(3)
    ]
    rows = torch.cat(products, 2)
    return F.normalize(rows.sign() * rows.abs().sqrt(), dim=2)


def cropped_copies(thumbnails: Array, classes: Array, copies: Array) -> Array:
    """Pairs of indices. `classes` numbers the items, and so does `copies`, of those found already.

    A copy fits its original far better than other pictures of its class do. Some digits do that
    by chance, so unless a sample shows that the set was augmented, the fit must be closer still.
    """
    distinct = np.unique(copies, return_index=True)[1]
    if not FEWEST <= len(distinct) <= MOST:
        return NO_PAIRS
    search = _Search(details(thumbnails[distinct], BLUR), classes[distinct])
    everything = np.arange(len(distinct))
    pairs, is_likely, is_sure = search.links(sample := everything[:: -(-len(distinct) // TRIED)])
    is_augmented = len(np.unique(pairs[is_likely, 0])) >= AUGMENTED * len(sample)
    if not is_augmented and len(np.unique(pairs[is_sure, 0])) < FEWEST_SURE:
        return NO_PAIRS
    if len(sample) < len(distinct):
        pairs, is_likely, is_sure = search.links(everything)
    pairs = pairs[is_likely if is_augmented else is_sure]
    crowds = components(len(distinct), pairs)
    is_few = np.bincount(crowds)[crowds] <= search.most_copies
    return distinct.take(pairs[is_few[pairs[:, 0]]])


class _Search:
    def __init__(self, images: Tensor, classes: Array) -> None:
        self.images, self.classes = images, classes
        self.gallery = torch.cat(
            [_invariants(some, everywhere=False)[:, 0] for some in images.split(4096)]
        )
        self.most_copies = np.minimum(np.bincount(classes)[classes] // 2, len(classes) // 10)
        """More than that are what a class looks like."""

    def links(self, queries: Array) -> tuple[Array, Array, Array]:
        """Each query with its candidates [pairs, 2], and which pairs are likely, and sure."""
        queries = queries[self.most_copies[queries] >= 2]
        pairs = np.stack(np.broadcast_arrays(queries[:, None], self._candidates(queries)), 2)
        fits, changes = np.zeros((2, pairs.size // 2))
        for start in range(0, len(fits), 64):
            own, other = self.images[pairs.reshape(-1, 2)[start : start + 64].T]
            fits[start : start + 64], changes[start : start + 64] = refined_fits(other, own)
        fits, changes = (each.reshape(pairs.shape[:2]) for each in (fisher(fits), changes))
        strangers, fits = fits[:, CANDIDATES:].max(1, keepdims=True), fits[:, :CANDIDATES]
        is_likely = (fits > np.maximum(strangers + LEAD, LEAST_FIT)) & (
            changes[:, :CANDIDATES] > LEAST_CHANGE
        )
        is_sure = is_likely & (fits > strangers + SURE_LEAD) & (strangers < MOST_FOR_SURE)
        return pairs[:, :CANDIDATES].reshape(-1, 2), is_likely.ravel(), is_sure.ravel()

    def _candidates(self, queries: Array) -> Array:
        """The best of each one's class, and then two that rank too low to be copies."""
        found = np.empty((len(queries), CANDIDATES + 2), int)
        for label in np.unique(self.classes[queries]):
            members, rows = (
                np.flatnonzero(self.classes == label),
                np.flatnonzero(self.classes[queries] == label),
            )
            far = min(self.most_copies[members[0]], FAR_RANK)
            ranks = np.minimum([*range(CANDIDATES), far, far + far // 2], len(members) - 2)
            gallery = self.gallery[members].T
            for some in np.split(rows, range(16, len(rows), 16)):
                alike = (_invariants(self.images[queries[some]], everywhere=True) @ gallery).amax(1)
                alike[torch.from_numpy(queries[some, None] == members)] = -torch.inf
                found[some] = members[alike.topk(int(ranks.max()) + 1).indices.numpy()[:, ranks]]
        return found
