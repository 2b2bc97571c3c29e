"""Starting a classifier from the encoder of another run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from partwhole.data import ImageFormat, Preprocessing
from partwhole.errors import RunError, SettingError
from partwhole.models.encoders import Encoder
from partwhole.settings import Settings
from partwhole.training.folder import RunFolder


@dataclass(frozen=True)
class Donor:
    path: Path
    encoder: Encoder
    images: ImageFormat

    def suit(
        self, settings: Settings[Any], preprocessing: Preprocessing
    ) -> tuple[Settings[Any], Preprocessing]:
        """Give the new model this encoder's layers, and the images its channels and size."""
        assert isinstance(preprocessing, ImageFormat)
        config, encoder = settings.model, self.encoder
        if config.recipe != "fast":
            raise SettingError("--model.init needs the default preset.")
        if config.stem not in (None, encoder.stem) or config.backbone not in (
            *(None, "fast", encoder.backbone),
        ):
            raise SettingError(
                f"--model.init takes the stem and backbone of {self.path}. Leave them out."
            )
        channels, height, width = self.images.shape
        if channels != preprocessing.channels and {channels, preprocessing.channels} != {1, 3}:
            raise SettingError(
                f"{self.path} was trained on {self.images}, and these are {preprocessing}."
            )
        if settings.data.size:
            _, height, width = preprocessing.shape
        config = replace(config, init=str(self.path), backbone=encoder.backbone, stem=encoder.stem)
        images = replace(preprocessing, channels=channels, height=height, width=width)
        return replace(settings, model=config), images


def find_donor(settings: Settings[Any]) -> Donor | None:
    """The run that the model's `init` setting names, if it has one."""
    if not (given := getattr(settings.model, "init", None)):
        return None
    folder = RunFolder(Path(given).expanduser())
    record = folder.read_record()
    model = record.build_model("auto")
    if (encoder := model.shared_encoder()) is None or not isinstance(record.preprocessing, ImageFormat):
        raise RunError(
            f"{given} is a {record.preset} run of {record.model}, which has no encoder to start "
            "from.\nGive a run of aet, rotnet, cnn or the default capsnet."
        )
    folder.load_weights(model)
    return Donor(folder.path.resolve(), encoder, record.preprocessing)
