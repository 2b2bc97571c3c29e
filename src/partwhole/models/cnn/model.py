"""The baseline's network and loss."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.models.base import Inference, Task
from partwhole.models.capsnet.config import CapsNetConfig
from partwhole.models.capsnet.model import CapsNet, default_stem
from partwhole.models.classifier import Classifier
from partwhole.models.cnn import CNNConfig
from partwhole.nn import Stem


class CNN(Classifier):
    """CapsNet's convolutions, with two dense layers where it has routing and a decoder."""

    config: CNNConfig
    score_meaning = "A score is a softmax probability. Scores sum to 1."

    @classmethod
    def adapt(cls, config: CNNConfig, task: Task) -> CNNConfig:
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
        assert config.stem is not None and config.hidden is not None
        channels, height, width = task.image_shape
        self.stem = Stem(channels, config.stem, backend=task.backend)
        features = self.stem.channels * math.prod(self.stem.output_size(height, width))
        self.dense = nn.Sequential(
            nn.Dropout(config.dropout),
            nn.Linear(features, config.hidden),
            nn.LayerNorm(config.hidden),
            nn.ReLU(),
        )
        self.head = nn.Linear(config.hidden, len(task.classes))

    def embed(self, images: Tensor) -> Tensor:
        embedding: Tensor = self.dense(self.stem(images).movedim(1, -1).flatten(1))
        return embedding

    def infer(self, inputs: Tensor) -> Inference:
        embedding = self.embed(inputs)
        return Inference(self.head(embedding).softmax(1), embedding)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        logits = self.head(self.embed(batch.inputs))
        return {"loss": F.cross_entropy(logits, batch.labels, label_smoothing=0.1)}
