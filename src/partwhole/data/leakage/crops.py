"""Finding copies that were cropped, or turned by any angle, as augmenting a folder makes them."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Array, Collection
from partwhole.data.leakage.alignment import (
    BLUR,
    SCALES,
    Fits,
    bilinear,
    details,
    fisher,
    refined_fits,
)
from partwhole.data.leakage.copies import Pictures, are_plain
from partwhole.data.leakage.groups import components
from partwhole.data.leakage.signatures import NO_PAIRS
from partwhole.data.leakage.stems import namesakes

RINGS, SPOKES, HARMONICS, REACH = (1.5, 3.0, 4.5, 6.0, 7.5), 16, 5, 3
FEWEST, MOST, TRIED, CANDIDATES, FAR_RANK = 20, 20_000, 100, 3, 16
LEAST_FIT, LEAD, SURE_LEAD, MOST_FOR_SURE = 1.5, 0.9, 1.3, 1.0
"""Of Fisher's transform of a correlation. Unrelated photographs reach a lead of 0.8."""
LEAST_CHANGE, LARGEST_GAIN = 0.06, 0.03
"""A copy has changed by so much in scale or in radians. One that has only moved may be another
shot instead, and is a copy only in the same light, and where no stem can make it a family."""
LEAST_SHARES, FEWEST_LINKED = {"changed": 0.25, "sure": 0.04, "moved": 0.6}, 4
"""Of the sample, that must have a copy of each sort for that sort to count."""
PLAIN_SHARE = 0.45
"""The same among plain shapes, where an affine map takes any box to any other."""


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


def cropped_copies(pictures: Pictures, collection: Collection, copies: Array) -> Array:
    """Pairs of indices. `copies` numbers the items, alike for the copies that are found already.

    A copy fits its original far better than other pictures of its class do. Some digits do that
    by chance, so a sample first shows in which ways the set was augmented, if in any.
    """
    distinct = np.unique(copies, return_index=True)[1]
    if not FEWEST <= len(distinct) <= MOST:
        return NO_PAIRS
    named = [at for stem in namesakes(collection) if "0" in stem.form for at in stem.members]
    search = _Search(Pictures(*(field[distinct] for field in pictures)), np.isin(distinct, named))
    everything = np.arange(len(distinct))
    found = search.links(sample := everything[:: -(-len(distinct) // TRIED)])
    least = PLAIN_SHARE * are_plain(search.pictures.thumbnails[sample]).mean()
    ways = [
        way
        for way, pairs in found.items()
        if len(np.unique(pairs[:, 0]))
        >= max(max(LEAST_SHARES[way], least) * len(sample), FEWEST_LINKED)
    ]
    if ways and len(sample) < len(distinct):
        found = search.links(everything)
    pairs = np.concatenate([NO_PAIRS, *(found[way] for way in ways)])
    crowds = components(len(distinct), pairs)
    is_few = np.bincount(crowds)[crowds] <= search.most_copies
    return np.compress(is_few[pairs[:, 0]], distinct[pairs], 0)


class _Search:
    def __init__(self, pictures: Pictures, have_stems: Array) -> None:
        self.pictures, self.classes, self.have_stems = pictures, pictures.classes, have_stems
        self.images = details(pictures.thumbnails, BLUR)
        self.gallery = torch.cat(
            [_invariants(some, everywhere=False)[:, 0] for some in self.images.split(4096)]
        )
        self.most_copies = np.minimum(
            np.bincount(self.classes)[self.classes] // 2, len(have_stems) // 10
        )
        """More than that are what a class looks like."""

    def links(self, queries: Array) -> dict[str, Array]:
        """The pairs of a query and a copy, by each of the ways in `LEAST_SHARES`."""
        queries = queries[self.most_copies[queries] >= 2]
        pairs = np.stack(np.broadcast_arrays(queries[:, None], self._candidates(queries)), 2)
        fits, changes, gains = self._fits(pairs.reshape(-1, 2)).reshape(3, *pairs.shape[:2])
        strangers, fits = fisher(fits[:, CANDIDATES:]).max(1, keepdims=True), fisher(fits)
        stands_out = fits > np.maximum(strangers + LEAD, LEAST_FIT)
        is_changed = stands_out & (changes > LEAST_CHANGE)
        is_plain = are_plain(self.pictures.thumbnails[queries])[:, None]
        is_moved = stands_out & ~is_plain & ~self.have_stems[pairs].all(2)
        # Reading between pixels loses contrast, which cancels against the same the other way.
        own, other = self.pictures.contrasts[moved := pairs[is_moved]].T
        light = np.sqrt(gains[is_moved] / self._fits(moved[:, ::-1].copy())[2]) * other / own
        return {
            "changed": pairs[is_changed],
            "sure": pairs[
                is_changed & (fits > strangers + SURE_LEAD) & (strangers < MOST_FOR_SURE)
            ],
            "moved": moved[abs(light - 1) < LARGEST_GAIN],
        }

    def _fits(self, pairs: Array) -> Array:
        found = np.zeros((len(Fits._fields), len(pairs)))
        for start in range(0, len(pairs), 64):
            own, other = self.images[pairs[start : start + 64].T]
            found[:, start : start + 64] = refined_fits(other, own)
        return found

    def _candidates(self, queries: Array) -> Array:
        """The best of each one's class, and then two that rank too low to be copies."""
        found = np.empty((len(queries), CANDIDATES + 2), int)
        for label in np.unique(self.classes[queries]):
            members = np.flatnonzero(self.classes == label)
            rows = np.flatnonzero(self.classes[queries] == label)
            far = min(self.most_copies[members[0]], FAR_RANK)
            ranks = np.minimum([*range(CANDIDATES), far, far + far // 2], len(members) - 2)
            gallery = self.gallery[members].T
            for some in np.split(rows, range(16, len(rows), 16)):
                alike = (_invariants(self.images[queries[some]], everywhere=True) @ gallery).amax(1)
                alike[torch.from_numpy(queries[some, None] == members)] = -torch.inf
                found[some] = members[alike.topk(int(ranks.max()) + 1).indices.numpy()[:, ranks]]
        return found
