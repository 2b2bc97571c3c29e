"""Making the poses of rigid objects exact, and measuring how well their edges are there."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from partwhole.geometry import compose
from partwhole.geometry.frames import Frames
from partwhole.models.finder.alignment import ROUND_TURNS, turns
from partwhole.models.finder.candidates import is_leading
from partwhole.models.finder.catalogue import BODY_POINTS, Catalogue
from partwhole.models.finder.edges import SPACINGS, Fitting

Tries = Callable[[Tensor, Tensor], tuple[Frames, Tensor]]
"""From each try's candidate and its number among that candidate's, to its frame and example."""


@dataclass(frozen=True)
class Fitter:
    fitting: Fitting
    catalogue: Catalogue
    near_symmetry: Tensor

    def __call__(
        self, image_of: Tensor, frames: Frames, labels: Tensor
    ) -> tuple[Frames, Tensor, Tensor]:
        """The frames, `matches` and `claims` of these candidates.

        The best of the turns that the networks cannot tell apart, and then of the examples.
        """
        frames = self.fitting.zoom * frames
        catalogue, first = self.catalogue, labels * self.catalogue.edges.shape[1]
        near, exact = self.near_symmetry[labels], catalogue.symmetry[labels]
        ways = near.where(near > 0, ROUND_TURNS)
        counts = (-(-ways // exact.clamp_min(1))).where(exact > 0, 1)
        rough, fine = SPACINGS[:2], SPACINGS[2:]

        def turned(at: Tensor, number: Tensor) -> tuple[Frames, Tensor]:
            return compose(frames[at], turns(2 * math.pi * number / ways[at])), first[at]

        frames, _, _ = self._best(image_of, counts, turned, rough)
        frames, matches, examples = self._best(
            image_of, catalogue.examples[labels], lambda at, n: (frames[at], first[at] + n), fine
        )
        halves = catalogue.halves.flatten(0, 1)[examples]
        halves = (matches[:, None] * halves).sum(2) / halves.sum(2).clamp_min(1)
        claims = (
            self.fitting.edges[examples, :BODY_POINTS, :2],
            matches[:, :BODY_POINTS, None] > 0.5,
        )
        matches = torch.stack([matches.mean(1), halves.amax(1)], 1)
        matches = matches - catalogue.usual_match[labels, None]
        return frames / self.fitting.zoom, matches, torch.cat(claims, 2)

    def _best(
        self, image_of: Tensor, counts: Tensor, tries: Tries, spacings: tuple[float, ...]
    ) -> tuple[Frames, Tensor, Tensor]:
        owners = torch.repeat_interleave(counts)
        numbers = torch.arange(len(owners)).to(counts) - (counts.cumsum(0) - counts)[owners]
        starts, examples = tries(owners, numbers)
        frames, matches = self.fitting(image_of[owners], starts, examples, spacings)
        best = is_leading(owners, matches.mean(1), 1).nonzero()[:, 0]
        return frames[best], matches[best], examples[best]
