"""Starting from a pretrained encoder: another run's, or one that is fetched."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

from torch import nn

from partwhole.data import Kind
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.texts import TextKind
from partwhole.errors import RunError, SettingError
from partwhole.models.base import Model
from partwhole.models.checker import CheckerConfig
from partwhole.models.shared.configs import EncoderConfig, StartConfig, is_named, is_timm
from partwhole.models.shared.encoders import Encoder, encoder_of
from partwhole.models.shared.fetching import getting, weights_of
from partwhole.models.shared.photos import PhotoEncoder
from partwhole.models.text import TextConfig
from partwhole.models.text.encoders import PretrainedEncoder, for_encoder
from partwhole.nn.pretrained import PretrainedStem, timm_size
from partwhole.runs.locating import find_run
from partwhole.settings import Augment, DataSettings, Settings, updated


class Start:
    """From scratch."""

    def suit(self, settings: Settings[Any]) -> Settings[Any]:
        return settings

    def suit_kind(self, kind: Kind) -> Kind:
        return kind

    def load(self, model: Model) -> None:
        """Give a new model its weights. A saved run never needs them again."""


class CheckerStart(Start):
    def load(self, model: Model) -> None:
        cast(Any, model).fetch()


@dataclass(frozen=True)
class TextStart(Start):
    name: str

    def suit_kind(self, kind: Kind) -> Kind:
        return for_encoder(cast(TextKind, kind), self.name)

    def load(self, model: Model) -> None:
        cast(PretrainedEncoder, model.encoder).fetch(self.name)


@dataclass(frozen=True)
class FeatureStart(Start):
    """On the features of an encoder that needs nothing fetched."""

    reading: DataSettings

    def suit_kind(self, kind: Kind) -> Kind:
        """A comparison surveys its data once, for models that read it in different ways."""
        return cast(Kind, replace(cast(Any, kind), augment=self.reading.augment))


@dataclass(frozen=True)
class PhotoStart(FeatureStart):
    name: str

    def suit_kind(self, kind: Kind) -> Kind:
        images, size = cast(ImageKind, super().suit_kind(kind)), self.reading.size
        if images.channels not in (1, 3):
            raise SettingError(
                f"The encoder takes grey or colour images, and these are {images}. "
                "Pass --model.encoder none."
            )
        assert size
        return replace(images, height=size[0], width=size[-1])

    def load(self, model: Model) -> None:
        with getting(self.name):
            cast(PhotoEncoder, model.encoder).network.take(weights_of(self.name))


@dataclass(frozen=True)
class RunPhotoStart(PhotoStart):
    """From the DINOv2 of a run, which may have fine-tuned it."""

    encoder: PhotoEncoder
    fields: dict[str, Any]

    def suit(self, settings: Settings[Any]) -> Settings[Any]:
        size = self.reading.size
        if (given := settings.data.size) and (given[0], given[-1]) != size:
            raise SettingError("--model.init takes that run's image size. Leave out --data.size.")
        return updated(settings, {"model": self.fields, "data": {"size": size}})

    def load(self, model: Model) -> None:
        cast(PhotoEncoder, model.encoder).load_state_dict(self.encoder.state_dict())


@dataclass(frozen=True)
class ImageStart(Start):
    encoder: Callable[[], nn.Module]
    fields: dict[str, Any]
    """What the new model's config must have to take the encoder."""
    size: tuple[int, int]
    channels: int | None
    """None if it takes both grey and colour."""
    augment: Augment | None = None

    def suit(self, settings: Settings[Any]) -> Settings[Any]:
        settings = settings.with_model(replace(settings.model, **self.fields))
        if not settings.recipe.pretrained:
            raise SettingError("A pretrained encoder needs the default preset.")
        given = settings.data
        data = replace(given, size=given.size or self.size, augment=given.augment or self.augment)
        return replace(settings, data=data)

    def suit_kind(self, images: Kind) -> Kind:
        if not isinstance(images, ImageKind):
            raise SettingError(f"A pretrained encoder takes images, and these are {images}.")
        if len(both := {self.channels, images.channels}) > 1 and not both <= {None, 1, 3}:
            wanted = f"{self.channels or 3} channels"
            raise SettingError(f"The pretrained encoder takes {wanted}, and these are {images}.")
        return replace(images, channels=self.channels or images.channels)

    def load(self, model: Model) -> None:
        cast(Encoder, encoder_of(model)).module.load_state_dict(self.encoder().state_dict())


def find_start(settings: Settings[Any]) -> Start:
    """What the model's `init`, `backbone` or `encoder` setting names, if it has them."""
    config: Any = settings.model
    if isinstance(config, TextConfig) and is_named(config.encoder):
        return TextStart(str(config.encoder))
    if isinstance(config, CheckerConfig):
        return CheckerStart()
    if getattr(config, "init", None):
        return _from_run(config, settings.data)
    if isinstance(config, EncoderConfig) and is_named(name := config.encoder or "none"):
        return (
            PhotoStart(settings.data, name) if config.architecture else FeatureStart(settings.data)
        )
    if isinstance(config, StartConfig) and is_timm(name := cast(Any, config).backbone):
        size = timm_size(name, settings.data.size)
        return ImageStart(lambda: PretrainedStem(name, download=True), {}, size, None, "strong")
    return Start()


def _from_run(config: Any, reading: DataSettings) -> Start:
    folder = find_run(config.init)
    record = folder.read_record()
    model, images = record.build_model("auto"), record.preprocessing
    origin = {"init": folder.borrowed or str(folder.path.resolve())}
    if isinstance(photos := getattr(model, "encoder", None), PhotoEncoder):
        folder.load_weights(model)
        own = {name: getattr(model.config, name) for name in ("encoder", "architecture")}
        reading = replace(
            reading, size=model.task.image_shape[1:], augment=reading.augment or "none"
        )
        return RunPhotoStart(reading, own["encoder"], photos, origin | own)
    if (encoder := encoder_of(model)) is None or not isinstance(images, ImageKind):
        raise RunError(
            f"{config.init} is a {record.preset} run of {record.model}, which has no encoder to "
            "start from.\nGive a run of aet, rotnet, cnn or the default capsnet."
        )
    backbones = None, "fast", encoder.backbone
    if config.stem not in (None, encoder.stem) or config.backbone not in backbones:
        raise SettingError(
            f"--model.init takes the stem and backbone of {config.init}. Leave them out."
        )
    folder.load_weights(model)
    fields = {**origin, "backbone": encoder.backbone, "stem": encoder.stem}
    return ImageStart(lambda: encoder.module, fields, images.image_shape[1:], images.channels)
