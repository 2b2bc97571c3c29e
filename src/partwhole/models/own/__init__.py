"""A network that the user wrote, and passes from Python."""

from dataclasses import dataclass
from typing import Literal

from partwhole.models import System
from partwhole.settings import Settings


@dataclass(frozen=True)
class ModuleConfig:
    scores: Literal["logits", "probabilities", "lengths"] | None = None
    """What the module gives, which decides the loss. By default its outputs tell."""


SYSTEM = System(
    "Classify with a network of your own.",
    {"default": Settings(model=ModuleConfig())},
    "partwhole.models.own.model:OwnNetwork",
)
