"""Recipes: how a model is trained, as plain values. Importing them does not import torch."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from partwhole.bounds import Amount, AmountOrZero, Count, Share


@dataclass(frozen=True)
class Schedule:
    """The share of the peak learning rate. By default it is constant.

    A published schedule is stretched over whatever budget a run has.
    """

    warmup: Count = 1
    """Steps over which the rate rises."""
    decline: Amount | None = None
    """It falls to zero at the end, with this slope against the share of the budget."""
    decay: Amount = 1.0
    """A factor for each of the `epochs`, or only at the `drops`, or for every so many `items`."""
    epochs: Count = 1
    drops: tuple[Count, ...] = ()
    items: Count | None = None
    floor: AmountOrZero = 0.0
    tail: AmountOrZero = 0.0
    """What each of the last third of the epochs takes away."""

    def decays(self, step: int, progress: float, batch_size: int) -> float:
        if self.items:
            return step * batch_size // self.items
        epoch = self.epochs * progress
        return sum(round(epoch, 6) >= drop for drop in self.drops) if self.drops else epoch

    def share(self, step: int, progress: float, batch_size: int) -> float:
        """`step` counts from 0, and `progress` runs from 0 to 1, in each phase of training."""
        ramp = min(
            (step + 1) / self.warmup, self.decline * (1 - progress) if self.decline else 1, 1
        )
        decayed: float = max(self.decay ** self.decays(step, progress, batch_size), self.floor)
        return ramp * decayed - self.tail * max(self.epochs * progress - 2 * self.epochs / 3, 0)


@dataclass(frozen=True)
class Recipe:
    """The usual one warms up, holds its rate for a third of the budget, and then falls to zero."""

    optimizer: Literal["muon", "adamw", "adam", "nesterov", "rmsprop"] = "muon"
    weight_decay: AmountOrZero = 0.05
    schedule: Schedule = Schedule(warmup=30, decline=1.5)
    clip: Amount | None = None
    """The largest norm of the gradient."""
    muon_layers: tuple[Literal["conv", "linear"], ...] = ("conv",)
    """Muon takes the weights of these, but for the first, and AdamW all the others."""
    pretrained: str | None = None
    """The name of the network's submodule that starts from trained weights."""
    pretrained_rate: AmountOrZero = 1.0
    """The share of the learning rate that it gets. Zero freezes it."""
    pretrained_by_muon: bool = True
    boosted: tuple[str, ...] = ()
    """The names of the weights that learn five times as fast."""
    norm_decay: Share | None = None
    """Batch norm's momentum starts at this, and falls by it at each decay, down to 0.01."""
    usual_epochs: Count = 30
    """The budget where none is given, within `least_steps` and `most_steps`."""
    least_steps: Count = 300
    most_steps: Count = 6000

    def default_steps(self, steps_per_epoch: int) -> int:
        return min(max(self.usual_epochs * steps_per_epoch, self.least_steps), self.most_steps)

    def by(self, optimizer: Any, weight_decay: float, schedule: Schedule | None = None) -> "Recipe":
        """Another optimiser and schedule, without clipping, and with the same default budget."""
        return replace(
            self,
            optimizer=optimizer,
            weight_decay=weight_decay,
            schedule=schedule or Schedule(),
            clip=None,
        )
