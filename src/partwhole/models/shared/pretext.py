"""What the models share that learn features from a task which needs no labels."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Source
from partwhole.errors import DataError
from partwhole.evaluation.probes import cross_validated_accuracy, pooled
from partwhole.figures import Figure
from partwhole.models.base import Inference, Metrics, Model, Task
from partwhole.models.shared.backbones import Views, build_backbone, fast_stem
from partwhole.models.shared.configs import BackboneConfig
from partwhole.models.shared.encoders import Encoder
from partwhole.models.shared.similar import embedding_map, neighbour_rows
from partwhole.nn.backbones import output_shape

ITEMS_FOR_VALIDATION = 2000


class Pretext(Model):
    """Its embedding is the backbone's feature map, pooled to 4 x 4."""

    supervised = False
    probed = True
    config: BackboneConfig
    centre: Tensor
    spread: Tensor

    @classmethod
    def adapt(cls, config: Any, task: Task) -> Any:
        if config.backbone != "fast":
            return config
        return replace(config, stem=config.stem or fast_stem(task))

    def __init__(self, config: BackboneConfig, task: Task) -> None:
        super().__init__(config, task)
        self.views = Views(task.image_shape, config.view, config.jitter, config.mirror)
        self.backbone = build_backbone(
            config.backbone, config.stem, config.top, self.views.shape, task
        )
        width = pooled(torch.empty(1, *output_shape(self.backbone.stem, self._seen))).shape[1]
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    @property
    def _seen(self) -> tuple[int, int, int]:
        return self.views.shape if self.config.backbone == "alexnet" else self.task.image_shape

    def settle(self, train: Source) -> None:
        embedding = self.infer_all(train.sample(1024)).embedding
        spread, centre = torch.std_mean(embedding, 0, correction=0)
        self.centre.copy_(centre)
        self.spread.copy_(spread + 0.01 * spread.mean() + 1e-12)

    def search_vectors(self, inferred: Inference) -> Tensor:
        """Standardised, so that no few strong features decide, and of unit length."""
        embedding = inferred.embedding
        return F.normalize((embedding - self.centre.to(embedding)) / self.spread.to(embedding))

    def check_items(self, train: Source) -> None:
        if len(train) < 2:
            raise DataError("Batch norm needs at least two training images. Add more.")

    def shared_encoder(self) -> Encoder:
        return Encoder(self.config.backbone, self.backbone.stem)

    def infer(self, inputs: Tensor) -> Inference:
        embedding = pooled(self.backbone.stem(self.views.framed(inputs, self.config.backbone)))
        return Inference(embedding[:, :0], embedding)

    def layer_output(self, inputs: Tensor, layer: str) -> Tensor:
        if layer == "embedding":
            return self.infer(inputs).embedding
        return self._tap(layer, self.backbone, self.views.framed(inputs, self.config.backbone))

    @abstractmethod
    def measure(self, source: Source) -> Metrics:
        """How well the pretext task is solved."""

    def validate(self, source: Source) -> Metrics:
        source = source.sample(ITEMS_FOR_VALIDATION)
        measures = self.measure(source)
        if source.labels is None or len(source.labels.unique()) < 2 or not source.groups.any():
            return measures
        embedding = self.infer_all(source).embedding
        accuracy = cross_validated_accuracy(embedding, source.labels, source.groups)
        return {"probe_accuracy": accuracy} | measures

    def evaluate(self, source: Source, train: Any) -> Metrics:
        return self.measure(source)

    def figures(self, source: Source) -> Iterator[Figure]:
        yield neighbour_rows(self, source)
        source = source.sample(1200)
        if source.labels is not None and source.classes:
            descriptors = self.search_vectors(self.infer_all(source))
            yield embedding_map(self, source, descriptors, source.labels, source.classes, "class")
