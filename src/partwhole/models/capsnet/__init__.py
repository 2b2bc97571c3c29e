"""CapsNet: "Dynamic Routing Between Capsules", Sabour, Frosst and Hinton (2017)."""

from partwhole.models import System
from partwhole.models.capsnet.config import PRESETS

SYSTEM = System(
    "Classify images or signals with capsules and dynamic routing.",
    PRESETS,
    "partwhole.models.capsnet.model:CapsNet",
    baseline="cnn",
)
