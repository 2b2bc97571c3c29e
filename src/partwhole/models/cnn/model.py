"""The baseline's network and loss."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.models.backbones import PublishedRecipe, Views, build_backbone, fast_stem
from partwhole.models.base import Inference, Task
from partwhole.models.capsnet.config import CapsNetConfig
from partwhole.models.capsnet.model import CapsNet, default_stem
from partwhole.models.classifier import PROBABILITIES, FineTuner
from partwhole.models.cnn import CNNConfig
from partwhole.models.encoders import Encoder
from partwhole.nn import Stem


class CNN(PublishedRecipe, FineTuner):
    """CapsNet's convolutions, with two dense layers where it has routing and a decoder.

    With a backbone, it is that under one linear layer.
    """

    config: CNNConfig
    score_meaning = PROBABILITIES

    @classmethod
    def adapt(cls, config: CNNConfig, task: Task) -> CNNConfig:
        if config.backbone:
            stem = (config.stem or fast_stem(task)) if config.backbone == "fast" else None
            return replace(config, stem=stem)
        # The last block stands where CapsNet has its primary capsules.
        config = replace(config, stem=config.stem or f"{default_stem(task)},3x64")
        if config.hidden is not None:
            return config
        with torch.device("meta"):
            target = CapsNet(CapsNet.adapt(CapsNetConfig(), task), task).size
            one, two = (cls(replace(config, hidden=width), task).size for width in (1, 2))
        return replace(config, hidden=max(16, 1 + round((target - one) / (two - one))))

    def __init__(self, config: CNNConfig, task: Task) -> None:
        super().__init__(config, task)
        self._has_several = task.preprocessing.multi_label
        if self._has_several:
            self.score_meaning = "A score is the probability that a class is present."
        self.views = Views(task.image_shape, config.view, config.jitter, mirror=True)
        self.stem: nn.Module
        self.dense: nn.Module
        if config.backbone:
            built = build_backbone(config.backbone, config.stem, config.top, self.views.shape, task)
            self.stem, self.dense, hidden = built.stem, built.top, built.width
        else:
            assert config.stem is not None and config.hidden is not None
            channels, height, width = task.image_shape
            self.stem, hidden = Stem(channels, config.stem, backend=task.backend), config.hidden
            features = self.stem.channels * math.prod(self.stem.output_size(height, width))
            self.dense = nn.Sequential(
                nn.Dropout(config.dropout),
                nn.Linear(features, hidden),
                nn.LayerNorm(hidden),
                nn.ReLU(),
            )
        self.head = nn.Linear(hidden, len(task.classes))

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
        logits = self.head(embedding)
        return Inference(logits.sigmoid() if self._has_several else logits.softmax(1), embedding)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        images, fast = batch.inputs, self.config.recipe == "fast"
        if not fast and self.config.backbone:
            images = self.views.cut(images, self.views.sample(len(images)), reflect=False)
        logits = self.head(self.embed(images))
        if self._has_several:
            marks = batch.labels.to(logits.dtype)
            return {"loss": F.binary_cross_entropy_with_logits(logits, marks) * marks.shape[1]}
        return {"loss": F.cross_entropy(logits, batch.labels, label_smoothing=0.1 * fast)}
