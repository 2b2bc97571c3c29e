"""The ordinary network to hold text capsules against: Kim's (2014), on the same phrases."""

import torch
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.models.base import Inference, Task
from partwhole.models.text import TextConfig
from partwhole.models.text.base import Phrases, TextClassifier, Vectors
from partwhole.models.text.encoders import Mask


class TextCNN(TextClassifier):
    def __init__(self, config: TextConfig, task: Task) -> None:
        super().__init__(config, task)
        self.branches = nn.ModuleList(Phrases(n, self.encoder.width, config) for n in config.ngrams)
        self.head = nn.Linear(len(config.ngrams) * config.filters, len(task.classes))
        self.score_meaning = self.task.meaning_of_probabilities

    def embed(self, vectors: Vectors, mask: Mask) -> Tensor:
        return torch.cat(
            [(branch(vectors) * mask[..., None]).amax(1) for branch in self.branches], 1
        )

    def classified(self, vectors: Vectors, mask: Mask) -> Inference:
        embedding = self.embed(vectors, mask)
        return Inference(self.task.probabilities(self.head(embedding)), embedding)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        logits = self.head(self.embed(*self.tokens(batch.inputs)[:2]))
        return {"loss": self.task.cross_entropy(logits, batch.labels)}
