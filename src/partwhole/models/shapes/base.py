"""The base of the models that classify, retrieve and segment point clouds."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Batch, Source
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.kinds.shapes.movements import as_scanned, bent
from partwhole.errors import SettingError
from partwhole.models.base import Inference, Model, Task
from partwhole.ops.points import farthest_points
from partwhole.tasks.orientation import Oriented
from partwhole.tasks.retrieve import Retrieve
from partwhole.tasks.segment import Segment

USUAL_SCANS = 0.05
SHARES = "A score is the share of a shape's points that a part has."


class Seen(NamedTuple):
    scores: Tensor
    """[batch, classes], or for segmentation [batch, categories]."""
    embedding: Tensor
    point_logits: Tensor | None = None
    """For segmentation, [batch, points, parts]."""
    rotation: Tensor | None = None


class ShapeModel(Model):
    reads = (ShapeKind,)
    tasks = (Retrieve, Segment)

    @classmethod
    def adapt(cls, config: Any, task: Task) -> Any:
        config = replace(config, scans=USUAL_SCANS) if config.scans is None else config
        return replace(config, categories=task.categories) if isinstance(task, Segment) else config

    def __init__(self, config: Any, task: Task, score_meaning: str) -> None:
        super().__init__(config, task)
        assert isinstance(task.kind, ShapeKind)
        self.clouds, self.segments = task.kind, config.task == "segment"
        self.wholes = max(config.categories) + 1 if self.segments else len(task.classes)
        self.score_meaning = SHARES if self.segments else score_meaning
        self.categories: Tensor
        self.register_buffer("categories", torch.tensor(config.categories).long(), persistent=False)
        self.names: Tensor
        self.register_buffer(
            "names", task.names if isinstance(task, Segment) else None, persistent=False
        )

    @abstractmethod
    def see(self, clouds: Tensor, wholes: Tensor | None = None) -> Seen:
        """`wholes` are the true categories, which segmentation is given in training."""

    def check(self, train: Source, batch_size: int) -> None:
        if min(len(train), batch_size) < 2:
            raise SettingError("Batch norm needs batches of at least two shapes.")

    def farthest(self, clouds: Tensor, count: int) -> Tensor:
        """Indices by farthest-point sampling, which in training starts from a random one."""
        start = None
        if self.training:
            start = torch.randint(clouds.shape[1], (len(clouds),)).to(clouds.device)
        return farthest_points(clouds[..., :3], count, self.task.backend, start=start)

    def flawed(self, batch: Batch) -> Batch:
        """With its shapes a little bent, and some as a scanner might have seen them."""
        if self.config.bending:
            batch = batch._replace(inputs=bent(batch.inputs, self.config.bending))
        if not self.config.scans:
            return batch
        return self.with_rows(batch, *as_scanned(batch.inputs, self.config.scans))

    def with_rows(self, batch: Batch, clouds: Tensor, rows: Tensor) -> Batch:
        """With other clouds, whose points come from these rows and keep their labels."""
        assert batch.labels is not None
        labels = batch.labels.gather(1, rows) if self.segments else batch.labels
        return batch._replace(inputs=clouds, labels=labels)

    def chances(self, scores: Tensor) -> Tensor:
        """Of each class. Only their ratios matter."""
        return scores

    def softmax_loss(self, probabilities: Tensor, wholes: Tensor) -> Tensor:
        """`wholes` are classes, or each one's share."""
        return F.cross_entropy((probabilities + 1e-12).log(), wholes, label_smoothing=0.1)

    def true_wholes(self, batch: Batch) -> Tensor:
        assert batch.labels is not None and isinstance(self.task, Oriented)
        return self.task.wholes(batch.labels)

    def point_loss(self, logits: Tensor | None, batch: Batch) -> Tensor:
        assert logits is not None and batch.labels is not None
        return F.cross_entropy(logits.flatten(0, 1), batch.labels.flatten())

    def infer(self, inputs: Tensor, wholes: Tensor | None = None) -> Inference:
        """Points are sorted first, so that their order cannot break a tie between distances."""
        order = sorting(inputs)
        seen = self.see(inputs.gather(1, order[..., None].expand_as(inputs)), wholes)
        if seen.point_logits is None:
            return Inference(seen.scores, seen.embedding, rotation=seen.rotation)
        category = seen.scores.argmax(1) if wholes is None else wholes
        allowed = (self.categories == category[:, None])[:, None]
        owners = self.names[seen.point_logits.where(allowed, -torch.inf).argmax(2)]
        shares = F.one_hot(owners, len(self.task.labels)).float().mean(1)
        owners = owners.scatter(1, order, owners)
        return Inference(shares, seen.embedding, owners, rotation=seen.rotation)


def sorting(clouds: Tensor) -> Tensor:
    """The order of each cloud's rows by their first column, then their second, and so on."""
    order = torch.arange(clouds.shape[1], device=clouds.device).expand(clouds.shape[:2])
    for column in reversed(clouds.unbind(2)):
        order = order.gather(1, column.gather(1, order).argsort(stable=True))
    return order
