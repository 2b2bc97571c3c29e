"""The settings of the models that share backbones and pretrained encoders."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, get_args

from partwhole.bounds import AmountOrZero, Count, Share
from partwhole.optim import Recipe, Schedule
from partwhole.settings import Settings

BackboneName = Literal["fast", "nin", "alexnet"]
TIMM = Recipe(
    pretrained="stem",
    pretrained_rate=0.15,
    pretrained_by_muon=False,
    usual_epochs=10,
    least_steps=70,
    most_steps=2000,
)
"""Orthogonalising such a backbone's weights would double a step."""


def is_timm(backbone: str | None) -> bool:
    return backbone not in (None, *get_args(BackboneName))


@dataclass(frozen=True)
class BackboneConfig:
    backbone: BackboneName = "fast"
    """The encoder: a small one, Network in Network, or AlexNet."""
    stem: str | None = None
    """The fast backbone's convolutions up to its features, written as for capsnet.
    By default they follow the image size."""
    top: str = "3/2x128,3x128"
    """Its convolutions after the features."""
    view: Share = 0.75
    """The share of each side that a training view shows."""
    jitter: AmountOrZero = 0.0625
    """How far a training view moves from the centre, as a share of the side."""
    mirror: bool = True
    """Mirror half of the training views."""
    recipe: Literal["fast", "published"] = "fast"
    """Decides the optimiser, the schedule and what pads a view."""

    @property
    def training(self) -> Recipe:
        fast = Recipe(usual_epochs=60, least_steps=600, most_steps=12_000)
        return fast if self.recipe == "fast" else by_nesterov(fast, self.backbone)


def by_nesterov(recipe: Recipe, backbone: str | None) -> Recipe:
    """AET's schedule for AlexNet, and RotNet's for the others."""
    decay, drops = (0.1, (100, 150)) if backbone == "alexnet" else (0.2, (60, 120, 160))
    return recipe.by("nesterov", 5e-4, Schedule(decay=decay, epochs=200, drops=drops))


def on_imagenet(preset: Settings[Any], batch_size: int = 768) -> Settings[Any]:
    """A published preset, with the network and recipe that AET has for ImageNet."""
    model = replace(preset.model, backbone="alexnet", view=224 / 256, jitter=16 / 256)
    data = replace(preset.data, size=(256,))
    return replace(preset.with_model(model), data=data, epochs=200, batch_size=batch_size, lr=0.01)


RANDOM_CONVOLUTIONS = "random-convolutions"
ON_FEATURES = Recipe("adamw", usual_epochs=20, least_steps=300, most_steps=3000)
FINE_TUNING = Recipe("adamw", pretrained="encoder", usual_epochs=3, least_steps=100)


def is_named(encoder: str | None) -> bool:
    return encoder is not None and encoder.lower() not in ("auto", "none")


@dataclass(frozen=True)
class EncoderConfig:
    """The settings of a model of images or signals that can sit on an encoder's features."""

    of_scratch: ClassVar[tuple[str, ...]] = ()
    """The settings that only a network without an encoder has, so that giving one asks for that."""

    encoder: str | None = "auto"
    """What gives the features: a DINOv2 by its name on the Hugging Face Hub or its folder,
    random-convolutions for signals, or none to train from scratch. auto takes
    facebook/dinov2-small (88 MB) for photographs, and random convolutions for few signals."""
    architecture: tuple[Count, ...] | None = None
    """The DINOv2's sizes, which are read from it."""

    @property
    def is_fine_tuned(self) -> bool:
        return False


@dataclass(frozen=True)
class StartConfig(EncoderConfig):
    """The settings of a classifier that can start from a pretrained encoder."""

    init: str | None = None
    """A run whose encoder to start from. It decides the backbone, the stem and the image size."""
    encoder_rate: AmountOrZero | None = None
    """The share of the learning rate that a pretrained encoder gets. Zero freezes it.
    By default it is 0.3 for a run's convolutions, 0.15 for a timm backbone, and zero for DINOv2,
    which 0.003 fine-tunes."""

    @property
    def is_fine_tuned(self) -> bool:
        return bool(self.encoder_rate) and self.encoder != RANDOM_CONVOLUTIONS

    def fine_tuned(self, backbone: str | None) -> Recipe:
        """The usual recipe, in which a pretrained stem learns more slowly."""
        if is_named(self.encoder):
            tuning = replace(FINE_TUNING, pretrained_rate=self.encoder_rate or 0)
            return tuning if self.is_fine_tuned else ON_FEATURES
        from_run = Recipe(pretrained="stem", pretrained_rate=0.3) if self.init else Recipe()
        recipe, rate = TIMM if is_timm(backbone) else from_run, self.encoder_rate
        return recipe if rate is None else replace(recipe, pretrained_rate=rate)
