"""Starting a classifier from a pretrained encoder: that of another run, or one of timm's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from partwhole.data import ImageFormat, Preprocessing
from partwhole.errors import RunError, SettingError
from partwhole.models.shared.configs import is_timm
from partwhole.models.shared.encoders import Encoder
from partwhole.nn.pretrained import PretrainedStem, timm_size
from partwhole.runs.locating import find_run
from partwhole.settings import Augment, Settings


@dataclass(frozen=True)
class Pretrained:
    encoder: Callable[[], Encoder]
    fields: dict[str, Any]
    """What the new model's config must have to take the encoder."""
    size: tuple[int, int]
    channels: int | None
    """None if it takes both grey and colour."""
    augment: Augment | None = None

    def suit(self, settings: Settings[Any]) -> Settings[Any]:
        if settings.model.recipe != "fast":
            raise SettingError("A pretrained encoder needs the default preset.")
        given = settings.data
        data = replace(given, size=given.size or self.size, augment=given.augment or self.augment)
        return replace(settings.with_model(replace(settings.model, **self.fields)), data=data)

    def suit_images(self, images: Preprocessing) -> Preprocessing:
        if not isinstance(images, ImageFormat):
            raise SettingError(f"A pretrained encoder takes images, and these are {images}.")
        if self.channels != images.channels and not {self.channels, images.channels} <= {
            None,
            1,
            3,
        }:
            raise SettingError(
                f"The pretrained encoder takes {self.channels or 3} channels, and these are "
                f"{images}."
            )
        return replace(images, channels=self.channels or images.channels)


def find_pretrained(settings: Settings[Any]) -> Pretrained | None:
    """What the model's `init` or `backbone` setting names, if it has them."""
    config = settings.model
    if getattr(config, "init", None):
        return _from_run(config)
    if hasattr(config, "init") and is_timm(name := config.backbone):
        size = timm_size(name, settings.data.size)
        return Pretrained(
            lambda: Encoder(name, PretrainedStem(name, download=True)), {}, size, None, "strong"
        )
    return None


def _from_run(config: Any) -> Pretrained:
    folder = find_run(config.init)
    record = folder.read_record()
    model, images = record.build_model("auto"), record.preprocessing
    if (encoder := model.shared_encoder()) is None or not isinstance(images, ImageFormat):
        raise RunError(
            f"{config.init} is a {record.preset} run of {record.model}, which has no encoder to "
            "start "
            "from.\nGive a run of aet, rotnet, cnn or the default capsnet."
        )
    backbones = None, "fast", encoder.backbone
    if config.stem not in (None, encoder.stem) or config.backbone not in backbones:
        raise SettingError(
            f"--model.init takes the stem and backbone of {config.init}. Leave them out."
        )
    folder.load_weights(model)
    fields = {
        "init": folder.borrowed or str(folder.path.resolve()),
        "backbone": encoder.backbone,
        "stem": encoder.stem,
    }
    return Pretrained(lambda: encoder, fields, images.shape[1:], images.channels)
