"""Scoring a model's frozen features, beside those that it had before training."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.bounds import Amount
from partwhole.data import Source
from partwhole.errors import SettingError, unknown
from partwhole.evaluation import protocols
from partwhole.evaluation.heads import HEADS
from partwhole.evaluation.probes import pooled
from partwhole.models.base import Model
from partwhole.models.shared.encoders import encoder_of, layer_output, named_layers
from partwhole.seeding import seeded
from partwhole.tasks import Inference, Metrics, Pass

PROBES = ("linear", "knn", *HEADS)
USUAL = ("probe_accuracy", "knn_accuracy")
USUAL_EPOCHS, LEAST_STEPS = 10, 200


@dataclass(frozen=True)
class Probing:
    probe: str | None = None
    """One of `PROBES`, or None for both the linear probe and nearest neighbours."""
    layer: str | None = None
    epochs: Amount | None = None

    def __post_init__(self) -> None:
        if self.probe not in (None, *PROBES):
            raise unknown("probe", str(self.probe), PROBES)
        if self.epochs and self.probe not in HEADS:
            raise SettingError(f"epochs is for the probes that train a head: {', '.join(HEADS)}.")

    def layer_of(self, model: Model) -> str:
        """A head reads the encoder's feature map where there is one, as was published."""
        layers = named_layers(model)
        if self.layer not in (None, "embedding", *layers):
            raise unknown("layer", str(self.layer), ["embedding", *layers])
        if self.layer or self.probe not in HEADS:
            return self.layer or "embedding"
        encoder = encoder_of(model)
        inside = set((encoder.module if encoder else model).modules())
        return ["embedding", *(name for name, layer in layers.items() if layer in inside)][-1]

    @torch.no_grad()
    def scores(self, held: Pass, untrained: Model, train: Source) -> Metrics:
        _measure_batch_norm(untrained, train)
        untrained.task.settle(untrained.eval(), train)
        ours, before = (self._scores(test, train) for test in (held, Pass(untrained, held.source)))
        paired = ({name: ours[name], f"untrained_{name}": before[name]} for name in ours)
        return {name: score for pair in paired for name, score in pair.items()}

    def _scores(self, test: Pass, train: Source) -> Metrics:
        model, layer = test.model, self.layer_of(test.model)
        features = partial(layer_output, model, layer=layer)
        if self.probe in HEADS:
            return {"probe_accuracy": self._head(features, layer, train, test.source)}

        def of_embedding(inferred: Inference) -> protocols.Frozen:
            return pooled(inferred.embedding), model.task.descriptors(model, inferred)

        def read(inputs: Tensor) -> protocols.Frozen:
            if layer == "embedding":
                return of_embedding(model.infer(inputs))
            return (rows := pooled(features(inputs))), F.normalize(rows, dim=1)

        if layer == "embedding":
            queries = of_embedding(test.inferred)
        else:
            (queries,) = protocols.blocks(read, test.source, len(test.source))
        scores = protocols.frozen_scores(read, train, queries, test.truth, self.probe)
        return {name: score for name, score in scores.items() if self.probe or name in USUAL}

    def _head(self, features: protocols.Features, layer: str, train: Source, test: Source) -> float:
        head = HEADS[str(self.probe)]
        if head.needs_map and features(next(test.batches(1)).inputs).ndim != 4:
            raise SettingError(
                f"The probe {self.probe} needs a feature map, and the layer {layer} gives vectors."
                "\nName a convolutional --layer, or choose linear, knn, 1fc, 2fc or 3fc."
            )
        least = LEAST_STEPS * min(head.fitting.batch_size / len(train), 1)
        epochs = self.epochs or max(USUAL_EPOCHS, least)
        with seeded(0, device=train.device):
            return protocols.head_accuracy(features, train, test, head, layer, epochs)


def _measure_batch_norm(model: Model, train: Source) -> None:
    """Give an untrained model the statistics of the data. Without them it is a weaker baseline."""
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.train().momentum = None
    last = next(reversed(named_layers(model)), None)
    for batch in train.sample(1024).batches():
        if len(batch.inputs) > 1:
            for layer in filter(None, ("embedding", last)):
                layer_output(model, batch.inputs, layer)
