"""Any module that gives a score for each class, as a model."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.kinds.signals import SignalKind
from partwhole.data.kinds.texts import TextKind
from partwhole.errors import SettingError
from partwhole.models.base import Inference, Task
from partwhole.models.classifier import LENGTHS, Classifier
from partwhole.models.own import ModuleConfig
from partwhole.nn import RoutedCapsules, capsule_length, margin_loss
from partwhole.tasks.classify import Classify
from partwhole.tasks.tag import Tag

TRIALS, SHAKE = 12, 0.5


class OwnNetwork(Classifier):
    """It works on a copy, so the module that was passed can start any number of runs."""

    config: ModuleConfig
    reads = (ImageKind, SignalKind, ShapeKind, TextKind)
    tasks = (Classify, Tag)

    def __init__(self, config: ModuleConfig, task: Task, network: nn.Module) -> None:
        super().__init__(config, task)
        self.network = deepcopy(network)
        is_length = config.scores == "lengths"
        self.score_meaning = LENGTHS if is_length else self.task.meaning_of_probabilities

    def _scores(self, outputs: Tensor) -> Float[Tensor, "batch classes"]:
        return capsule_length(outputs) if outputs.ndim == 3 else outputs.float()

    def infer(self, inputs: Tensor) -> Inference:
        """The embedding is what its last routing gives, or what its last linear layer takes."""
        ends = [m for m in self.network.modules() if isinstance(m, nn.Linear | RoutedCapsules)]
        seen: list[Any] = []

        def note(layer: nn.Module, given: Sequence[Tensor], output: Any) -> None:
            if isinstance(layer, RoutedCapsules):
                seen.append(output)
            elif output.ndim == 2:
                seen.extend(given[:1])

        with ExitStack() as hooks:
            for layer in ends:
                hooks.enter_context(layer.register_forward_hook(note))
            outputs = self.network(inputs)
        last = seen[-1] if seen and isinstance(seen[-1], Tensor) else outputs
        embedding = last if last.shape[0] == inputs.shape[0] else outputs
        scores = self._scores(outputs)
        is_raw = self.config.scores == "logits"
        return Inference(
            self.task.probabilities(scores) if is_raw else scores, embedding.flatten(1)
        )

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        scores = self._scores(self.network(batch.inputs))
        if self.config.scores == "lengths":
            return {"loss": margin_loss(scores, batch.labels)}
        if self.config.scores == "probabilities":
            scores = scores.logit(1e-7) if batch.labels.ndim == 2 else (scores + 1e-12).log()
        return {"loss": self.task.cross_entropy(scores, batch.labels)}


@torch.no_grad()
def require_scores(network: nn.Module, some: Source, classes: int) -> None:
    """Refuse a module that does not take these inputs to a score for each class."""
    inputs = some.inputs()
    given = f"{some.kind}, as a batch {list(inputs.shape)}"
    try:
        outputs = network.eval()(inputs)
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        raise SettingError(
            f"The module cannot take {given}: {str(error).partition(chr(10))[0]}\n"
            "Change its sizes, or the data's with config={'data': {...}}."
        ) from error
    is_tensor = isinstance(outputs, Tensor) and outputs.is_floating_point()
    if not is_tensor or outputs.ndim > 3 or outputs.shape[:2] != (len(inputs), classes):
        found = list(outputs.shape) if is_tensor else f"a {type(outputs).__name__}"
        raise SettingError(
            f"The module gives {found} for {given}. The data has {classes} classes, so it must "
            f"give scores [batch, {classes}], or capsules [batch, {classes}, dim]."
        )
    if not any(weight.requires_grad for weight in network.parameters()):
        raise SettingError("The module has no weights to train.")


@torch.no_grad()
def meaning_of_scores(network: nn.Module, inputs: Tensor) -> str:
    """Untrained logits can lie between 0 and 1 by chance, but not whatever the weights."""
    shaken, tried = deepcopy(network).eval(), []
    for _ in range(TRIALS):
        tried.append(outputs := shaken(inputs))
        if outputs.ndim == 3:
            return "lengths"
        for weight in shaken.parameters():
            weight.add_(torch.randn_like(weight), alpha=SHAKE)
    scores = (rows := torch.cat(tried))[rows.isfinite().all(1)]
    if ((scores < 0) | (scores > 1 + 1e-4)).any():
        return "logits"
    return "probabilities" if ((scores.sum(1) - 1).abs() < 1e-3).all() else "lengths"
