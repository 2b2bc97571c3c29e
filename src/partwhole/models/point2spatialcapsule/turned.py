"""The model for shapes in any orientation: its parts find its axes, and then how it stands."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Batch, Source
from partwhole.data.kinds.shapes.standing import stand_alike
from partwhole.geometry.space import Rotations, in_own_frame, rotated
from partwhole.models.base import Task
from partwhole.models.point2spatialcapsule import SpatialCapsuleConfig
from partwhole.models.point2spatialcapsule.model import Point2SpatialCapsule, neighbourhoods
from partwhole.models.point2spatialcapsule.poses import Posed, PoseNetwork
from partwhole.models.shapes.base import Seen, ShapeModel
from partwhole.nn.surfaces import Neighbourhoods, Surface, surface_axes
from partwhole.ops.points import take
from partwhole.tasks.classify import PROBABILITIES
from partwhole.tasks.orientation import Oriented

HEADING_WEIGHT = 0.7
"""The share of the pose's loss that also asks where a shape faces, and not only what is up."""


class AnyOrientation(ShapeModel):
    """A shape's class is summed over its poses. To be segmented, it is stood upright first."""

    config: SpatialCapsuleConfig

    def __init__(self, config: SpatialCapsuleConfig, task: Task) -> None:
        assert isinstance(task, Oriented)
        super().__init__(config, replace(task, gives_rotation=True), PROBABILITIES)
        scales, normals = len({*config.neighbours}), self.clouds.normals
        self.poses = PoseNetwork(config.poses, scales, normals, self.wholes, task.backend)
        self.upright = Point2SpatialCapsule(config, task) if self.segments else None
        self.standing: Rotations | None = None
        """Where the training shapes share no orientation, what gives them one."""

    def prepare(self, train: Source) -> None:
        if not self.config.aligned:
            assert train.labels is not None and isinstance(self.task, Oriented)
            axes = [self._axes(batch.inputs)[0] for batch in train.batches()]
            self.standing = stand_alike(train, self.task.wholes(train.labels), torch.cat(axes))

    def _axes(self, clouds: Tensor) -> tuple[Rotations, Neighbourhoods]:
        """Every search is made in a frame that turns with the shape, so no turn changes it."""
        points, frame = in_own_frame(clouds[..., :3].detach())
        # On a grid many distances are equal, and rounding would choose among them.
        bent = points + (0.7 + points.roll(1, 2)) * (0.4 + points.roll(2, 2) - points) / 100
        order = bent[..., 0].argsort(stable=True)
        near = neighbourhoods(self, take(bent, order))
        rows = order[..., None]
        near = near._replace(
            centres=take(rows, near.centres)[..., 0], points=take(rows, near.points)[..., 0]
        )
        axes = surface_axes(points, near, self.config.neighbours, self.task.backend)
        return rotated(axes, frame.mT), near

    def _posed(self, clouds: Tensor) -> tuple[Posed, Rotations, Neighbourhoods]:
        axes, near = self._axes(clouds)
        surface = Surface.of(rotated(clouds, axes), near, self.config.neighbours, self.task.backend)
        return self.poses(surface, near), axes, near

    def see(self, clouds: Tensor, wholes: Tensor | None = None) -> Seen:
        posed, axes, near = self._posed(clouds)
        scores = posed.log_chances.exp().sum(1)
        wholes = scores.argmax(1) if wholes is None else wholes
        rotation = self.poses.rotation(posed, self.poses.likeliest(posed, wholes), axes)
        if self.upright is None:
            return Seen(scores, posed.embedding, rotation=rotation)
        parts = self.upright.see(rotated(clouds, rotation), wholes, near)
        return Seen(scores, posed.embedding, parts.point_logits, rotation)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        batch, wholes = self.flawed(self._upright_batch(batch)), self.true_wholes(batch)
        posed, axes, near = self._posed(batch.inputs)
        # The shapes are upright, so the true pose is the one that undoes the axes.
        truth = (self.poses.cube * axes.mT[:, None]).sum((2, 3)).argmax(1)
        rotation = self.poses.rotation(posed, truth, axes)
        error = torch.linalg.vector_norm(rotation - torch.eye(3).to(rotation), dim=2)
        losses = {
            "class": F.cross_entropy(posed.log_chances.logsumexp(1), wholes, label_smoothing=0.1),
            "pose": self._pose_loss(posed, wholes, truth),
            "tilt": error.mean() + 2 * error[:, 2].mean(),
        }
        total = 2 * losses["class"] + losses["pose"] + losses["tilt"]
        if self.upright:
            # Half of the shapes stand as they would in use, so that its mistakes are learned too.
            guess = self.poses.rotation(posed, self.poses.likeliest(posed, wholes), axes)
            stood = rotation.where(torch.rand_like(axes[:, :1, :1]) < 0.5, guess).detach()
            parts = self.upright.see(rotated(batch.inputs, stood), wholes, near)
            losses["parts"] = self.point_loss(parts.point_logits, batch)
            total = total + losses["parts"]
        return {"loss": total, **losses}

    def _upright_batch(self, batch: Batch) -> Batch:
        """Shapes are varied once they stand, since a slanting stretch would bend right angles."""
        assert batch.source is not None
        clouds = batch.source.inputs(batch.indices)
        if self.standing is not None:
            clouds = rotated(clouds, self.standing[batch.indices])
        return batch._replace(inputs=self.clouds.stretched(clouds))

    def _pose_loss(self, posed: Posed, wholes: Tensor, truth: Tensor) -> Tensor:
        own = posed.of_class(wholes)
        exact = own.gather(1, truth[:, None])[:, 0]
        any_heading = (own + self.poses.same_up[truth].log()).logsumexp(1)
        smoothing = 0.02 * posed.log_chances.logsumexp(2).mean()
        return -any_heading.lerp(exact, HEADING_WEIGHT).mean() - smoothing
