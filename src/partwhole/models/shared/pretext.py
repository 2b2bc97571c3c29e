"""What the models share that learn features from a task which needs no labels."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from partwhole.data import Source
from partwhole.errors import DataError
from partwhole.evaluation.probes import pooled
from partwhole.models.base import Inference, Model, Task
from partwhole.models.shared.backbones import Views, build_backbone, fast_stem
from partwhole.models.shared.configs import BackboneConfig
from partwhole.models.shared.encoders import Encoder
from partwhole.nn.backbones import output_shape
from partwhole.tasks import Metrics
from partwhole.tasks.represent import Pretrain


class Pretext(Model):
    """Its embedding is the backbone's feature map, pooled to 4 x 4."""

    tasks = (Pretrain,)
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

    def check(self, train: Source, batch_size: int) -> None:
        if len(train) < 2:
            raise DataError("Batch norm needs at least two training images. Add more.")

    def shared_encoder(self) -> Encoder:
        name = self.config.backbone
        return Encoder(
            name, self.backbone.stem, lambda x: self.backbone(self.views.framed(x, name))
        )

    def infer(self, inputs: Tensor) -> Inference:
        embedding = pooled(self.backbone.stem(self.views.framed(inputs, self.config.backbone)))
        return Inference(embedding[:, :0], embedding)

    @abstractmethod
    def measure(self, source: Source, *, fully: bool) -> Metrics:
        """How well the pretext task is solved."""
