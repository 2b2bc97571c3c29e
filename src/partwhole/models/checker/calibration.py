"""Choosing the examples, and finding what good pieces score when they are not among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from partwhole.data.source import spaced
from partwhole.evaluation.thresholds import are_unlike
from partwhole.models.checker.cues import Cue, Features
from partwhole.models.checker.examples import NEVER, Examples, worst
from partwhole.models.finder.cutouts import blurred

WHITENED_ON, FOLDS, FEWEST_TO_DOUBT = 64, 8, 20
KIN, USUAL_BLUR, OWN_SHARE = 1.35, 1.0, 0.85
"""Two examples are of one variant up to `KIN` times the usual distance between the closest."""
LEAST_LIFT, MOST_LIFT = 0.1, 3
CHANGES_KNOWN = 5
"""A cue that has to learn how good pieces differ counts for less while they are about this few."""


@dataclass(frozen=True)
class Lesson:
    """Good pieces, and a number for each that it shares with its copies."""

    examples: Examples
    features: Features
    copies: Int[Tensor, " pieces"]
    most: int

    def learn(
        self, faults: Features, faults_of: Tensor
    ) -> tuple[Int[Tensor, " examples"], Float[Tensor, " pieces"]]:
        """The pieces that were kept, and the score of each against the others.

        The `faults` were made on these pieces. Among enough pieces to tell, one that is far unlike
        the rest is not learned from.
        """

        def scaled(is_trusted: Bool[Tensor, " pieces"]) -> Tensor:
            count = len(self.copies[is_trusted].unique())
            return self._scale(maps, self.compared(faults, faults_of, kept), is_trusted, count)

        pieces = torch.arange(len(self.copies)).to(self.copies)
        kept, maps = self._held_out(pieces)
        is_odd = are_unlike(scores := scaled(pieces >= 0))
        if not is_odd.any() or len(self.copies.unique()) < FEWEST_TO_DOUBT:
            return kept, scores
        if len(pieces) < WHITENED_ON:
            kept, maps = self._held_out(pieces[~is_odd])
        else:  # Among so many, they have not swayed the whitening.
            self.examples.keep_only(stays := ~is_odd[kept])
            maps = self.compared(self.features, pieces, kept := kept[stays])
        return kept, scaled(~is_odd)

    def learn_alone(self, strangers: Features, faults: Features) -> tuple[Tensor, Tensor]:
        """From one piece, for which `strangers` that are made from it stand in for others."""
        self._fit(kept := self.copies.new_zeros(1), kept)
        maps, faulty = (self.examples(self.examples.described(f)).maps for f in (strangers, faults))
        self._scale(maps, faulty, maps.new_ones(len(maps)), 1)
        return kept, torch.ones(len(self.copies))

    def compared(self, features: Features, pieces: Tensor, kept: Tensor) -> Tensor:
        """The distances of these features, which are of these pieces, to the other examples."""
        barred = self.copies[pieces, None] == self.copies[kept]
        parts = (
            self.examples.described(features.at(slice(at, at + 1))) for at in range(len(pieces))
        )
        return torch.cat([found.maps for found in map(self.examples, parts, barred.split(1))])

    def _held_out(self, offered: Tensor) -> tuple[Tensor, Tensor]:
        """Choose the examples, and give them with every piece's distances to the others.

        A whitening flatters the pieces that it is fitted to, so a few are scored in folds.
        """
        pieces = torch.arange(len(self.copies)).to(self.copies)
        units = self._fit(offered, kept := self._chosen(offered))
        self.examples.are_kin = self._kin(kept)
        if len(offered) >= WHITENED_ON / 2:
            return kept, self.compared(self.features, pieces, kept)
        maps = self.examples.usual.new_empty(len(pieces), *self.examples.usual.shape)
        folds = self.copies.unique(return_inverse=True)[1] % FOLDS
        for fold in folds.unique().tolist():
            self._fit(offered[folds[offered] != fold], kept, units)
            own = pieces[folds == fold]
            maps[own] = self.compared(self.features.at(own), own, kept)
        self._fit(offered, kept)
        return kept, maps

    def _fit(self, offered: Tensor, kept: Tensor, units: Sequence[float] = ()) -> list[float]:
        """Whiten by the pieces on offer, and keep these. It gives the cues' units.

        A change is from a piece to the one most like it. A lone piece has only its neighbouring
        cells to show how parts change.
        """
        some, found = offered[spaced(len(offered), WHITENED_ON)], []
        are_copies = self.copies[some, None] == self.copies[offered]
        partners = offered[(self._apart[some][:, offered] + NEVER * are_copies).argmin(1)]
        for cue, unit in zip_longest(self.examples.cues, units):
            centre, spread, changes = self._moments(
                cue, some, None if are_copies.all() else partners
            )
            found.append(cue.whiten(centre, spread, changes, unit))
            cue.keep(self.features.at(kept))
        return found

    @cached_property
    def _apart(self) -> Float[Tensor, "pieces pieces"]:
        """Roughly, from large blocks of cells."""
        total = torch.zeros(1).to(self.features.meaning.device)
        for each in self.features:
            blocks = [
                F.avg_pool2d(some.float().movedim(3, 1), 4, ceil_mode=True)
                for some in each.split(16)
            ]
            rows = torch.cat(blocks).flatten(1)
            apart = torch.cdist(rows := rows - rows.mean(0), rows).square()
            total = total + apart / apart.mean().clamp_min(1e-12)
        return total

    def _moments(self, cue: Cue, pieces: Tensor, partners: Tensor | None) -> list[Tensor]:
        sums = [torch.zeros_like(cue.centre), *torch.zeros(2, *cue.whitening.shape).to(cue.centre)]
        is_checked = self.examples.is_checked
        for at, piece in enumerate(pieces.split(1)):
            own = cue.raw(self.features.at(piece))[0]
            other = (
                own.roll((1, 1), (0, 1))
                if partners is None
                else cue.raw(self.features.at(partners[at, None]))[0]
            )
            rows, changes = own[is_checked], (own - other)[is_checked]
            sums[0] += rows.sum(0)
            sums[2].addmm_(changes.T, changes)
            if not cue.way.by_changes:
                sums[1].addmm_(rows.T, rows)
        centre, squares, changes = (each / (len(pieces) * is_checked.sum()) for each in sums)
        return [centre, squares - centre.outer(centre), changes]

    def _chosen(self, offered: Tensor) -> Tensor:
        """Greedily, those that most shorten the way from every piece to its nearest example."""
        if len(offered) <= self.most:
            return offered
        apart, copies = self._apart[offered][:, offered], self.copies[offered]
        picks = [int(apart.sum(1).argmin())]
        picks.append(int((apart[picks[0]] + NEVER * (copies != copies[picks[0]])).argmax()))
        while len(picks) < self.most:
            left = torch.minimum(apart, apart[picks].amin(0)).sum(1)
            picks.append(int(left.index_fill(0, offered.new_tensor(picks), torch.inf).argmin()))
        return offered[sorted(picks)]

    def _kin(self, kept: Tensor) -> Bool[Tensor, "examples examples"]:
        apart = self.examples.usual.new_zeros(len(kept), len(kept))
        for at in range(1, len(kept)):
            parts = self.examples.described(self.features.at(kept[at, None]))
            maps = self.examples.against(parts, torch.arange(at).to(kept)[None])
            apart[at, :at] = worst(maps.sum(2))[0]
        apart, are_copies = apart + apart.T, self.copies[kept, None] == self.copies[kept]
        return apart <= KIN * (apart + NEVER * are_copies).amin(1).median()

    def _scale(self, maps: Tensor, faulty: Tensor, is_trusted: Tensor, count: int) -> Tensor:
        """Set what is usual at each place, and weigh the cues. Give the scores.

        No piece has a say in what it is itself allowed. A cue counts by how far it lifts the
        `faulty` above the good.
        """
        examples, shares = self.examples, is_trusted.to(maps)[:, None, None, None]

        def usual(total: Tensor, pieces: Tensor) -> Tensor:
            level = examples.level(means := total / pieces.clamp_min(1))
            own = blurred(means.where(examples.is_checked, level), USUAL_BLUR)
            return level + (own - level) * (OWN_SHARE * (count - 1) / count)

        total = (shares * maps).sum(0)
        examples.usual.copy_(usual(total, shares.sum()))
        others = usual(total - shares * maps, shares.sum() - shares)
        says = [
            (count + 1) / (count + CHANGES_KNOWN) if cue.way.by_changes else 1
            for cue in examples.cues
        ]
        peaks = worst(examples.relative(maps, others)).median(0).values.clamp_min(1e-6)
        lifts = (worst(examples.relative(faulty, examples.usual)).mean(0) / peaks - 1).clamp(
            0, MOST_LIFT
        )
        examples.weights.copy_(maps.new_tensor(says) * (lifts + LEAST_LIFT) / peaks)
        examples.weights /= worst(examples.weighed(maps, others)).quantile(0.5).clamp_min(1e-6)
        examples.calm.copy_(examples.level(examples.weighed(maps, others).clamp_max(1)).median())
        return worst(examples.heat(maps, others))
