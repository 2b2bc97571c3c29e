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
from partwhole.models.base import Metrics, Model
from partwhole.models.shared.encoders import named_layers
from partwhole.seeding import seeded

PROBES = ("linear", "knn", *HEADS)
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
        encoder = model.shared_encoder()
        inside = set((encoder.module if encoder else model).modules())
        return ["embedding", *(name for name, layer in layers.items() if layer in inside)][-1]

    @torch.no_grad()
    def scores(self, trained: Model, untrained: Model, train: Source, test: Source) -> Metrics:
        _measure_batch_norm(untrained, train)
        untrained.eval().settle(train)
        ours, before = (self._scores(model.eval(), train, test) for model in (trained, untrained))
        paired = ({name: ours[name], f"untrained_{name}": before[name]} for name in ours)
        return {name: score for pair in paired for name, score in pair.items()}

    def _scores(self, model: Model, train: Source, test: Source) -> Metrics:
        layer = self.layer_of(model)
        features = partial(model.layer_output, layer=layer)

        def descriptors(inputs: Tensor) -> Tensor:
            if layer == "embedding":
                return model.search_vectors(model.infer(inputs))
            return F.normalize(pooled(features(inputs)), dim=1)

        if self.probe in HEADS:
            return {"probe_accuracy": self._head(features, layer, train, test)}
        scores = {}
        if self.probe != "knn":
            accuracy = protocols.linear_accuracy(lambda x: pooled(features(x)), train, test)
            scores["probe_accuracy"] = accuracy
        if self.probe != "linear":
            by_k = protocols.neighbour_accuracies(descriptors, train, test)
            scores["knn_accuracy"] = by_k[protocols.USUAL_NEIGHBOURS]
            if self.probe:
                scores |= {f"knn_{k}_accuracy": score for k, score in by_k.items()}
        return scores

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
                model.layer_output(batch.inputs, layer)
