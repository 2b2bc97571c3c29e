"""What the encoders share whose features can be computed once."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor, nn

Rows = Float[Tensor, "batch rows width"]


class Features(Tensor):
    """What an encoder has made already. Given to it as inputs, they come out as they are."""


class FeatureEncoder(nn.Module, ABC):
    """Gives each input a few rows of features. Where their number varies, zeros pad them."""

    is_costly: ClassVar[bool] = True
    """Whether its features are worth keeping on disk."""

    def __init__(self, rows: int, width: int, *, is_frozen: bool = True) -> None:
        super().__init__()
        self.rows, self.width, self.is_frozen = rows, width, is_frozen

    def fit(self, examples: Callable[[int], Tensor]) -> None:
        """Settle what follows the training inputs, of which it can ask for so many."""

    @abstractmethod
    def encode(self, inputs: Tensor) -> Rows: ...

    def summary(self, features: Rows) -> Float[Tensor, "batch values"]:
        """One vector for each input: what a linear classifier would be given."""
        return features.flatten(1)

    def usual_rows(self, examples: Callable[[], Tensor]) -> float:
        return self.rows

    def unpadded(self, rows: Float[Tensor, "rows width"]) -> Tensor:
        return rows

    def forward(self, inputs: Tensor) -> Rows:
        if isinstance(inputs, Features):
            return inputs.as_subclass(Tensor)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.is_frozen):
            return self.encode(inputs)

    @cached_property
    def digest(self) -> bytes:
        """Of all that decides its features. Ask only once the weights are in."""
        digest = hashlib.sha256(f"{self.rows} {self!r}".encode())
        for tensor in (*self.parameters(), *self.buffers()):
            digest.update(tensor.detach().cpu().contiguous().numpy().data)
        return digest.digest()


def frozen_encoder(network: object) -> FeatureEncoder | None:
    """A network's `encoder`, if it is one of these and does not learn."""
    encoder = getattr(network, "encoder", None)
    return encoder if isinstance(encoder, FeatureEncoder) and encoder.is_frozen else None


class Standardiser(nn.Module):
    """Gives each feature the mean 0 and the deviation 1 that training items then have."""

    mean: Tensor
    gain: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("gain", torch.ones(shape))

    @property
    def is_fitted(self) -> bool:
        return bool(self.mean.any())

    def fit(self, features: Tensor) -> None:
        """A feature that hardly varies is not blown up to the size of the others."""
        deviation, mean = torch.std_mean(features.float(), 0, correction=0)
        self.mean.copy_(mean)
        self.gain.copy_(1 / deviation.clamp_min(0.1 * deviation.mean() + 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.gain
