"""Point2SpatialCapsule: Wen, Han, Liu and Liu (2020)."""

from partwhole.models import System
from partwhole.models.point2spatialcapsule.config import PRESETS

SYSTEM = System(
    "Classify, retrieve or segment 3-D shapes with capsules.",
    PRESETS,
    "partwhole.models.point2spatialcapsule.model:Point2SpatialCapsule",
    baseline="pointnet",
)
