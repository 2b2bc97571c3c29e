"""The base of the models that cluster without labels."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Source
from partwhole.errors import SettingError
from partwhole.models.base import Model
from partwhole.tasks import Inference
from partwhole.tasks.cluster import Cluster


class Clusterer(Model):
    """Predicts the nearest centre of k-means on its embeddings of training items."""

    tasks = (Cluster,)
    score_meaning = (
        "A score is how near an image is to a cluster's centre; scores sum to 1. "
        "Clusters are found without labels, so their numbers mean nothing."
    )
    centres: Tensor
    spread: Tensor

    def __init__(
        self, config: Any, task: Cluster, clusters: int, dim: int, *, cosine: bool
    ) -> None:
        super().__init__(config, replace(task, clusters=clusters))
        self.cosine = cosine
        self.register_buffer("centres", torch.zeros(clusters, dim))
        self.register_buffer("spread", torch.ones(()))

    @abstractmethod
    def embed(self, images: Tensor) -> Float[Tensor, "batch dim"]: ...

    def check(self, train: Source, batch_size: int) -> None:
        if (count := len(train)) < 2 * len(self.centres):
            raise SettingError(
                f"{count} training images are too few for {len(self.centres)} clusters, which need "
                f"two each.\nAdd images, or pass --model.clusters {max(count // 2, 1)} or less."
            )

    def position(self, embedding: Tensor) -> Tensor:
        """Where the clustering sees an embedding."""
        return F.normalize(embedding.float(), dim=1) if self.cosine else embedding.float()

    def assigned(self, embedding: Tensor) -> Inference:
        distances = (self.position(embedding)[:, None] - self.centres).square().sum(-1)
        return Inference((-distances / self.spread).softmax(1), embedding)

    def infer(self, inputs: Tensor) -> Inference:
        return self.assigned(self.embed(inputs))

    def assess(self, inputs: Tensor) -> Inference:
        """As `infer`, and with the `losses` if it has any."""
        return self.infer(inputs)
