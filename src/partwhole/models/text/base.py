"""What the text models share: embeddings and phrases."""

from abc import abstractmethod
from dataclasses import replace

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.data import Source
from partwhole.data.kinds.texts import PADDING, TextKind
from partwhole.models.base import Inference, Task
from partwhole.models.classifier import Classifier
from partwhole.models.shared.configs import is_named
from partwhole.models.text import TextConfig
from partwhole.models.text.encoders import Embeddings, Ids, Mask, PretrainedEncoder
from partwhole.nn.dense import QuickLinear
from partwhole.nn.frozen import Standardiser, frozen_encoder
from partwhole.tasks.classify import Classify
from partwhole.tasks.tag import Tag

MOST_MEASURED = 500
Vectors = Float[Tensor, "batch tokens width"]


def windows(values: Tensor, size: int) -> Tensor:
    """Each token's values and its neighbours', joined on axis 2, with zeros beyond the ends."""
    padded = F.pad(values, (0, 0) * (values.ndim - 2) + ((size - 1) // 2, size // 2))
    return torch.cat([padded.narrow(1, start, values.shape[1]) for start in range(size)], 2)


class Phrases(nn.Module):
    """A convolution over `size` tokens. Its norm is within each token, so padding never enters."""

    def __init__(
        self, size: int, width: int, config: TextConfig, *, normalised: bool = True
    ) -> None:
        super().__init__()
        assert config.dropout is not None
        self.size = size
        norm = nn.LayerNorm(config.filters) if normalised else nn.Identity()
        self.layers = nn.Sequential(
            QuickLinear(size * width, config.filters),
            norm,
            nn.ReLU(),
            nn.Dropout(config.dropout / 2),
        )

    def forward(self, vectors: Vectors) -> Vectors:
        phrases: Tensor = self.layers(windows(vectors, self.size))
        return phrases


class TextClassifier(Classifier):
    reads = (TextKind,)
    tasks = (Classify, Tag)

    @classmethod
    def adapt(cls, config: TextConfig, task: Task) -> TextConfig:
        usual = 0.3 if is_named(config.encoder) and config.encoder_rate else 0.5
        return replace(config, dropout=usual) if config.dropout is None else config

    def __init__(self, config: TextConfig, task: Task) -> None:
        super().__init__(config, task)
        assert isinstance(task.kind, TextKind)
        self.texts = texts = task.kind
        self.encoder = (
            PretrainedEncoder(texts, config.spans, is_frozen=not config.encoder_rate)
            if texts.encoder
            else Embeddings(texts.vocabulary, config.embedding, config.word_dropout)
        )
        # The spans of long texts differ little beside their mean, which dropout would make noise.
        is_centred = config.spans and frozen_encoder(self)
        self.standardiser = Standardiser(self.encoder.width) if is_centred else nn.Identity()

    def prepare(self, train: Source) -> None:
        if isinstance(self.standardiser, Standardiser):
            batches = train.sample(MOST_MEASURED).batches()
            rows = torch.cat([self.encoder(batch.inputs).flatten(0, 1) for batch in batches])
            self.standardiser.fit(rows[rows.any(1)])

    def tokens(self, ids: Ids) -> tuple[Vectors, Mask, Tensor | None]:
        """Each token's vector, which is zero for padding, which are real, and their summary."""
        vectors, summary = self.encoder(ids), None
        if isinstance(self.encoder, PretrainedEncoder):
            mask, summary = (vectors != 0).any(2), self.encoder.summary(vectors)
        else:
            mask = ids != PADDING
        vectors = F.dropout(self.standardiser(vectors), self.config.dropout, self.training)
        return vectors * mask[..., None], mask, summary

    @abstractmethod
    def classified(self, vectors: Vectors, mask: Mask) -> Inference: ...

    def infer(self, inputs: Tensor) -> Inference:
        vectors, mask, summary = self.tokens(inputs)
        return self.classified(vectors, mask)._replace(features=summary)
