"""Possible objects, and the evidence for each."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from jaxtyping import Float, Int
from torch import Tensor

Columns = TypeVar("Columns", bound=tuple[Tensor, ...])


def joined(tables: Sequence[Columns]) -> Columns:
    if len(tables) == 1:
        return tables[0]
    return type(tables[0])(*map(torch.cat, zip(*tables, strict=True)))


def logs(chances: Tensor) -> Tensor:
    """No one opinion rules a class out."""
    return chances.clamp_min(1e-5).log()


def is_leading(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """Whether each is among the `count` highest of its group."""
    order = values.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    ranks = torch.arange(len(order)).to(order) - torch.searchsorted(groups[order], groups[order])
    return torch.empty_like(order, dtype=torch.bool).scatter_(0, order, ranks < count)


class Candidates(NamedTuple):
    image_of: Int[Tensor, " wholes"]
    frames: Float[Tensor, "wholes 2 3"]
    support: Float[Tensor, " wholes"]
    """The weight of its votes, as a share of the parts that its class usually has."""
    classes: Float[Tensor, "wholes classes"]
    odds: Float[Tensor, " wholes"]
    """The judge's logit that it is an object at all."""
    upright: Float[Tensor, " wholes"]
    embedding: Float[Tensor, "wholes features"]
    matches: Float[Tensor, "wholes measures"]
    """Once edges are fitted, how much better than usual they match: all, and the best half."""
    claims: Float[Tensor, "wholes points 3"]
    """And some of those edges' points, each with whether it was matched."""

    def where(self, kept: Tensor) -> "Candidates":
        places = kept.nonzero()[:, 0] if kept.dtype == torch.bool else kept
        return Candidates._make(values[places] for values in self)

    @property
    def labels(self) -> Tensor:
        return self.classes.argmax(1)

    @property
    def are_fitted(self) -> bool:
        return self.matches.shape[1] > 0

    @property
    def evidence(self) -> Tensor:
        """The logit of its score. The weights were chosen on the drawn scenes of the benchmarks."""
        votes = (self.support / 0.3).log().clamp(max=0.7)
        if not self.are_fitted:
            return (self.odds + votes) / 2.5
        # The best half counts most, since the other may be hidden.
        judged = 0.5 * self.odds.clamp(max=8) + 0.25 * self.odds.clamp(max=0)
        whole, half = self.matches.clamp(max=0.08).unbind(1)
        return judged + 0.65 * votes + whole + 6 * half + 0.4

    @property
    def merits(self) -> Tensor:
        """What decides between rivals for one object."""
        merits = self.odds.sigmoid() * self.upright * self.support
        return merits**0.35 * (12 * self.matches[:, 0]).exp() if self.are_fitted else merits
