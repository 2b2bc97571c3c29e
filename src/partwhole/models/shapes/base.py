"""Classification, retrieval and part segmentation, for any network on point clouds."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Batch, CloudFormat, Collection, Preprocessing, Source
from partwhole.data.collection import natural_order
from partwhole.errors import DataError, SettingError
from partwhole.evaluation.classification import class_mean
from partwhole.evaluation.retrieval import mean_average_precision
from partwhole.evaluation.segmentation import labels_by_position, shape_ious
from partwhole.figures import Clouds, Figure
from partwhole.figures.trees import item_name
from partwhole.models.base import Evaluation, Inference, Metrics, Task
from partwhole.models.classifier import Classifier
from partwhole.models.shapes import pictures
from partwhole.models.shapes.categories import find_parts
from partwhole.models.shared.robustness import charts, curves
from partwhole.models.shared.similar import neighbour_rows, spaced
from partwhole.ops.points import farthest_points, take
from partwhole.tasks import classify

ITEMS_FOR_RETRIEVAL = 10_000
SHARES = "A score is the share of a shape's points that a part has."


class Seen(NamedTuple):
    scores: Tensor
    """[batch, classes], or for segmentation [batch, categories]."""
    embedding: Tensor
    point_logits: Tensor | None = None
    """For segmentation, [batch, points, parts]."""


class ShapeModel(Classifier):
    reads = CloudFormat

    @classmethod
    def plan_task(
        cls, config: Any, preprocessing: Preprocessing, data: Collection
    ) -> tuple[Any, Task]:
        assert isinstance(preprocessing, CloudFormat)
        if config.task == "classify":
            if data.items[0].label is None and data.items[0].point_labels is not None:
                raise DataError(
                    f"{data.name} labels points, not shapes. Pass --model.task segment."
                )
            return super().plan_task(config, preprocessing, data)
        clouds, classes, categories = find_parts(preprocessing, data, config.categories)
        task = Task(clouds, classes)
        return cls.adapt(replace(config, categories=categories), task), task

    def __init__(self, config: Any, task: Task, score_meaning: str) -> None:
        super().__init__(config, task)
        assert isinstance(task.preprocessing, CloudFormat)
        self.clouds, self.segments = task.preprocessing, config.task == "segment"
        self.wholes = max(config.categories) + 1 if self.segments else len(task.classes)
        self.score_meaning = SHARES if self.segments else score_meaning
        self.categories: Tensor
        self.register_buffer("categories", torch.tensor(config.categories).long(), persistent=False)
        # Categories that reuse a name each have a class of their own for it.
        places = {name: at for at, name in enumerate(self.labels)}
        names = [places[name] for name in self.clouds.parts or task.classes]
        self.names: Tensor
        self.register_buffer("names", torch.tensor(names).long(), persistent=False)

    @property
    def labels(self) -> Sequence[str]:
        return sorted({*self.clouds.parts}, key=natural_order) or self.task.classes

    @abstractmethod
    def see(self, clouds: Tensor, wholes: Tensor | None = None) -> Seen:
        """`wholes` are the true categories, which segmentation is given in training."""

    def check(self, count: int, batch_size: int) -> None:
        if min(count, batch_size) < 2:
            raise SettingError("Batch norm needs batches of at least two shapes.")

    def farthest(self, clouds: Tensor, count: int) -> Tensor:
        """Rows by farthest-point sampling, which in training starts from a random one."""
        start = None
        if self.training:
            start = torch.randint(clouds.shape[1], (len(clouds),)).to(clouds.device)
        return take(clouds, farthest_points(clouds[..., :3], count, self.task.backend, start=start))

    def softmax_loss(self, probabilities: Tensor, wholes: Tensor) -> Tensor:
        return F.cross_entropy((probabilities + 1e-12).log(), wholes, label_smoothing=0.1)

    def true_wholes(self, batch: Batch) -> Tensor:
        assert batch.labels is not None
        return self.categories[batch.labels[:, 0]] if self.segments else batch.labels

    def point_loss(self, logits: Tensor | None, batch: Batch) -> Tensor:
        assert logits is not None and batch.labels is not None
        return F.cross_entropy(logits.flatten(0, 1), batch.labels.flatten())

    def infer(self, inputs: Tensor, wholes: Tensor | None = None) -> Inference:
        """Points are sorted first, so that their order cannot break a tie between distances."""
        order = sorting(inputs)
        seen = self.see(inputs.gather(1, order[..., None].expand_as(inputs)), wholes)
        if seen.point_logits is None:
            return Inference(seen.scores, seen.embedding)
        category = seen.scores.argmax(1) if wholes is None else wholes
        allowed = (self.categories == category[:, None])[:, None]
        owners = self.names[seen.point_logits.where(allowed, -torch.inf).argmax(2)]
        shares = F.one_hot(owners, len(self.labels)).float().mean(1)
        return Inference(shares, seen.embedding, owners.scatter(1, order, owners))

    def search_vectors(self, inferred: Inference) -> Tensor:
        """The class scores, as published."""
        return super().search_vectors(inferred) if self.segments else inferred.scores

    def validate(self, source: Source) -> Metrics:
        if not self.segments:
            return super().validate(source)
        return {"iou": float(self._ious(self.infer_all(source).owners, source).mean())}

    def _ious(self, owners: Tensor | None, source: Source) -> Tensor:
        assert owners is not None and source.labels is not None
        return shape_ious(owners.cpu(), source.labels, self.categories.cpu(), self.names.cpu())

    def evaluate(self, source: Source, train: Callable[[], Source | None]) -> Evaluation:
        if self.segments:
            return self._segmentation(source, train())
        assert source.labels is not None
        inferred, labels = self.infer_all(source), source.labels
        metrics = classify.measures(
            inferred.scores, source, self.positive_index, self.decision_threshold
        )
        if "balanced_accuracy" not in metrics:
            return metrics
        metrics["mean_class_accuracy"] = metrics["balanced_accuracy"]
        some = spaced(len(source), ITEMS_FOR_RETRIEVAL)
        ranked = self.search_vectors(inferred)[some], labels[some], source.groups[some]
        if (score := mean_average_precision(*ranked)) is None:
            return metrics | {"note": "There is no map, because no class has two distinct shapes."}
        metrics["map"] = score
        return metrics | {"map_with_query": mean_average_precision(*ranked, with_query=True)}

    def _segmentation(self, source: Source, train: Source | None) -> Evaluation:
        assert source.labels is not None
        labels, categories, names = source.labels, self.categories.cpu(), self.names.cpu()
        ious, wholes = self._ious(self.infer_all(source).owners, source), categories[labels[:, 0]]
        told = [self.infer(b.inputs, self.true_wholes(b)).owners for b in source.batches()]
        commonest, guessed = torch.zeros_like(labels), torch.zeros_like(labels)
        for category in wholes.unique():
            asked = (wholes == category).nonzero()[:, 0]
            commonest[asked] = labels[asked].flatten().bincount().argmax()
            if train is None or train.labels is None:
                continue
            if len(known := (categories[train.labels[:, 0]] == category).nonzero()[:500, 0]):
                gallery, queries = (
                    s.batch(at).inputs[..., :3].cpu() for s, at in ((train, known), (source, asked))
                )
                guessed[asked] = labels_by_position(gallery, train.labels[known], queries)
        metrics: Evaluation = {
            "iou": float(ious.mean()),
            "category_iou": class_mean(ious, wholes),
            "known_category_iou": float(self._ious(torch.cat(told), source).mean()),  # type: ignore[arg-type]
        }
        if train is not None and train.labels is not None:
            metrics["position_iou"] = float(self._ious(names[guessed], source).mean())
        majority = float(self._ious(names[commonest], source).mean())
        return metrics | {"baselines": {"majority": majority}}

    def as_images(self, inputs: Tensor) -> Tensor:
        return pictures.draw(inputs)

    def figures(self, source: Source) -> Iterator[Figure]:
        if self.segments:
            batch = source.batch(spaced(len(source), 20))
            assert batch.labels is not None
            batch = batch._replace(labels=self.names[batch.labels])
            yield from pictures.segmentations(batch, self.infer(batch.inputs).owners)
        else:
            yield from super().figures(source)
            yield neighbour_rows(self, source)
        few = spaced(len(source), 10)
        clouds = source.batch(few).inputs
        yield self._turnable(clouds, [item_name(source, at) for at in few.tolist()])
        yield from self.workings(clouds)
        yield from charts(
            curves(self, source.sample(300)),
            f"Measured on {min(len(source), 300):,} held-out shapes.",
        )

    def _turnable(self, clouds: Tensor, names: list[str]) -> Clouds:
        inferred = self.infer(clouds)
        best = inferred.scores.argmax(1)
        if inferred.owners is None:
            names = [
                f"{name}: {self.labels[at]}" for name, at in zip(names, best.tolist(), strict=True)
            ]
        groups = (
            best[:, None].expand(clouds.shape[:2]) if inferred.owners is None else inferred.owners
        )
        some = spaced(clouds.shape[1], 2048)
        return Clouds(
            "Shapes",
            "Coloured as predicted. Drag a shape, or use the arrow keys, to turn it.",
            list(zip(names, clouds[:, some, :3].cpu(), groups[:, some].cpu(), strict=True)),
        )

    def workings(self, clouds: Tensor) -> Iterator[Figure]:
        """What this network in particular makes of a few clouds."""
        return iter(())


def sorting(clouds: Tensor) -> Tensor:
    """The order of each cloud's rows by their first column, then their second, and so on."""
    order = torch.arange(clouds.shape[1], device=clouds.device).expand(clouds.shape[:2])
    for column in reversed(clouds.unbind(2)):
        order = order.gather(1, column.gather(1, order).argsort(stable=True))
    return order
