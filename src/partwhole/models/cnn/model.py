"""The baseline's network and loss."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.signals import SignalKind
from partwhole.errors import SettingError
from partwhole.models.base import Inference, Task, count_parameters
from partwhole.models.capsnet import CapsNetConfig
from partwhole.models.capsnet.model import CapsNet
from partwhole.models.classifier import Classifier
from partwhole.models.cnn import CNNConfig
from partwhole.models.shared.backbones import Views, build_backbone, fast_stem
from partwhole.models.shared.configs import is_named
from partwhole.models.shared.encoders import Encoder
from partwhole.models.shared.stems import default_stem
from partwhole.nn import Stem
from partwhole.tasks.classify import Classify
from partwhole.tasks.tag import Tag

HIDDEN_ON_FEATURES = 128


class CNN(Classifier):
    """CapsNet's convolutions, with two dense layers where it has routing and a decoder.

    With a backbone, it is that under one linear layer.
    """

    config: CNNConfig
    tasks = (Classify, Tag)
    reads = (ImageKind, SignalKind)

    @classmethod
    def adapt(cls, config: CNNConfig, task: Task) -> CNNConfig:
        if is_named(config.encoder):
            return replace(config, hidden=config.hidden or HIDDEN_ON_FEATURES)
        if config.backbone and task.grid.is_line:
            raise SettingError(
                "Backbones are for images. Leave out --model.backbone, and use the default preset."
            )
        if config.backbone:
            stem = (config.stem or fast_stem(task)) if config.backbone == "fast" else None
            return replace(config, stem=stem)
        # The last block stands where CapsNet has its primary capsules.
        config = replace(
            config, stem=config.stem or f"{default_stem(task)},3{'/2' * task.grid.is_line}x64"
        )
        if config.hidden is not None:
            return config
        with torch.device("meta"):
            target = count_parameters(CapsNet(CapsNet.adapt(CapsNetConfig(), task), task))
            one, two = (
                count_parameters(cls(replace(config, hidden=width), task)) for width in (1, 2)
            )
        return replace(config, hidden=max(16, 1 + round((target - one) / (two - one))))

    def __init__(self, config: CNNConfig, task: Task) -> None:
        super().__init__(config, task)
        self.views = Views(task.image_shape, config.view, config.jitter, mirror=True)
        self.stem: nn.Module
        self.dense: nn.Module
        if config.backbone:
            built = build_backbone(config.backbone, config.stem, config.top, self.views.shape, task)
            self.stem, self.dense, hidden = built.stem, built.top, built.width
        else:
            assert config.stem is not None and config.hidden is not None
            channels, height, width = task.image_shape
            self.stem = Stem(channels, config.stem, line=task.grid.is_line, backend=task.backend)
            hidden = config.hidden
            features = self.stem.channels * math.prod(self.stem.output_size(height, width))
            self.dense = nn.Sequential(
                nn.Dropout(config.dropout),
                nn.Linear(features, hidden),
                nn.LayerNorm(hidden),
                nn.ReLU(),
            )
        self.head = nn.Linear(hidden, len(task.classes))
        self.score_meaning = self.task.meaning_of_probabilities

    def shared_encoder(self) -> Encoder:
        return Encoder(self.config.backbone or "fast", self.stem)

    def embed(self, images: Tensor) -> Tensor:
        maps = self.stem(self.views.framed(images, self.config.backbone))
        embedding: Tensor = self.dense(
            maps if self.config.backbone else maps.movedim(1, -1).flatten(1)
        )
        return embedding

    def infer(self, inputs: Tensor) -> Inference:
        embedding = self.embed(inputs)
        return Inference(self.task.probabilities(self.head(embedding)), embedding)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        images, fast = batch.inputs, self.config.recipe == "fast"
        if not fast and self.config.backbone:
            images = self.views.cut(images, self.views.sample(len(images)), reflect=False)
        return {
            "loss": self.task.cross_entropy(self.head(self.embed(images)), batch.labels, 0.1 * fast)
        }
