"""PointNet (Qi, Su, Mo and Guibas, 2017), small and without its alignment networks."""

from dataclasses import dataclass

from partwhole.bounds import Count
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.models.shapes import ShapeConfig
from partwhole.settings import Settings


@dataclass(frozen=True)
class PointNetConfig(ShapeConfig):
    """The network."""

    widths: tuple[Count, ...] = (64, 128, 256)
    """The widths of the MLP on each point."""
    hidden: tuple[Count, ...] = (256, 256)
    """The widths of the dense layers after the maximum."""
    sampled: Count = 256
    """How many points, spread by farthest-point sampling, enter the maximum."""

    def __post_init__(self) -> None:
        if not (self.widths and self.hidden):
            raise SettingError("widths and hidden need at least one number each.")


SYSTEM = System(
    "Classify, retrieve or segment 3-D shapes with max pooling: the baseline.",
    {"default": Settings(model=PointNetConfig(), batch_size=32, lr=0.012)},
    "partwhole.models.pointnet.model:PointNet",
)
