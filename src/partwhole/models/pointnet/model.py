"""The baseline's network and loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.models.base import Task
from partwhole.models.classifier import PROBABILITIES
from partwhole.models.pointnet import PointNetConfig
from partwhole.models.shapes.base import Seen, ShapeModel
from partwhole.nn.grouping import pointwise
from partwhole.ops import farthest_points
from partwhole.ops.points import take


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
        count, points = clouds.shape[:2]
        start = torch.randint(points, (count,)).to(clouds.device) if self.training else None
        sampled = min(self.config.sampled, points)
        kept = farthest_points(clouds[..., :3], sampled, self.task.backend, start=start)
        pooled = self.points(take(clouds, kept)).max(1).values
        embedding = self.dense(pooled)
        scores = self.head(embedding).float().softmax(1)
        if not self.segments:
            return Seen(scores, embedding)
        category = F.one_hot(scores.argmax(1) if wholes is None else wholes, self.wholes)
        shape = self.shared(torch.cat([pooled, category], 1))[:, None]
        return Seen(scores, embedding, self.parts(self.own(clouds) + shape))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        wholes = self.true_wholes(batch)
        seen = self.see(batch.inputs, wholes)
        total = F.cross_entropy((seen.scores + 1e-12).log(), wholes, label_smoothing=0.1)
        return {
            "loss": total + self.point_loss(seen.point_logits, batch) if self.segments else total
        }
