"""The optimiser that the published capsule classifiers share."""

from abc import abstractmethod

import torch

from partwhole.models.base import Model


class PublishedAdam(Model):
    """Trains as usual where the config's `recipe` is "fast", and otherwise by plain Adam."""

    penalty = 0.0
    """The weight of the published penalty on the sum of squared weights."""

    @abstractmethod
    def published_rate(self, step: int, progress: float) -> float: ...

    def optimizer(self, lr: float, batch_size: int) -> torch.optim.Optimizer:
        self.batch_size = batch_size
        if self.config.recipe == "fast":
            return super().optimizer(lr, batch_size)
        return torch.optim.Adam(self.parameters(), lr, weight_decay=2 * self.penalty, fused=True)

    def rate(self, step: int, progress: float) -> float:
        is_fast = self.config.recipe == "fast"
        return super().rate(step, progress) if is_fast else self.published_rate(step, progress)
