"""The ordinary network to hold text capsules against: Kim's (2014), on the same phrases."""

import torch
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.models.base import Inference, Task
from partwhole.models.text import TextConfig
from partwhole.models.text.base import Phrases, TextClassifier


class TextCNN(TextClassifier):
    def __init__(self, config: TextConfig, task: Task) -> None:
        super().__init__(config, task)
        self.branches = nn.ModuleList(Phrases(n, self.encoder.width, config) for n in config.ngrams)
        self.head = nn.Linear(len(config.ngrams) * config.filters, len(task.classes))
        self.score_meaning = self.task.meaning_of_probabilities

    def embed(self, ids: Tensor) -> Tensor:
        vectors, mask = self.tokens(ids)
        return torch.cat(
            [(branch(vectors) * mask[..., None]).amax(1) for branch in self.branches], 1
        )

    def infer(self, inputs: Tensor) -> Inference:
        embedding = self.embed(inputs)
        return Inference(self.task.probabilities(self.head(embedding)), embedding)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        return {"loss": self.task.cross_entropy(self.head(self.embed(batch.inputs)), batch.labels)}
