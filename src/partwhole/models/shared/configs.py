"""The settings of the models that share AET's backbones."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from partwhole.errors import SettingError
from partwhole.settings import Settings, require_positive

BackboneName = Literal["fast", "nin", "alexnet"]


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
    view: float = 0.75
    """The share of each side that a training view shows."""
    jitter: float = 0.0625
    """How far a training view moves from the centre, as a share of the side."""
    mirror: bool = True
    """Mirror half of the training views."""
    recipe: Literal["fast", "published"] = "fast"
    """Decides the optimiser, the schedule and what pads a view."""

    def __post_init__(self) -> None:
        require_view(self)


def require_view(config: Any) -> None:
    require_positive(config, "jitter", or_zero=True)
    if not 0 < config.view <= 1:
        raise SettingError(f"view must be above 0 and at most 1, but is {config.view}.")


def on_imagenet(preset: Settings[Any], batch_size: int = 768) -> Settings[Any]:
    """A published preset, with the network and recipe that AET has for ImageNet."""
    model = replace(preset.model, backbone="alexnet", view=224 / 256, jitter=16 / 256)
    data = replace(preset.data, size=(256,))
    return replace(preset, model=model, data=data, epochs=200, batch_size=batch_size, lr=0.01)


@dataclass(frozen=True)
class StartConfig:
    """The settings of a classifier that can start from a pretrained encoder."""

    init: str | None = None
    """A run whose encoder to start from. It decides the backbone, the stem and the image size."""
    encoder_rate: float | None = None
    """The share of the learning rate that a pretrained encoder gets. Zero freezes it.
    By default it is 0.3 for a run's encoder, and 0.15 for a timm backbone."""

    def __post_init__(self) -> None:
        require_positive(self, "encoder_rate", or_zero=True)
