"""SCAE: "Stacked Capsule Autoencoders", Kosiorek, Sabour, Teh and Hinton (2019)."""

from partwhole.models import System
from partwhole.models.scae.config import CCAE_PRESETS, PCAE_PRESETS, SCAE_PRESETS

SCAE = System(
    "Find parts, objects and clusters in images, without labels.",
    SCAE_PRESETS,
    "partwhole.models.scae.stack:StackedAutoencoder",
)
PCAE = System(
    "Find parts in images, without labels: the lower half of scae.",
    PCAE_PRESETS,
    "partwhole.models.scae.parts:PartAutoencoder",
)
CCAE = System(
    "Group 2-D points into constellations, without labels.",
    CCAE_PRESETS,
    "partwhole.models.scae.constellations:ConstellationAutoencoder",
)
