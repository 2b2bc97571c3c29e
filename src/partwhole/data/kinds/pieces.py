"""Pictures of one product, which all look alike, and in which small differences matter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from partwhole.data.collection import Array, Collection
from partwhole.data.kinds.base import Kind, Survey
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.images.blocks import image_blocks
from partwhole.data.kinds.images.masks import FOLDER
from partwhole.data.kinds.images.survey import ImageSurvey, usual_size
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.grain import SIDE, grainy_copies
from partwhole.data.leakage.signatures import Signatures
from partwhole.settings import DataSettings

LARGEST_DEFAULT_AREA = 1024 * 1024


class PieceSurvey(ImageSurvey):
    """A likeness that makes other pictures copies, or one specimen, is the rule among these."""

    def __init__(self, collection: Collection, settings: DataSettings) -> None:
        super().__init__(collection, replace(settings, size=(SIDE,), augment="none"), PieceKind)
        self.asked = settings.size

    @property
    def signatures(self) -> Signatures:
        return Signatures(self.keys)

    def copies(self) -> Array:
        """A piece with a small fault is no copy of a good one."""
        blocks = image_blocks(self.collection, self.size, alpha=False, depth=self.depth)
        pairs = grainy_copies(
            torch.cat([torch.from_numpy(b["pixels"]).float().mean(1) for b in blocks])
        )
        labels = np.array([item.label or "" for item in self.collection.items])[pairs]
        return np.concatenate([self.signatures.same(), pairs[labels[:, 0] == labels[:, 1]]])

    def likenesses(self) -> list[Likeness]:
        return []

    def fitted(self, train: Sequence[int]) -> Kind:
        size = self.asked or usual_size(self.collection.subset(train), LARGEST_DEFAULT_AREA)
        return replace(super().fitted(train), height=size[0], width=size[-1])  # type: ignore[type-var]


@dataclass(frozen=True)
class PieceKind(ImageKind):
    """They keep their own size, up to a megapixel, and are read one at a time."""

    options = ("size",)  # type: ignore[assignment]
    has_hidden_copies = False
    is_read_late = True

    @classmethod
    def own_files(cls, files: list[Path], root: Path, settings: DataSettings) -> list[Path]:
        """Masks of faults have a folder of their own, in which `masks_of` finds them."""
        pictures = [path for path in files if not FOLDER.fullmatch(path.relative_to(root).parts[0])]
        return super().own_files(pictures or files, root, settings)

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> Survey:
        return PieceSurvey(collection, settings)

    def rearranged(self, inputs: Tensor) -> None:  # type: ignore[override]
        """A jumble is a fault, and not a thing to score lower."""

    def load(self, collection: Collection) -> Tensor:
        """Past the cache, where they would take more room than their files, and save no time."""
        return super().load(Collection(collection.name, collection.items))
