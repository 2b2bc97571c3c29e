"""Sorting items into clusters, without labels."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from partwhole.data import Source
from partwhole.data.drawing import as_picture
from partwhole.data.source import spaced
from partwhole.errors import log
from partwhole.evaluation.classification import accuracy, majority
from partwhole.evaluation.clustering import cluster_accuracy, contingency, kmeans, shuffled_accuracy
from partwhole.evaluation.probes import linear_probe
from partwhole.figures import Counts, Figure, Sheet
from partwhole.figures.items import embedding_map
from partwhole.tasks.base import Evaluation, Metrics, Task, TrainingSplit, write_table
from partwhole.tasks.drawn import file_names, require_place, write_picture
from partwhole.tasks.fitted import Fitted, sample_to_fit
from partwhole.tasks.passes import Pass

ITEMS_FOR_KMEANS, ITEMS_FOR_PROBE = 6000, 20_000
K_MEANS = "baselines/k_means/centres"
ONE_CLASS = "There is no score by labels, because these items are all of one class."


@dataclass(frozen=True)
class Cluster(Task):
    """It fits the `centres` and `spread` of a `Clusterer`, by k-means on training embeddings."""

    clusters: int = field(default=0, compare=False)

    @property
    def labels(self) -> Sequence[str]:
        return [f"cluster-{index}" for index in range(self.clusters)]

    def settle(self, model: Any, train: Source) -> None:
        points = _points(Pass(model, train.sample(max(ITEMS_FOR_KMEANS, 20 * self.clusters))))
        model.centres.copy_(centres := kmeans(points, self.clusters))
        model.spread.copy_(torch.cdist(points, centres).amin(1).square().mean().clamp_min(1e-12))

    def conclude(self, model: Any, train: Source, validation: Source) -> Fitted:
        """The baseline's centres."""
        features = sample_to_fit(model, train, self.clusters).inferred.features
        return {} if features is None else {K_MEANS: kmeans(features, self.clusters, starts=5)}

    def examine(self, model: Any, source: Source) -> Pass:
        return Pass(model, source, model.assess)

    def validate(self, held: Pass) -> Metrics:
        losses = held.inferred.losses
        return {} if losses is None else {"image_loss": float(losses.double().mean())}

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        if (labels := held.source.labels) is None:
            return self.validate(held)
        baselines = {"majority": majority(labels)}
        if baselines["majority"] == 1:
            return {**self.validate(held), "baselines": baselines, "note": ONE_CLASS}
        points, clusters = _points(held), held.scores.argmax(1)
        metrics = {"cluster_accuracy": cluster_accuracy(clusters, labels)}
        baselines["shuffled"] = shuffled_accuracy(clusters, labels, held.source.groups)
        if K_MEANS in self.fitted and (features := held.inferred.features) is not None:
            nearest = torch.cdist(features, self.fitted[K_MEANS]).argmin(1)
            baselines["k_means"] = cluster_accuracy(nearest, labels)
        if len(labels) >= self.clusters:
            refitted = torch.cdist(points, kmeans(points, self.clusters)).argmin(1)
            metrics["refit_cluster_accuracy"] = cluster_accuracy(refitted, labels)
        if (
            (known := train()) is not None
            and known.labels is not None
            and majority(known.labels) < 1
        ):
            some = Pass(held.model, known.sample(ITEMS_FOR_PROBE))
            predicted = linear_probe(_points(some), some.truth, points, 300, strength=1)
            metrics["probe_accuracy"] = accuracy(predicted, labels)
        return {**metrics, **self.validate(held), "baselines": baselines}

    def figures(self, held: Pass) -> Iterator[Figure]:
        yield from super().figures(held)
        source, points, clusters, rows = held.source, _points(held), held.scores.argmax(1), []
        distance = (points - held.model.centres.cpu()[clusters]).norm(dim=1)
        for cluster in clusters.unique().tolist()[:60]:
            members = (clusters == cluster).nonzero()[:, 0]
            shown = members[distance[members].argsort()][spaced(len(members), 14)]
            rows.append(
                (
                    f"cluster-{cluster} ({len(members):,})",
                    source.kind.drawn(source.inputs(shown)),
                )
            )
        caption = "Each row samples a cluster evenly, from its most typical member to its least."
        yield Sheet("Clusters", caption, rows)
        if source.labels is None or not (names := source.classes):
            yield embedding_map(source, points, clusters, self.labels, "cluster")
            return
        caption = "Each row is a class, and each column a cluster. Training saw no labels."
        counts = contingency(source.labels, clusters, (len(names), self.clusters))
        yield Counts(
            "Classes against clusters", caption, counts, names, [*map(str, range(self.clusters))]
        )
        yield embedding_map(source, points, source.labels, names, "class")

    def require_writable(self, out: Path) -> None:
        require_place(out, ".csv")

    def write(self, seen: Pass, out: Path) -> None:
        """A table, or a folder that has it, and a folder of copies for each cluster."""
        if out.suffix.lower() == ".csv":
            return super().write(seen, out)
        predictions, source = self.predictions(seen), seen.source
        for at, (name, told) in enumerate(zip(file_names(source.items), predictions, strict=True)):
            (path := out / told["label"] / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content := source.items[at].content, Path):
                shutil.copy2(content, path)
            else:
                write_picture(path, as_picture(source.inputs(torch.tensor([at]))[0]))
        write_table(predictions, out / "predictions.csv")
        folders = len({told["label"] for told in predictions})
        log.info(
            "Sorted copies of %s images into %d folders in %s", f"{len(source):,}", folders, out
        )


def _points(seen: Pass) -> Tensor:
    return cast(Tensor, seen.model.position(seen.inferred.embedding))
