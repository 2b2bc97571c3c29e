"""The baseline on an encoder's features."""

import torch
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.models.base import Inference, Task
from partwhole.models.cnn import CNNConfig
from partwhole.models.shared.encoded import EncodedClassifier


class EncodedCNN(EncodedClassifier):
    """A linear layer on the encoder's summary, beside a dense layer that starts silent."""

    def __init__(self, config: CNNConfig, task: Task) -> None:
        super().__init__(config, task)
        assert config.hidden is not None
        width = self.encoder.summary(torch.zeros(1, *self.standardiser.mean.shape)).shape[1]
        self.dense = nn.Sequential(
            nn.Linear(width, config.hidden), nn.LayerNorm(config.hidden), nn.ReLU()
        )
        self.head = nn.Linear(width + config.hidden, len(task.classes))
        nn.init.normal_(self.head.weight, std=1e-4)
        self.score_meaning = self.task.meaning_of_probabilities

    def embed(self, features: Tensor) -> Tensor:
        summary = self.encoder.summary(self.standardised(features))
        return torch.cat([summary * summary.shape[1] ** -0.25, self.dense(summary)], 1)

    def classified(self, features: Tensor) -> Inference:
        embedding = self.embed(features)
        return Inference(self.task.probabilities(self.head(embedding)), embedding)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        logits = self.head(self.embed(self.encoder(batch.inputs)))
        return {"loss": self.task.cross_entropy(logits, batch.labels)}
