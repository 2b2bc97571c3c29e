"""Transforming auto-encoders: Hinton, Krizhevsky and Wang (2011)."""

from partwhole.models import System
from partwhole.models.tae.config import PRESETS

SYSTEM = System(
    "Learn poses without labels, by redrawing images after a known transformation.",
    PRESETS,
    "partwhole.models.tae.model:TransformingAutoencoder",
)
