"""AET: "Auto-Encoding Transformations Rather than Data", Zhang, Qi, Wang and Luo (2019)."""

from dataclasses import dataclass, replace
from typing import Literal

from partwhole.bounds import Count
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.models.shared.configs import BackboneConfig, on_imagenet
from partwhole.optim import Recipe, Schedule
from partwhole.settings import DataSettings, Settings

CIFAR = Schedule(decay=0.2, epochs=1500, drops=(240, 480, 640, 800), tail=3e-6)


@dataclass(frozen=True)
class AETConfig(BackboneConfig):
    """The network and its transformations."""

    transform: str = "projective"
    """The family: projective, affine, similarity, shift, viewpoint, lighting, elastic, or one
    that you registered."""
    loss: Literal["parameters", "matrices"] = "parameters"
    """Compare the family's targets, as the authors' code does, or its matrices, as the paper does.
    A family without matrices has only one loss."""
    border: Literal["reflect", "fill"] = "reflect"
    """What a warp brings in from outside the image. fill is the published grey, whose outline
    gives the warp away."""
    copies: Count = 3
    """Transformed copies of each image in a step."""
    outputs: Count | None = None
    """How many numbers name a transformation. It follows the family."""

    def __post_init__(self) -> None:
        if self.recipe == "published" and self.copies != 1:
            raise SettingError("The published recipe takes one copy of each image.")

    @property
    def training(self) -> Recipe:
        is_cifar = self.recipe == "published" and self.backbone != "alexnet"
        return replace(super().training, schedule=CIFAR) if is_cifar else super().training


_OFFICIAL = Settings(
    model=AETConfig(
        backbone="nin", recipe="published", view=1, jitter=0.125, border="fill", copies=1
    ),
    data=DataSettings(augment="none"),
    epochs=1500,
    batch_size=512,
    lr=0.1,
)

PRESETS = {
    "default": Settings(model=AETConfig(), data=_OFFICIAL.data, batch_size=32),
    "paper": replace(_OFFICIAL, model=replace(_OFFICIAL.model, loss="matrices")),
    "official": _OFFICIAL,
    "alexnet": on_imagenet(_OFFICIAL),
}

SYSTEM = System(
    "Learn image features without labels, by naming the warp between two views.",
    PRESETS,
    "partwhole.models.aet.model:AET",
)
