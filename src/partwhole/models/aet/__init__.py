"""AET: "Auto-Encoding Transformations Rather than Data", Zhang, Qi, Wang and Luo (2019)."""

from partwhole.models import System
from partwhole.models.aet.config import PRESETS

SYSTEM = System(
    "Learn image features without labels, by naming the warp between two views.",
    PRESETS,
    "partwhole.models.aet.model:AET",
)
