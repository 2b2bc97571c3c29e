"""Point2SpatialCapsule: Wen, Han, Liu and Liu (2020)."""

from dataclasses import dataclass, replace
from typing import Literal

from partwhole.bounds import AmountOrZero, Count, Dropout
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.models.shapes import ShapeConfig
from partwhole.optim import Recipe, Schedule
from partwhole.settings import DataSettings, Settings

DECAY = Schedule(decay=0.7, items=200_000, floor=0.01)
ADAM = replace(ShapeConfig().training.by("adam", 0, DECAY), norm_decay=0.5)


@dataclass(frozen=True)
class SpatialCapsuleConfig(ShapeConfig):
    """The network."""

    centres: tuple[Count, ...] = (256, 64)
    """How many centres the first level has, and the second."""
    neighbours: tuple[Count, ...] = (8, 24)
    """The k of each scale."""
    first: tuple[Count, ...] = (32,)
    """The widths of the first level's MLP on neighbours, for each scale."""
    first_after: tuple[Count, ...] = (32,)
    """The widths of its MLP on centres."""
    second: tuple[Count, ...] = (64,)
    """The same for the second level."""
    second_after: tuple[Count, ...] = (128, 128)
    shuffle: bool = True
    """Interleave the scales, so that each of a centre's two rows holds some of every scale."""
    clusters: Count = 32
    """How many learned clusters gather the rows."""
    assignment: Literal["learned", "gaussian"] = "learned"
    """How rows are shared among clusters: by a linear layer, or by a mixture of Gaussians."""
    spatial: bool = True
    """Also cluster the centres' positions."""
    embedding: Count = 64
    """The width of a cluster's embedding, which is cut into capsules."""
    part_dim: Count = 16
    """Numbers in such a capsule."""
    class_dim: Count = 16
    """Numbers in a class capsule."""
    iterations: Count = 1
    """Rounds of routing. With one, as published, nothing is routed."""
    prior: bool = False
    """Learn the logits that routing starts from."""
    pooling: Literal["capsules", "max"] = "capsules"
    """max replaces the clusters, capsules and decoder by max pooling and two dense layers."""
    decoder: tuple[Count, ...] = (64, 128)
    """The widths of the decoder's hidden layers."""
    decoded_points: Count = 256
    """How many points it draws."""
    reconstruction_weight: AmountOrZero = 0.005
    """The weight of the Chamfer distance, beside the margin loss averaged over classes."""
    point_dropout: Dropout = 0.0
    """The largest share of a training cloud that is overwritten by its first point."""
    dropout: Dropout = 0.1
    """The share of the part capsules that training drops."""
    recipe: Literal["fast", "official"] = "fast"
    """Decides biases, batch norm, initial weights, the segmenter's widths and the optimiser."""

    def __post_init__(self) -> None:
        if len(self.centres) != 2 or self.centres[0] < self.centres[1]:
            raise SettingError(f"centres is two counts, the larger first, but is {self.centres}.")
        if not (self.neighbours and self.first and self.second):
            raise SettingError("neighbours, first and second need at least one number each.")
        if max(self.neighbours) > self.centres[0]:
            raise SettingError(
                f"The second level has only {self.centres[0]} points for neighbours."
            )
        if self.embedding % self.part_dim:
            raise SettingError(f"embedding must be a multiple of part-dim, {self.part_dim}.")
        if len(self.neighbours) * (self.second_after or self.second)[-1] % 2:
            raise SettingError("The second level's width must be even, to be cut into two rows.")

    @property
    def training(self) -> Recipe:
        return super().training if self.recipe == "fast" else ADAM


PRESETS = {
    "default": Settings(model=SpatialCapsuleConfig(), batch_size=32, lr=0.015),
    "official": Settings(
        model=SpatialCapsuleConfig(
            centres=(512, 256),
            neighbours=(8, 16, 32, 64),
            first=(32, 32, 64),
            first_after=(),
            second=(64, 64, 128),
            second_after=(),
            clusters=64,
            embedding=256,
            class_dim=32,
            decoder=(128, 256, 512),
            decoded_points=1024,
            reconstruction_weight=0.05,
            point_dropout=0.5,
            dropout=0,
            recipe="official",
        ),
        data=DataSettings(augment="none"),
        epochs=100,
        batch_size=16,
        lr=1e-3,
    ),
}

SYSTEM = System(
    "Classify, retrieve or segment 3-D shapes with capsules.",
    PRESETS,
    "partwhole.models.point2spatialcapsule.model:Point2SpatialCapsule",
    baseline="pointnet",
)
