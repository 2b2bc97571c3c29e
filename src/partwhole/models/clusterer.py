"""What every model that clusters images without labels measures and shows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Source
from partwhole.errors import SettingError
from partwhole.evaluation.classification import accuracy
from partwhole.evaluation.clustering import cluster_accuracy, contingency, kmeans, shuffled_accuracy
from partwhole.evaluation.probes import linear_probe
from partwhole.figures import Counts, Figure, Sheet
from partwhole.models.base import Evaluation, Inference, Model, Task
from partwhole.models.shared.similar import embedding_map
from partwhole.tasks.classify import majority

ITEMS_FOR_KMEANS = 6000
ITEMS_FOR_PROBE = 20_000
ONE_CLASS = "There is no score by labels, because these items are all of one class."


class Clusterer(Model):
    """Predicts the nearest centre of k-means on its embeddings of training images."""

    supervised = False
    score_meaning = (
        "A score is how near an image is to a cluster's centre; scores sum to 1. "
        "Clusters are found without labels, so their numbers mean nothing."
    )
    centres: Tensor
    spread: Tensor

    def __init__(self, config: Any, task: Task, clusters: int, dim: int, *, cosine: bool) -> None:
        super().__init__(config, task)
        self.cosine = cosine
        self.register_buffer("centres", torch.zeros(clusters, dim))
        self.register_buffer("spread", torch.ones(()))

    @abstractmethod
    def embed(self, images: Tensor) -> Float[Tensor, "batch dim"]: ...

    @property
    def labels(self) -> Sequence[str]:
        return [f"cluster-{index}" for index in range(len(self.centres))]

    def check(self, count: int, batch_size: int) -> None:
        if count < 2 * len(self.centres):
            raise SettingError(
                f"{count} training images are too few for {len(self.centres)} clusters, which need "
                f"two each.\nAdd images, or pass --model.clusters {max(count // 2, 1)} or less."
            )

    def _points(self, embedding: Tensor) -> Tensor:
        """Where the clustering sees an embedding."""
        return F.normalize(embedding.float(), dim=1) if self.cosine else embedding.float()

    def _distances(self, points: Tensor, centres: Tensor) -> Tensor:
        return (points[:, None] - centres).square().sum(-1)

    def settle(self, train: Source) -> None:
        sample = train.sample(max(ITEMS_FOR_KMEANS, 20 * len(self.centres)))
        points = self._points(self.infer_all(sample).embedding)
        centres = kmeans(points, len(self.centres))
        self.centres.copy_(centres)
        self.spread.copy_(torch.cdist(points, centres).amin(1).square().mean().clamp_min(1e-12))

    def infer(self, inputs: Tensor) -> Inference:
        embedding = self.embed(inputs)
        distances = self._distances(self._points(embedding), self.centres)
        return Inference((-distances / self.spread).softmax(1), embedding)

    def evaluate(self, source: Source, train: Callable[[], Source | None]) -> Evaluation:
        if (labels := source.labels) is None:
            return self.validate(source)
        baselines = {"majority": majority(source)}
        if baselines["majority"] == 1:
            return {**self.validate(source), "baselines": baselines, "note": ONE_CLASS}
        inferred = self.infer_all(source)
        points, clusters = self._points(inferred.embedding), inferred.scores.argmax(1)
        metrics = {"cluster_accuracy": cluster_accuracy(clusters, labels)}
        baselines["shuffled"] = shuffled_accuracy(clusters, labels, source.groups)
        if len(source) >= len(self.centres):
            refitted = torch.cdist(points, kmeans(points, len(self.centres))).argmin(1)
            metrics["refit_cluster_accuracy"] = cluster_accuracy(refitted, labels)
        if (known := train()) is not None and known.labels is not None and majority(known) < 1:
            known = known.sample(ITEMS_FOR_PROBE)
            assert known.labels is not None
            features = self._points(self.infer_all(known).embedding)
            metrics["probe_accuracy"] = accuracy(
                linear_probe(features, known.labels, points, 300, strength=1), labels
            )
        return {**metrics, **self.validate(source), "baselines": baselines}

    def figures(self, source: Source) -> Iterator[Figure]:
        inferred = self.infer_all(source)
        points, clusters = self._points(inferred.embedding), inferred.scores.argmax(1)
        distance = (points - self.centres.cpu()[clusters]).norm(dim=1)
        rows = []
        for cluster in clusters.unique().tolist()[:60]:
            members = (clusters == cluster).nonzero()[:, 0]
            members = members[distance[members].argsort()]
            shown = members[torch.linspace(0, len(members) - 1, min(14, len(members))).long()]
            rows.append((f"{self.labels[cluster]} ({len(members):,})", source.batch(shown).inputs))
        yield Sheet(
            "Clusters",
            "Each row samples a cluster evenly, from its most typical member to its least.",
            rows,
        )
        if source.labels is not None and source.classes:
            shape = len(source.classes), len(self.centres)
            yield Counts(
                "Classes against clusters",
                "Each row is a class, and each column a cluster. Training saw no labels.",
                contingency(source.labels, clusters, shape),
                source.classes,
                [str(index) for index in range(shape[1])],
            )
        if source.labels is None:
            yield embedding_map(self, source, points, clusters, self.labels, "cluster")
        else:
            yield embedding_map(self, source, points, source.labels, source.classes or (), "class")
