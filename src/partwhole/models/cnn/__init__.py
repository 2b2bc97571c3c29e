"""An ordinary convolutional network, to hold capsules against."""

from dataclasses import dataclass
from typing import Literal

from partwhole.bounds import AmountOrZero, Count, Dropout, Share
from partwhole.errors import SettingError
from partwhole.models import System
from partwhole.models.shared.configs import (
    BackboneConfig,
    StartConfig,
    by_nesterov,
    is_named,
    on_imagenet,
)
from partwhole.optim import Recipe
from partwhole.settings import DataSettings, Settings


@dataclass(frozen=True)
class CNNConfig(StartConfig):
    """The network."""

    of_scratch = ("backbone", "stem", "top", "view", "jitter", "recipe", "dropout")

    encoder: str | None = None
    """What gives the features, as for capsnet. By default it trains from scratch."""
    backbone: str | None = None
    """fast, nin or alexnet as for aet, or a timm name such as resnet18.a1_in1k, under a linear
    layer. By default the network matches capsnet."""
    stem: str | None = None
    """The convolutions, written as for capsnet. By default they are capsnet's own, or aet's."""
    top: str = BackboneConfig.top
    """The fast backbone's convolutions after its stem."""
    hidden: Count | None = None
    """The width of the dense layer. By default it matches capsnet's number of parameters."""
    dropout: Dropout = 0.2
    """The share of the dense layer's inputs that training drops."""
    view: Share = 1.0
    """The share of each side that the published recipe crops in training."""
    jitter: AmountOrZero = 0.125
    """How far that crop moves from the centre, as a share of the side."""
    recipe: Literal["fast", "published"] = "fast"
    """Decides the optimiser, the schedule, the crops and label smoothing."""

    def __post_init__(self) -> None:
        if self.backbone and self.hidden:
            raise SettingError("With a backbone, cnn has no dense layer. Leave out hidden.")

    @property
    def training(self) -> Recipe:
        return (
            self.fine_tuned(self.backbone)
            if self.recipe == "fast"
            else by_nesterov(Recipe(), self.backbone)
        )


_NIN = Settings(
    model=CNNConfig(backbone="nin", recipe="published"),
    data=DataSettings(augment="none"),
    epochs=200,
    batch_size=128,
    lr=0.1,
)
ENCODED = "partwhole.models.cnn.encoded:EncodedCNN"

SYSTEM = System(
    "Classify images or signals with an ordinary network of capsnet's size: the baseline.",
    {"default": Settings(model=CNNConfig()), "nin": _NIN, "alexnet": on_imagenet(_NIN)},
    "partwhole.models.cnn.model:CNN",
    variant=lambda config: ENCODED if is_named(config.encoder) else None,
)
