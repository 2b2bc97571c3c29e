"""The transforming auto-encoder's network, loss and pictures."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.errors import SettingError, unknown
from partwhole.figures import Figure
from partwhole.geometry import Rotation3D, Shift
from partwhole.models.base import Inference, Model, Task
from partwhole.models.tae import TAEConfig, pictures
from partwhole.models.tae.pairs import (
    draw_pairs,
    family_of,
    moved_poses,
    require_scenes,
    resting_pose,
)
from partwhole.models.tae.task import Redraw, observe
from partwhole.nn import TransformingCapsules
from partwhole.nn.transforming import Grid


class TransformingAutoencoder(Model):
    """Recognises poses, moves them by a given transformation, and draws the result.

    Its embedding is each capsule's presence, then its pose times its presence.
    """

    tasks = (Redraw,)
    config: TAEConfig
    mean: Tensor

    @classmethod
    def adapt(cls, config: TAEConfig, task: Task) -> TAEConfig:
        if config.capsules and config.sized().field:
            raise SettingError(
                "On a grid, field and stride decide the capsules. Leave capsules out."
            )
        config = config.sized()
        return replace(config, capsules=None) if config.field else config

    def __init__(self, config: TAEConfig, task: Task) -> None:
        super().__init__(config, task)
        assert config.recognition and config.generation
        size = task.image_shape[1:]
        self.family = family_of(config, *size)
        rest = resting_pose(self.family)
        is_logistic = config.recipe == "paper" and not isinstance(self.family, Rotation3D)
        grid = Grid(size, config.field, config.stride, config.reach) if config.field else None
        self.capsules = TransformingCapsules(
            task.image_shape,
            grid or config.capsules or 30,
            len(rest),
            config.recognition,
            config.generation,
            nn.Sigmoid if is_logistic else nn.ReLU,
        )
        self.register_buffer("mean", torch.zeros(()))
        self._initialise(rest)

    @torch.no_grad()
    def _initialise(self, rest: Tensor) -> None:
        capsules = self.capsules
        capsules.get_parameter("pose.bias").copy_(rest)
        if self.config.recipe == "paper" and not capsules.grid:
            return
        # Capsules start faint, so that none learns to cancel the others.
        capsules.pen.weight.mul_(0.02)
        capsules.get_parameter("presence.bias").fill_(-3)
        if not isinstance(self.family, Shift):
            capsules.pose.weight.mul_(0.1)
            capsules.get_parameter("generation.0.weight").mul_(3)

    def check(self, train: Source, batch_size: int) -> None:
        if isinstance(self.family, Rotation3D):
            require_scenes(next(train.batches(1)))

    def prepare(self, train: Source) -> None:
        if self.config.recipe == "fast":
            self.mean.copy_(next(train.sample(256).batches(256)).inputs.mean())

    def recognise(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Poses and presences."""
        return self.capsules.recognise(images - self.mean)

    def draw(self, poses: Tensor, presence: Tensor) -> Tensor:
        total = self.capsules.generate(poses, presence).float()
        return total.sigmoid() if self.config.output == "sigmoid" else total

    def redraw(self, images: Tensor, transformations: Tensor) -> Tensor:
        poses, presence = self.recognise(images)
        return self.draw(moved_poses(self.family, poses, transformations), presence)

    def infer(self, inputs: Tensor) -> Inference:
        poses, presence = self.recognise(inputs)
        embedding = torch.cat([presence, (poses * presence[..., None]).flatten(1)], 1)
        return Inference(presence[:, :0], embedding)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        inputs, targets, transformations = draw_pairs(self.family, batch)
        poses, presence = self.recognise(inputs)
        moved = moved_poses(self.family, poses, transformations)
        total = self.capsules.generate(moved, presence).float()
        if self.config.output == "sigmoid":
            error = F.binary_cross_entropy_with_logits(total, targets.clamp(0, 1), reduction="sum")
        else:
            error = F.mse_loss(total, targets, reduction="sum")
        if not self.config.pose_weight:
            return {"loss": error / len(inputs)}
        seen, still_present = self.recognise(targets)
        drift = ((presence * still_present).detach() * (seen - moved).square().sum(2)).sum(1).mean()
        return {"loss": error / len(inputs) + self.config.pose_weight * drift, "pose": drift}

    def redraw_as(self, inputs: Tensor, matrix: Any, amounts: Mapping[str, Any]) -> Tensor:
        side = self.family.sample(1, torch.Generator()).shape[-1]
        if matrix is None:
            takes = inspect.signature(self.family.make).parameters
            if "amounts" not in takes and (odd := amounts.keys() - takes.keys()):
                raise unknown(f"amount of a {self.config.transform} transform", min(odd), takes)
        elif amounts:
            raise SettingError(f"Give a matrix or {' and '.join(amounts)}, not both.")
        try:
            given = self.family.make(**amounts) if matrix is None else torch.as_tensor(matrix)
        except (TypeError, ValueError, IndexError, RuntimeError) as error:
            raise SettingError(
                f"Cannot make a transformation: {error}\nAmounts are numbers, and shift is (x, y)."
            ) from error
        if given.shape != (side, side) or not given.isfinite().all():
            raise SettingError(f"A transformation is a finite {side} x {side} matrix here.")
        return self.redraw(inputs, given.to(inputs).expand(len(inputs), -1, -1)).clamp(0, 1)

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        batch = next(source.sample(14).batches(14))
        yield pictures.predictions(draw_pairs(self.family, batch), self.redraw)
        observed = observe(self, source.sample(500))[1]
        yield pictures.pose_changes(*observed, in_pixels=isinstance(self.family, Shift))
        yield pictures.generative_fields(self.capsules, observed[3].mean(0))
