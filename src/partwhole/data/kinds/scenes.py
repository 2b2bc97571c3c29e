"""Pictures in which size matters: crops of objects, and scenes to find those in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Collection, Item, Known
from partwhole.data.kinds.exporting import Interface
from partwhole.data.kinds.images import ImageKind
from partwhole.data.layouts.labels import tidy
from partwhole.data.readers.scenes import read_scene
from partwhole.errors import RunError
from partwhole.settings import DataSettings

BACKGROUND = "background", "backgrounds"
LARGEST_BATCHED = 768


def is_background(item: Item) -> bool:
    return (item.label or "").casefold() in BACKGROUND


@dataclass(frozen=True)
class SceneKind(ImageKind):
    """They are never resized. `height` and `width` only tell how they are compared for copies."""

    options = ()  # type: ignore[assignment]
    usual_balance = "none"
    is_read_late = True

    def __str__(self) -> str:
        return self.noun

    @property
    def ways_to_shrink(self) -> list[str]:
        return []

    @classmethod
    def opened(
        cls, collection: Collection, settings: DataSettings, known: Known | None
    ) -> Collection:
        """A file that is in no class's folder is a class, named by its stem."""
        items = [
            item._replace(label=tidy(item.content.stem))
            if item.label is None and item.objects is None and isinstance(item.content, Path)
            else item
            for item in collection.items
        ]
        return super().opened(replace(collection, items=items), settings, known)

    def for_survey(self, settings: DataSettings) -> DataSettings:
        return settings

    def is_one_item(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2 or (
            len(shape) == 3 and (shape[2] <= 4 or shape[0] == self.channels == 3)
        )

    def load(self, collection: Collection) -> Tensor:
        """For what needs one tensor: each continued to the size of the largest, or its middle."""
        channels = 3 if self.channels == 3 else 1
        pictures = [read_scene(item, channels).pixels.movedim(3, 1) for item in collection.items]
        size = [min(max(p.shape[axis] for p in pictures), LARGEST_BATCHED) for axis in (2, 3)]

        def fitted(picture: Tensor) -> Tensor:
            down, across = (new - old for new, old in zip(size, picture.shape[2:], strict=True))
            margins = across // 2, across - across // 2, down // 2, down - down // 2
            return F.pad(picture, margins, mode="replicate")

        return torch.cat([*map(fitted, pictures)])

    def exported(self) -> Interface:
        raise RunError(
            "A finder cannot be exported: how many parts and objects it handles depends on each "
            "image, and ONNX has no form for that search.\nUse `partwhole find`, or label scenes "
            "with --format coco or yolo-obb and train a detector that exports."
        )
