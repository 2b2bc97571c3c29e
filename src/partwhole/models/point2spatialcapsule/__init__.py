"""Point2SpatialCapsule: Wen, Han, Liu and Liu (2020)."""

from dataclasses import dataclass
from typing import Literal

from partwhole.bounds import AmountOrZero, Chance, Count, CountOrZero, Dropout
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.models.shapes import ShapeConfig
from partwhole.optim import Recipe, Schedule
from partwhole.settings import DataSettings, Settings

DECAY = Schedule(decay=0.7, items=200_000, floor=0.01)
ADAM = Recipe("adam", 0, DECAY, norm_decay=0.5, usual_epochs=60, most_steps=20_000)
TURNED = "partwhole.models.point2spatialcapsule.turned:AnyOrientation"


@dataclass(frozen=True)
class PoseConfig:
    """The network that finds the class and pose of a shape in any orientation."""

    first: Count = 48
    """The width of the first level, for each axis."""
    second: Count = 96
    largest: Count = 128
    """How many features of an axis are pooled by their maximum."""
    layered: Count = 32
    """How many are averaged in each slab along it."""
    whole: Count = 256
    """The width of the layers that judge each pose."""


@dataclass(frozen=True)
class SpatialCapsuleConfig(ShapeConfig):
    """The network."""

    orientation: Literal["upright", "any"] | None = None
    """With any, the answer does not depend on how a shape is turned, and says how it lies. By
    default any if the training shapes share no orientation."""
    aligned: bool | None = None
    """Whether the training shapes of a class stand alike. By default their moments tell."""
    centres: tuple[Count, ...] = (256, 96)
    """How many centres the first level has, and the second."""
    neighbours: tuple[Count, ...] = (6, 16)
    """The k of each scale."""
    poses: PoseConfig = PoseConfig()
    local: Literal["moments", "points"] = "moments"
    """What the first level's MLP takes: the mean and covariance of neighbours, or each of them.
    This and the settings below are the upright network's, which with any only segments."""
    first: tuple[Count, ...] = (64,)
    """The widths of that MLP. On points, each scale has its own."""
    first_after: tuple[Count, ...] = (64,)
    """The widths of its MLP on centres."""
    second: tuple[Count, ...] = (48,)
    """The same for the second level."""
    second_after: tuple[Count, ...] = ()
    blocks: CountOrZero = 3
    """Rounds in which the second level's centres hear from their nearest peers."""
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
    centre_votes: bool = True
    """Each centre of the second level also names the class. A score joins their votes with the
    capsule's length, and is a probability."""
    mixing: Chance = 0.5
    """The share of training shapes in which a ball of up to half the points is another shape's."""
    loss: Literal["softmax", "margin"] = "softmax"
    """On the class capsules' lengths: the cross-entropy of their softmax, or the published loss."""
    decoder: tuple[Count, ...] = (64, 128)
    """The widths of the decoder's hidden layers."""
    decoded_points: Count = 256
    """How many points it draws."""
    reconstruction_weight: AmountOrZero = 0.05
    """The weight of the Chamfer distance. The margin loss is averaged over classes."""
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
        if not self.blocks and len(self.neighbours) * (self.second_after or self.second)[-1] % 2:
            raise SettingError("The second level's width must be even, to be cut into two rows.")

    @property
    def training(self) -> Recipe:
        return super().training if self.recipe == "fast" else ADAM


PRESETS = {
    "default": Settings(model=SpatialCapsuleConfig(), batch_size=32, lr=0.012),
    "official": Settings(
        model=SpatialCapsuleConfig(
            scans=0,
            bending=0,
            retrieval="scores",
            orientation="upright",
            centres=(512, 256),
            neighbours=(8, 16, 32, 64),
            local="points",
            first=(32, 32, 64),
            first_after=(),
            second=(64, 64, 128),
            second_after=(),
            blocks=0,
            clusters=64,
            embedding=256,
            class_dim=32,
            centre_votes=False,
            mixing=0,
            loss="margin",
            decoder=(128, 256, 512),
            decoded_points=1024,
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
    variant=lambda config: TURNED if config.orientation == "any" else None,
)
