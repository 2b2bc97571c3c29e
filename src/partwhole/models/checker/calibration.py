"""Choosing the examples, and finding what good pieces score when they are not among them."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from partwhole.evaluation.thresholds import are_unlike, promises
from partwhole.models.checker.examples import NEVER, Distances, Examples, Parts, grouped, worst
from partwhole.models.finder.cutouts import blurred

WHITENED_ON, SHRINKAGE, WHITENING_POWER = 64, 1.0, 0.75
KIN, USUAL_BLUR, OWN_SHARE = 1.3, 1.0, 0.85
"""Two examples are of one variant up to `KIN` times the usual distance between the closest."""


def fit_whitening(examples: Examples, features: Parts) -> None:
    """Directions in which good parts hardly vary count for more: (C + mean variance)^-0.75."""
    rows = features[:: -(-len(features) // WHITENED_ON)].float().flatten(0, 2)
    examples.centre.copy_(rows.mean(0))
    rows = rows - examples.centre
    variances, axes = torch.linalg.eigh((rows.T @ rows / len(rows)).cpu().double())
    variances = variances.clamp_min(1e-12)
    gains = (variances + SHRINKAGE * variances.mean()) ** -WHITENING_POWER
    examples.whitening.copy_(axes * gains / (variances * gains.square()).sum().sqrt())


@dataclass(frozen=True)
class Lesson:
    """Good pieces, and a number for each that it shares with its copies."""

    examples: Examples
    parts: Parts
    copies: Int[Tensor, " pieces"]
    most: int

    def learn(self) -> tuple[Int[Tensor, " examples"], Float[Tensor, " pieces"]]:
        """The pieces that were kept, and the score of each against the others.

        Among enough pieces to tell, one that is far unlike the rest is not learned from.
        """
        is_trusted = torch.ones_like(self.copies, dtype=torch.bool)
        kept, scores = self._learn(is_trusted)
        is_odd = are_unlike(scores)
        if is_odd.any() and promises(len(self.copies.unique()), 0.05):
            return self._learn(~is_odd)
        return kept, scores

    def learn_alone(self, strangers: Parts) -> tuple[Tensor, Tensor]:
        """From one piece, for which `strangers` that are made from it stand in for others."""
        self.examples.keep(self.parts[(kept := self.copies.new_zeros(1))])
        self.examples.are_kin = kept.new_ones(1, 1, dtype=torch.bool)
        self._scale(self.examples(strangers), None, 0)
        return kept, torch.ones(len(self.parts))

    def _learn(self, is_trusted: Bool[Tensor, " pieces"]) -> tuple[Tensor, Tensor]:
        kept = self._chosen(is_trusted.nonzero()[:, 0])
        self.examples.keep(self.parts[kept])
        are_copies = self.copies[:, None] == self.copies[kept]
        self.examples.are_kin = self._kin(kept, are_copies[kept])
        found = map(self.examples, self.parts.split(1), are_copies.split(1))
        distances = Distances._make(map(torch.cat, zip(*found, strict=True)))
        return kept, self._scale(distances, is_trusted, OWN_SHARE)

    def _chosen(self, offered: Tensor) -> Tensor:
        """Greedily, those that most shorten the way from every piece to its nearest example."""
        if len(offered) <= self.most:
            return offered
        rows = torch.cat([grouped(part) for part in self.parts.split(16)])[offered].flatten(1)
        apart, copies = torch.cdist(rows, rows).square(), self.copies[offered]
        picks = [int(apart.sum(1).argmin())]
        picks.append(int((apart[picks[0]] + NEVER * (copies != copies[picks[0]])).argmax()))
        while len(picks) < self.most:
            left = torch.minimum(apart, apart[picks].amin(0)).sum(1)
            picks.append(int(left.index_fill(0, offered.new_tensor(picks), torch.inf).argmin()))
        return offered[sorted(picks)]

    def _kin(self, kept: Tensor, are_copies: Tensor) -> Tensor:
        apart = self.parts.new_zeros(len(kept), len(kept))
        for at in range(1, len(kept)):
            earlier = torch.arange(at, device=kept.device)[None]
            apart[at, :at] = worst(self.examples.against(self.parts[kept[at], None], earlier))[0]
        apart = apart + apart.T
        return apart <= KIN * (apart + NEVER * are_copies).amin(1).median()

    def _scale(self, distances: Distances, is_trusted: Tensor | None, own_share: float) -> Tensor:
        """Set what is usual at each place. No piece has a say in what it is itself allowed."""
        examples, maps = self.examples, torch.stack(distances[:2], 1)
        weights = maps.new_ones(len(maps)) if is_trusted is None else is_trusted.to(maps)
        shares = weights[:, None, None, None] * maps

        def usual(total: Tensor, count: Tensor) -> Tensor:
            means = total / count
            level = means[..., examples.is_checked].mean(-1)[..., None, None].clamp_min(1e-6)
            own = blurred(means.where(examples.is_checked, level), USUAL_BLUR)
            return level + (own - level) * (own_share * count / (count + 1))

        examples.usual.copy_(usual(shares.sum(0), weights.sum()))
        examples.unit.fill_(1)
        others = usual(shares.sum(0) - shares, (weights.sum() - weights)[:, None, None, None])
        scores = worst(examples.heat(distances, others))
        examples.unit.copy_(scores.median().clamp_min(1e-6))
        return scores / examples.unit
