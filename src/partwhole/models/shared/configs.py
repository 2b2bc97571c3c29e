"""The settings of the models that share AET's backbones."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from partwhole.bounds import AmountOrZero, Share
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


@dataclass(frozen=True)
class StartConfig:
    """The settings of a classifier that can start from a pretrained encoder."""

    init: str | None = None
    """A run whose encoder to start from. It decides the backbone, the stem and the image size."""
    encoder_rate: AmountOrZero | None = None
    """The share of the learning rate that a pretrained encoder gets. Zero freezes it.
    By default it is 0.3 for a run's encoder, and 0.15 for a timm backbone."""

    def fine_tuned(self, backbone: str | None) -> Recipe:
        """The usual recipe, in which a pretrained stem learns more slowly."""
        from_run = Recipe(pretrained="stem", pretrained_rate=0.3) if self.init else Recipe()
        recipe, rate = TIMM if is_timm(backbone) else from_run, self.encoder_rate
        return recipe if rate is None else replace(recipe, pretrained_rate=rate)
