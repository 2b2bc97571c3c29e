"""Text capsules: Zhao, Ye, Yang, Lei, Zhang and Zhao (2018), and their ordinary baseline."""

from partwhole.models import System
from partwhole.models.text.config import BASELINE_PRESETS, PRESETS

CAPSULES = System(
    "Classify texts with capsules of phrases.",
    PRESETS,
    "partwhole.models.text.capsules:TextCapsNet",
    baseline="text-cnn",
)
BASELINE = System(
    "Classify texts with a convolution and max pooling: the baseline.",
    BASELINE_PRESETS,
    "partwhole.models.text.baseline:TextCNN",
)
