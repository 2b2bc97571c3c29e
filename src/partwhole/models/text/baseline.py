"""The ordinary network to hold text capsules against: Kim's (2014), on the same phrases."""

import torch
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.models.base import Inference, Task
from partwhole.models.classifier import LinearHead
from partwhole.models.text import TextConfig
from partwhole.models.text.base import Phrases, TextClassifier


class TextCNN(TextClassifier):
    def __init__(self, config: TextConfig, task: Task) -> None:
        super().__init__(config, task)
        self.branches = nn.ModuleList(Phrases(n, self.encoder.width, config) for n in config.ngrams)
        self.head = LinearHead(len(config.ngrams) * config.filters, task)
        self.score_meaning = self.head.meaning

    def embed(self, ids: Tensor) -> Tensor:
        vectors, mask = self.tokens(ids)
        return torch.cat(
            [(branch(vectors) * mask[..., None]).amax(1) for branch in self.branches], 1
        )

    def infer(self, inputs: Tensor) -> Inference:
        embedding = self.embed(inputs)
        return Inference(self.head.scores(embedding), embedding)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        return {"loss": self.head.loss(self.embed(batch.inputs), batch.labels)}
