"""Point2SpatialCapsule's network, loss and pictures."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.data.drawing import draw_clouds
from partwhole.data.kinds.shapes.movements import mixed
from partwhole.errors import SettingError
from partwhole.figures import Figure, Sheet
from partwhole.models.base import Task
from partwhole.models.classifier import LENGTHS
from partwhole.models.point2spatialcapsule import SpatialCapsuleConfig
from partwhole.models.point2spatialcapsule.choosing import oriented
from partwhole.models.point2spatialcapsule.segmenter import Level, Segmenter
from partwhole.models.shapes.base import Seen, ShapeModel
from partwhole.nn import (
    FeatureSpatialCapsules,
    MultiScaleGrouping,
    RoutedCapsules,
    capsule_length,
    margin_loss,
    shuffle_scales,
)
from partwhole.nn.aggregation import Aggregated
from partwhole.nn.grouping import pointwise
from partwhole.nn.surfaces import Context, Neighbourhoods, Surface
from partwhole.ops import chamfer_distance, nearest_neighbors
from partwhole.ops.points import take
from partwhole.tasks.classify import PROBABILITIES
from partwhole.tasks.orientation import Oriented

SHARPNESS = 8
"""What a capsule's length is multiplied by, to be a logit."""


def neighbourhoods(model: ShapeModel, points: Tensor) -> Neighbourhoods:
    (many, few), k = model.config.centres, max(model.config.neighbours)
    return Neighbourhoods.of(points, model.farthest(points, many), few, k, model.task.backend)


class Point2SpatialCapsule(ShapeModel):
    """Two levels of local features, soft clusters of them, and a capsule for each class."""

    config: SpatialCapsuleConfig

    @classmethod
    def adapt(cls, config: Any, task: Task) -> Any:
        assert isinstance(task, Oriented)
        if config.centres[0] > task.shapes.points:
            raise SettingError(
                f"{config.centres[0]} centres cannot be chosen from {task.shapes.points} points. "
                "Raise --data.points, or lower --model.centres."
            )
        return super().adapt(oriented(config, task), task)

    def __init__(self, config: SpatialCapsuleConfig, task: Task) -> None:
        gives_lengths = config.pooling == "capsules" and not config.centre_votes
        super().__init__(config, task, LENGTHS if gives_lengths else PROBABILITIES)
        official, backend, ks = config.recipe == "official", task.backend, config.neighbours
        normals = 3 * self.clouds.normals
        self.first: nn.Module
        if config.local == "moments":
            widths = *config.first, *config.first_after
            self.first, first = pointwise(Surface.width(ks) + normals, *widths), widths[-1]
        else:
            self.first = MultiScaleGrouping(
                normals, ks, config.first, config.first_after, bias=official, backend=backend
            )
            first = len(ks) * self.first.width
        self.second = MultiScaleGrouping(
            first, ks, config.second, config.second_after, bias=official, backend=backend
        )
        second, self.context = len(ks) * self.second.width, None
        if config.blocks:
            self.context, second = Context(second, config.blocks, 2 * second, backend), 2 * second
        if config.pooling == "max":
            self.dense = nn.Sequential(pointwise(second, 256, 256), nn.Dropout(0.3))
            self.head, context = nn.Linear(256, self.wholes), 256
        else:
            self._build_capsules(second // 2)
            context = config.class_dim + config.embedding
        self.votes = nn.Linear(second, self.wholes) if config.centre_votes else None
        if self.segments:
            self.segmenter = Segmenter(
                second + context,
                first,
                3 + normals,
                len(task.classes),
                wide=official,
                backend=backend,
            )
        if official:
            self._initialise_as_published()

    def _build_capsules(self, row: int) -> None:
        config, backend = self.config, self.task.backend
        self.parts = FeatureSpatialCapsules(
            *(row, config.clusters, config.embedding, config.part_dim),
            spatial=config.spatial,
            assignment=config.assignment,
            backend=backend,
        )
        self.routing = RoutedCapsules(
            *(self.parts.count, config.part_dim, self.wholes, config.class_dim, config.iterations),
            prior=config.prior,
            backend=backend,
        )
        self.routing.weight.data.div_(3)
        if not self.segments:
            widths = config.class_dim, *config.decoder
            hidden = [
                (nn.Linear(a, b, False), nn.ReLU(), nn.BatchNorm1d(b)) for a, b in pairwise(widths)
            ]
            last = nn.Linear(widths[-1], 3 * config.decoded_points, bias=False)
            self.decoder = nn.Sequential(*(layer for block in hidden for layer in block), last)

    def _initialise_as_published(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
            elif isinstance(module, nn.BatchNorm1d):
                module.eps = 1e-3
            elif isinstance(module, RoutedCapsules):
                # Xavier as TensorFlow counts the fans of a tensor with four axes.
                parts, wholes, whole_dim, part_dim = module.weight.shape
                bound = math.sqrt(6 / ((whole_dim + part_dim) * parts * wholes))
                nn.init.uniform_(module.weight, -bound, bound)

    def levels(
        self, clouds: Tensor, near: Neighbourhoods | None = None
    ) -> tuple[Tensor, Level, Level]:
        """The cloud in the coordinates of the levels, and the two levels."""
        config, points = self.config, clouds[..., :3]
        near = near or neighbourhoods(self, points)
        join = shuffle_scales if config.shuffle else lambda scales: torch.cat(scales, 2)
        if config.local == "moments":
            surface = Surface.of(clouds, near, config.neighbours, self.task.backend)
            clouds, centres, first = (
                surface.points,
                surface.positions,
                self.first(surface.features()),
            )
        else:
            centres, normals = take(points, near.centres), clouds[..., 3:]
            first = join(self.first(points, centres, normals, near.points))
        # The first of a farthest-point sample are themselves such a sample.
        fewer = centres[:, : config.centres[1]]
        second = join(self.second(centres, fewer, first, near.groups))
        if self.context:
            second = self.context(second, fewer, near)
        return clouds, Level(centres, first), Level(fewer, second)

    def capsules(self, second: Level) -> tuple[Tensor, Aggregated]:
        """The class capsules, and the clusters below them."""
        rows = second.features.unflatten(2, (2, -1)).flatten(1, 2)
        parts: Aggregated = self.parts(rows, second.centres)
        kept = F.dropout1d(parts.capsules, self.config.dropout, self.training)
        return self.routing(kept), parts

    def see(
        self, clouds: Tensor, wholes: Tensor | None = None, near: Neighbourhoods | None = None
    ) -> Seen:
        clouds, first, second = self.levels(clouds, near)
        seen = self._pooled(clouds, first, second, wholes)
        if self.votes is None:
            return seen
        votes = self.votes(second.features).float().log_softmax(2).mean(1)
        return seen._replace(scores=((self._logits(seen.scores) + votes) / 2).softmax(1))

    def _pooled(self, clouds: Tensor, first: Level, second: Level, wholes: Tensor | None) -> Seen:
        """What the capsules say, without the centres' votes."""
        if self.config.pooling == "max":
            embedding = self.dense(second.features.max(1).values)
            scores, context = self.head(embedding).float().softmax(1), [embedding[:, None]]
        else:
            capsules, parts = self.capsules(second)
            scores, embedding = capsule_length(capsules), capsules.flatten(1)
            context = self._context(capsules, parts, wholes) if self.segments else []
        if not self.segments:
            return Seen(scores, embedding)
        rows = [row.expand(-1, second.centres.shape[1], -1) for row in (second.features, *context)]
        return Seen(
            scores,
            embedding,
            self.segmenter(clouds, first, Level(second.centres, torch.cat(rows, 2))),
        )

    def _context(self, capsules: Tensor, parts: Aggregated, wholes: Tensor | None) -> list[Tensor]:
        """For each centre, its shape's capsule, and the embeddings of its clusters."""
        shares = _centre_shares(parts) if parts.spatial_shares is None else parts.spatial_shares
        return [_chosen(capsules, wholes)[:, None], shares @ parts.embeddings]

    def reconstruct(self, capsules: Tensor, wholes: Tensor | None = None) -> Tensor:
        """From the true class's capsule in training, and otherwise from the longest."""
        points: Tensor = self.decoder(_chosen(capsules, wholes)).unflatten(1, (-1, 3))
        return points

    def chances(self, scores: Tensor) -> Tensor:
        return self._logits(scores).softmax(1) if self.score_meaning == LENGTHS else scores

    def _logits(self, pooled: Tensor) -> Tensor:
        return (pooled + 1e-12).log() if self.config.pooling == "max" else SHARPNESS * pooled

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        wholes = self.true_wholes(batch)
        batch = self._with_dropped_points(intact := self.flawed(batch))
        clouds, owners = self._mixed(batch.inputs, wholes)
        near = neighbourhoods(self, clouds[..., :3])
        clouds, first, second = self.levels(clouds, near)
        seen, losses = self._pooled(clouds, first, second, wholes), {}
        if self.config.pooling == "max" or self.config.loss == "softmax":
            shares = seen.scores.new_zeros(seen.scores.shape).float()
            shares.scatter_add_(1, owners, shares.new_full(owners.shape, 1 / owners.shape[1]))
            total = self.softmax_loss(self._logits(seen.scores).softmax(1), shares)
        else:
            total = losses["margin"] = margin_loss(seen.scores, wholes) / self.wholes
        if self.votes is not None:
            truth = owners.gather(1, near.centres[:, : second.centres.shape[1]]).flatten()
            votes = self.votes(second.features).flatten(0, 1)
            losses["votes"] = F.cross_entropy(votes, truth, label_smoothing=0.1)
            total = total + losses["votes"]
        if self.segments:
            total = total + self.point_loss(seen.point_logits, batch)
        elif self.config.pooling == "capsules" and self.config.reconstruction_weight:
            drawn = self.reconstruct(seen.embedding.unflatten(1, (self.wholes, -1)), wholes)
            chamfer = chamfer_distance(drawn, intact.inputs[..., :3], self.task.backend).mean()
            total, losses["chamfer"] = total + self.config.reconstruction_weight * chamfer, chamfer
        return {"loss": total, **losses}

    def _mixed(self, clouds: Tensor, wholes: Tensor) -> tuple[Tensor, Tensor]:
        """The clouds, and the class of the shape that each point is from."""
        owners = wholes[:, None].expand(clouds.shape[:2])
        if self.segments or not self.config.mixing:
            return clouds, owners
        clouds, is_foreign = mixed(clouds, self.config.mixing)
        return clouds, owners.roll(1, 0).where(is_foreign, owners)

    def _with_dropped_points(self, batch: Batch) -> Batch:
        if not self.config.point_dropout:
            return batch
        count, points = batch.inputs.shape[:2]
        dropped = torch.rand(count, points) < self.config.point_dropout * torch.rand(count, 1)
        places = torch.arange(points).where(~dropped, 0).to(batch.inputs.device)
        return self.with_rows(batch, take(batch.inputs, places), places)

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        if self.config.pooling == "max":
            return
        clouds, _, second = self.levels(source.inputs(examples))
        capsules, parts = self.capsules(second)
        nearest = nearest_neighbors(second.centres, clouds[..., :3], 1)[..., 0]
        shares = {"by features": _centre_shares(parts), "by position": parts.spatial_shares}
        yield Sheet(
            "Clusters",
            "Each point has the colour of the cluster that takes the most of its nearest centre.",
            [
                (n, draw_clouds(clouds, s.argmax(2).gather(1, nearest)))
                for n, s in shares.items()
                if s is not None
            ],
            side=88,
        )
        if not self.segments:
            yield Sheet(
                "Reconstructions",
                f"Each shape is redrawn from the {self.config.class_dim} numbers of its longest "
                "capsule. The predicted class is above it.",
                [
                    ("input", draw_clouds(clouds)),
                    ("redrawn", draw_clouds(self.reconstruct(capsules))),
                ],
                [self.task.labels[index] for index in capsule_length(capsules).argmax(1).tolist()],
                side=88,
            )


def _chosen(capsules: Tensor, wholes: Tensor | None) -> Tensor:
    wholes = capsule_length(capsules).argmax(1) if wholes is None else wholes
    return take(capsules, wholes[:, None])[:, 0]


def _centre_shares(parts: Aggregated) -> Tensor:
    """The mean of the feature shares of each centre's two rows."""
    return torch.unflatten(parts.feature_shares, 1, (-1, 2)).mean(2)
