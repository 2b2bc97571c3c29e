"""What the classifiers on an encoder's features of images or signals have in common."""

from abc import abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Source
from partwhole.data.encoding import encoded
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.signals import SignalKind
from partwhole.models.base import Inference, Task
from partwhole.models.classifier import Classifier
from partwhole.models.shared.configs import EncoderConfig
from partwhole.models.shared.photos import build_encoder
from partwhole.nn.frozen import FeatureEncoder, Standardiser
from partwhole.tasks.classify import Classify
from partwhole.tasks.tag import Tag

FEATURE_DROPOUT, MOST_MEASURED, MOST_ENCODED_ANEW = 0.2, 2000, 256


def fit_standardiser(standardiser: Standardiser, encoder: FeatureEncoder, train: Source) -> None:
    """Only once, since an encoder that learns would give other features on resuming."""
    if not standardiser.is_fitted:
        some = encoded(train, encoder).sample(
            MOST_MEASURED if encoder.is_frozen else MOST_ENCODED_ANEW
        )
        standardiser.fit(torch.cat([encoder(batch.inputs) for batch in some.batches()]))


class EncodedClassifier(Classifier):
    reads = (ImageKind, SignalKind)
    tasks = (Classify, Tag)

    def __init__(self, config: EncoderConfig, task: Task) -> None:
        super().__init__(config, task)
        self.encoder = build_encoder(config, task)
        self.standardiser = Standardiser(self.encoder.rows, self.encoder.width)

    def prepare(self, train: Source) -> None:
        fit_standardiser(self.standardiser, self.encoder, train)

    def standardised(self, features: Tensor) -> Tensor:
        return F.dropout(self.standardiser(features), FEATURE_DROPOUT, self.training)

    @abstractmethod
    def classified(self, features: Tensor) -> Inference:
        """From the encoder's features."""

    def infer(self, inputs: Tensor) -> Inference:
        features = self.encoder(inputs)
        return self.classified(features)._replace(features=self.encoder.summary(features))
