"""The weights that a run is used with: the best on validation, or else the last."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from partwhole.models.base import Model
from partwhole.nn.frozen import frozen_encoder
from partwhole.runs.folder import FITTED, RunFolder, load_tensors, save_tensors
from partwhole.tasks.fitted import Fitted, named

Weights = dict[str, Tensor]


@contextmanager
def without_frozen(model: Model) -> Iterator[Model]:
    """The model without a frozen encoder, which can be a hundred times the rest."""
    if encoder := frozen_encoder(model):
        model.register_module("encoder", None)
    try:
        yield model
    finally:
        if encoder:
            model.encoder = encoder


def changing_weights(model: Model) -> Weights:
    with without_frozen(model) as rest:
        return rest.state_dict()


def copied_weights(model: Model) -> Weights:
    return {name: tensor.clone() for name, tensor in changing_weights(model).items()}


class Keeper:
    """Holds them until they are written. Of several processes, only the one that `writes` does."""

    def __init__(self, folder: RunFolder, model: Model, *, writes: bool) -> None:
        self.folder, self.model, self.writes = folder, model, writes
        self.weights: Weights = {}
        self.notes: dict[str, Any] = {}
        self.is_written = True

    def keep(self, step: int, threshold: float | None) -> None:
        """The model's weights as they are now."""
        self.weights, self.is_written = copied_weights(self.model), False
        self.notes = {"step": step, "lead_threshold": threshold}

    def write(self) -> None:
        if self.writes and not self.is_written:
            save_tensors(self.folder.weights, self.model.state_dict() | self.weights, self.notes)
        self.is_written = True

    def add(self, fit: Callable[[], Fitted]) -> None:
        """What `fit` gives while the model has the kept weights. It then gets its own back."""
        if not self.notes:  # They were kept before this command began.
            stored, self.notes = load_tensors(self.folder.weights)
            self.weights = {name: stored[name] for name in changing_weights(self.model)}
        last = copied_weights(self.model)
        self.model.load_state_dict(self.weights, strict=False)
        if fitted := fit():
            self.weights, self.is_written = self.weights | named(FITTED, fitted), False
        self.model.load_state_dict(last, strict=False)
