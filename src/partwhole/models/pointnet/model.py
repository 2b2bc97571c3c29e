"""The baseline's network and loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.models.base import Task
from partwhole.models.pointnet import PointNetConfig
from partwhole.models.shapes.base import Seen, ShapeModel
from partwhole.nn.grouping import pointwise
from partwhole.ops.points import take
from partwhole.tasks.classify import PROBABILITIES


class PointNet(ShapeModel):
    """An MLP on each point, the maximum over points, and dense layers."""

    config: PointNetConfig

    def __init__(self, config: PointNetConfig, task: Task) -> None:
        super().__init__(config, task, PROBABILITIES)
        inputs = 3 + 3 * self.clouds.normals
        self.points = pointwise(inputs, *config.widths)
        self.dense = pointwise(config.widths[-1], *config.hidden)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(config.hidden[-1], self.wholes))
        if self.segments:
            # One layer on [point, shape], split so that the shape's half is computed once.
            self.own = nn.Linear(inputs, 64)
            self.shared = nn.Linear(config.widths[-1] + self.wholes, 64)
            self.parts = nn.Sequential(
                nn.ReLU(), pointwise(64, 64, 48), nn.Linear(48, len(task.classes))
            )

    def see(self, clouds: Tensor, wholes: Tensor | None = None) -> Seen:
        sampled = take(clouds, self.farthest(clouds, min(self.config.sampled, clouds.shape[1])))
        pooled = self.points(sampled).max(1).values
        embedding = self.dense(pooled)
        scores = self.head(embedding).float().softmax(1)
        if not self.segments:
            return Seen(scores, embedding)
        category = F.one_hot(scores.argmax(1) if wholes is None else wholes, self.wholes)
        shape = self.shared(torch.cat([pooled, category], 1))[:, None]
        return Seen(scores, embedding, self.parts(self.own(clouds) + shape))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        batch, wholes = self.flawed(batch), self.true_wholes(batch)
        seen = self.see(batch.inputs, wholes)
        total = self.softmax_loss(seen.scores, wholes)
        return {
            "loss": total + self.point_loss(seen.point_logits, batch) if self.segments else total
        }
