"""What is asked of a kind of item, such as images or texts."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor

from partwhole.data.collection import Array, Collection, Item, Known
from partwhole.data.kinds.exporting import Interface
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.signatures import Signatures, key_of
from partwhole.data.readers.arrays import as_content
from partwhole.data.units import Limits
from partwhole.errors import DataError, RunError, SettingError, leave_out
from partwhole.settings import Augment, DataSettings


class Claim(IntEnum):
    """How well some arrays suit a kind."""

    NONE = 0
    POSSIBLE = 1
    LIKELY = 2
    UNORDERED = 3
    """Their rows are in no order, so reading them as any other kind takes a flag."""


class Disturbance(NamedTuple):
    """A change to a batch of inputs, by some amount, that should leave their labels alone."""

    apply: Callable[[Tensor, float], Tensor]
    unit: str
    amounts: Sequence[float]
    keeps_points: bool = True
    """Whether each row of an item is still the point that it was."""


@dataclass
class Survey(ABC):
    """What one pass over a collection finds. It raises `Unreadable` for any item that is."""

    collection: Collection
    settings: DataSettings

    @cached_property
    def signatures(self) -> Signatures:
        """What knows each item again, in any other data."""
        return Signatures(np.array([*map(key_of, self.collection.digests)], np.uint64))

    def copies(self) -> Array:
        """Pairs of indices [pairs, 2] of items that are the same thing in different bytes."""
        return self.signatures.same()

    def likenesses(self) -> Sequence[Likeness]:
        """The ways in which content can confirm a family."""
        return ()

    def facts(self) -> dict[str, str]:
        """What `inspect` tells of the items, by topic."""
        return {"sizes": "not known"}

    @abstractmethod
    def fitted(self, train: Sequence[int]) -> "Kind":
        """The kind, with the preprocessing that suits the training items."""


class Kind(ABC):
    """The class tells which data is of this kind. An instance turns its items into tensors.

    A subclass is a frozen dataclass, whose fields are the preprocessing that a run stores.
    """

    noun: ClassVar[str]
    """The items, in the plural."""
    suffixes: ClassVar[Set[str]]
    """The types of file that hold one item."""
    columns: ClassVar[Sequence[str]] = ("path",)
    """How a table may hold an item: by its "path", as a "text", or as "steps" or "pixels"."""
    options: ClassVar[Sequence[str]] = ()
    """The settings in `DataSettings` that only some kinds have, and this one does."""
    usual_balance: ClassVar[str] = "rare"
    shows_objects: ClassVar[bool] = False
    """Whether each of an item's classes is an object in it, so that their number tells."""
    has_hidden_copies: ClassVar[bool] = False
    """Whether some copies, such as crops, are told only beside the original, and by no hash."""
    is_read_late: ClassVar[bool] = False
    """Whether models read its items themselves, each at its own size. Then nothing is decoded
    until inputs are asked for, and a batch for training holds none."""
    movements: ClassVar[Mapping[str, Callable[[Tensor], tuple[Tensor, Tensor]]]] = {}
    """For equivariance: each moves a batch a little, at random, and gives the amounts too."""
    disturbances: ClassVar[Mapping[str, Disturbance]] = {}
    augment: Augment = "none"
    limits: Limits | None = None
    """For measurements, what tells an item in other units."""

    def __str__(self) -> str:
        return self.noun

    # Which data is of this kind.

    @classmethod
    def claim_files(cls, files: Sequence[Path]) -> int:
        """How many of them hold its items."""
        return sum(path.suffix.lower() in cls.suffixes for path in files)

    @classmethod
    def claim_arrays(cls, arrays: Sequence[Array]) -> Claim:
        return Claim.NONE

    @classmethod
    def own_files(cls, files: list[Path], root: Path, settings: DataSettings) -> list[Path]:
        """Those below `root` that are its items. The others are reported."""
        if not (found := [*filter(cls.holds_item, files)]):
            suffixes = ", ".join(sorted(cls.suffixes))
            types = Counter(path.suffix.lower() or "without a suffix" for path in files)
            told = ", ".join(f"{n:,} {name}" for name, n in types.most_common(4)) or "none at all"
            raise DataError(
                f"{root} holds no files that this model reads ({suffixes}). It has {told}.\n"
                f"Expected {root / 'CLASS' / 'FILE'} or {root / 'train' / 'CLASS' / 'FILE'}."
            )
        found = [path for path in found if not cls.is_about_the_data(path, root)] or found
        others = sorted(map(str, set(files).difference(found)))
        leave_out(others, "files of types that this model does not read:")
        return found

    @classmethod
    def holds_item(cls, path: Path) -> bool:
        return path.suffix.lower() in cls.suffixes

    @staticmethod
    def is_about_the_data(path: Path, root: Path) -> bool:
        return path.suffix.lower() == ".txt"

    @staticmethod
    def from_string(text: str) -> Path | Array:
        """What a string in a data set stands for."""
        return Path(text)

    @staticmethod
    def from_flat_row(size: int) -> tuple[int, ...] | None:
        """The shape of the item that so many numbers in a row are, if they can be one."""
        return None

    @classmethod
    def opened(
        cls, collection: Collection, settings: DataSettings, known: Known | None
    ) -> Collection:
        """A collection that has just been listed, with what only its files tell."""
        return collection

    def known(self, classes: Sequence[str]) -> Known:
        return Known(classes)

    @abstractmethod
    def is_one_item(self, shape: Sequence[int]) -> bool:
        """Whether an array of this shape is one item rather than a batch. A doubt is an error."""

    def content(self, value: Any) -> Path | Array:
        """One input to a trained run: an item, or the path of one or of many."""
        return as_content(value)

    # From items to batches.

    @classmethod
    @abstractmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> Survey: ...

    def for_survey(self, settings: DataSettings) -> DataSettings:
        """The settings under which a survey of other data decodes it as `load` does."""
        return settings

    @property
    def item_bytes(self) -> int:
        """About what one loaded item takes, or zero for items that are always small."""
        return 0

    @property
    def ways_to_shrink(self) -> list[str]:
        """The flags that would make items take less memory."""
        return []

    @abstractmethod
    def load(self, collection: Collection) -> Tensor:
        """A row for each item, in a form that is compact to keep."""

    def unpack(self, rows: Tensor) -> Tensor:
        """A batch of loaded rows as the model takes them."""
        return rows

    def vary(self, inputs: Tensor) -> Tensor:
        """A batch for training, augmented with torch's random numbers."""
        return inputs

    def vary_for_probe(self, inputs: Tensor) -> Tensor:
        """As the published probes vary what they train a head on."""
        return inputs

    def rearranged(self, inputs: Tensor) -> Tensor | None:
        """The same parts in the wrong places, if items have parts that can be moved."""
        return None

    def sketch(self, inputs: Tensor) -> Tensor | None:
        """At most a thousand plain numbers for each of a batch, for baselines to be fitted on."""
        return None

    # Showing and storing.

    def drawn(self, inputs: Tensor) -> Tensor:
        """A batch as images in the range 0 to 1, for a page. By default, a strip of its values."""
        return inputs.flatten(1)[:, None, None].sigmoid()

    def shown(self, items: Sequence[Item], inputs: Tensor) -> Tensor | list[str]:
        """An image of each item, or a text."""
        return self.drawn(inputs)

    def exported(self) -> Interface:
        raise RunError(
            f"A model of {self} cannot be exported: that preprocessing has no ONNX form."
        )

    def in_any_units(self) -> Self:
        return replace(self, limits=None) if self.limits else self  # type: ignore[type-var]

    def stored(self) -> dict[str, Any]:
        """The fields that build it again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


class GridKind(Kind):
    """Items that convolutions slide over."""

    is_line: ClassVar[bool] = False
    """Whether they slide along one axis only."""

    @property
    @abstractmethod
    def image_shape(self) -> tuple[int, int, int]:
        """Channels, height and width. A line counts as an image of one row."""

    @abstractmethod
    def too_small(self, side: int) -> SettingError:
        """The error for a network that needs so many values along each axis."""

    def to_decoder(self, inputs: Tensor) -> Tensor:
        """In `image_shape`, and from 0 to 1, which is all that a decoder can draw."""
        return inputs

    def from_decoder(self, drawn: Tensor) -> Tensor:
        return drawn


def one_or_many(shape: Sequence[int], one: str, many: str) -> DataError:
    return DataError(
        f"An array of shape {tuple(shape)} may be {one}, or {many}.\n"
        "For one item, put it in a list. For many, give each the shape that training had."
    )
