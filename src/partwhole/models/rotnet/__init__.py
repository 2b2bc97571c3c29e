"""RotNet (Gidaris, Singh and Komodakis, 2018): the baseline for AET."""

from partwhole.models import System
from partwhole.models.shared.configs import BackboneConfig, on_imagenet
from partwhole.settings import DataSettings, Settings

_PAPER = Settings(
    model=BackboneConfig(backbone="nin", recipe="published", view=1, jitter=0.125),
    data=DataSettings(augment="none"),
    epochs=200,
    batch_size=128,
    lr=0.1,
)

SYSTEM = System(
    "Learn image features without labels, by naming quarter turns: the baseline for aet.",
    {
        "default": Settings(model=BackboneConfig(), data=_PAPER.data, batch_size=32),
        "paper": _PAPER,
        "alexnet": on_imagenet(_PAPER, batch_size=192),
    },
    "partwhole.models.rotnet.model:RotNet",
)
