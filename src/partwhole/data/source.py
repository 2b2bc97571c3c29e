"""What stands between a collection and a model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence, Set
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Array, Collection, Item, Known
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.signatures import Signatures
from partwhole.data.staging import Stage
from partwhole.data.units import Limits
from partwhole.errors import DataError, listed
from partwhole.settings import Augment, DataSettings

MOST_BYTES_HELD, BYTES_PER_BATCH = 2**27, 2**22


class Survey(Protocol):
    """What one pass over a collection found, once every item proved readable."""

    @property
    def signatures(self) -> Signatures:
        """What knows each item again, in any other data."""

    def copies(self) -> Array:
        """Pairs of indices [pairs, 2] of items that are the same thing in different bytes."""

    def likenesses(self) -> Sequence[Likeness]:
        """The ways in which content can confirm a family."""

    def facts(self) -> dict[str, str]:
        """What `inspect` tells of the items, by topic."""

    def preprocessing(self, train: Sequence[int]) -> "Preprocessing":
        """The preprocessing that suits the training items."""


class Preprocessing(ABC):
    """How items of one kind become tensors. Subclasses are dataclasses that a run stores."""

    noun: ClassVar[str]
    """The items, in the plural."""
    suffixes: ClassVar[Set[str]]
    """The types of file that hold one item."""
    options: ClassVar[Sequence[str]] = ()
    """The settings in `DataSettings` that only some kinds have, and this one does."""
    multi_label: bool = False
    """Whether an item may have several classes. A kind that allows it makes this a field."""
    objects: int | None = None
    """How many classes each item has, where all have several and the same number."""
    augment: Augment = "none"
    limits: Limits | None = None
    """For measurements, what tells an item in other units."""

    @property
    def item_bytes(self) -> int:
        """About what one loaded item takes, or zero for items that are always small."""
        return 0

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether a file with another suffix holds an item all the same."""
        return False

    def known(self, classes: Sequence[str]) -> Known:
        return Known(classes)

    @classmethod
    @abstractmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> Survey: ...

    @abstractmethod
    def is_one_item(self, shape: Sequence[int]) -> bool:
        """Whether an array of this shape is one item rather than a batch. A doubt is an error."""

    @abstractmethod
    def load(self, collection: Collection) -> Tensor:
        """A row for each item, in a form that is compact to keep."""

    def load_labels(self, collection: Collection, classes: Sequence[str]) -> Tensor | None:
        """Each item's index in `classes` or its marks [items, classes], or None without classes."""
        if not classes:
            return None
        places = collection.class_indices(classes)
        if self.multi_label:
            marks = np.zeros((len(places), len(classes)), np.int8)
            for row, own in zip(marks, places, strict=True):
                row[own] = 1
            return torch.from_numpy(marks)
        if odd := [item.name for item in collection.items if len(item.labels) != 1]:
            raise DataError(
                f"{collection.name} has items with several labels, and this model takes one:\n"
                + listed(odd, 3)
            )
        return torch.tensor(places)[:, 0]

    def spread(self, item: Item, owners: Array) -> tuple[Array | None, Array]:
        """From the labels of an item's loaded points: its own points in space, and their labels."""
        return None, owners

    def unpack(self, rows: Tensor) -> Tensor:
        """A batch of loaded rows as the model takes them."""
        return rows

    def vary(self, inputs: Tensor) -> Tensor:
        """A batch for training, augmented with torch's random numbers."""
        return inputs

    def drawn(self, inputs: Tensor) -> Tensor:
        """A batch as images in the range 0 to 1, for a page."""
        return inputs

    def for_survey(self, settings: DataSettings) -> DataSettings:
        """The settings under which a survey of other data decodes it as `load` does."""
        return settings

    def in_any_units(self) -> "Preprocessing":
        return replace(self, limits=None) if self.limits else self  # type: ignore[type-var]

    def with_several(self, objects: int | None) -> "Preprocessing":
        """The same for items that have several classes, if this kind can."""
        wanted = {"multi_label": True, "objects": objects if objects != 1 else None}
        return replace(self, **{n: v for n, v in wanted.items() if n in self.stored()})  # type: ignore[type-var]

    def stored(self) -> dict[str, Any]:
        """The fields that build it again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


def one_or_many(shape: Sequence[int], one: str, many: str) -> DataError:
    return DataError(
        f"An array of shape {tuple(shape)} may be {one}, or {many}.\n"
        "For one item, put it in a list. For many, give each the shape that training had."
    )


def numbered(groups: Sequence[Hashable | None]) -> Tensor:
    """None is no group."""
    numbers: dict[Hashable, int] = {}
    keys = [(at,) if group is None else group for at, group in enumerate(groups)]
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys])


class Batch(NamedTuple):
    indices: Tensor
    inputs: Tensor
    labels: Tensor | None
    scenes: Tensor | None = None
    layers: Tensor | None = None
    """[batch, objects, *input shape]: each object of an input alone, by rising class."""


class Rows(Protocol):
    """Loaded items by index, such as a tensor."""

    def __getitem__(self, indices: Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class Streamed:
    """Rows that are read from the cache, or else from their files, whenever they are asked for."""

    collection: Collection
    preprocessing: Preprocessing

    def __getitem__(self, indices: Tensor) -> Tensor:
        return self.preprocessing.load(self.collection.subset(indices.tolist()))


@dataclass(frozen=True)
class Source:
    """Batches by index. Models see data only through this."""

    preprocessing: Preprocessing
    items: Sequence[Item]
    classes: Sequence[str] | None
    labels: Tensor | None
    device: torch.device
    _rows: Rows
    _places: Tensor
    """Where each item is in `_rows`."""
    _are_unpacked: bool = False

    @classmethod
    def load(
        cls,
        collection: Collection,
        preprocessing: Preprocessing,
        classes: Sequence[str] | None,
        device: torch.device,
    ) -> "Source":
        """Decode a collection. With None for `classes`, its labels are left behind.

        Files that would take more than `MOST_BYTES_HELD` are streamed.
        """
        labels = None if classes is None else preprocessing.load_labels(collection, classes)
        rows: Rows = Streamed(collection, preprocessing)
        places = torch.arange(len(collection))
        are_files = all(isinstance(item.content, Path) for item in collection.items)
        if not are_files or preprocessing.item_bytes * len(collection) <= MOST_BYTES_HELD:
            rows = preprocessing.load(collection)
        return cls(preprocessing, collection.items, classes, labels, device, rows, places)

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def ids(self) -> list[str | int]:
        return [item.id for item in self.items]

    @cached_property
    def groups(self) -> Tensor:
        """A number from 0 for each item, shared by those that are not independent."""
        return numbered([item.group for item in self.items])

    @property
    def largest(self) -> int:
        """The index of the item that takes the most room, where items differ in that."""
        return max(range(len(self)), key=lambda at: getattr(self.items[at].content, "nbytes", 0))

    @property
    def has_point_labels(self) -> bool:
        return (
            self.labels is not None and self.labels.ndim == 2 and not self.preprocessing.multi_label
        )

    def label_of(self, index: int) -> str | None:
        """The name of an item's class, if it has one."""
        if self.labels is None or self.labels.ndim != 1 or not self.classes:
            return None
        return self.classes[int(self.labels[index])]

    def batch(self, indices: Tensor, *, augment: bool = False) -> Batch:
        indices = indices.cpu()
        rows = self._rows[self._places[indices]].to(self.device)
        inputs = rows if self._are_unpacked else self.preprocessing.unpack(rows)
        labels = None if self.labels is None else self.labels[indices].to(self.device)
        if augment and self.preprocessing.augment == "place":
            return self._staged(indices, inputs, labels)
        scenes = [self.items[index].scene for index in indices.tolist()]
        known = [scene for scene in scenes if scene is not None]
        return Batch(
            indices,
            self.preprocessing.vary(inputs) if augment else inputs,
            labels,
            torch.from_numpy(np.stack(known)).to(self.device) if known else None,
        )

    @cached_property
    def _stage(self) -> Stage:
        return Stage(self.items)

    def _staged(self, indices: Tensor, inputs: Tensor, labels: Tensor | None) -> Batch:
        """New images from the objects of these items, in the shapes of their own."""
        objects, classes = (
            t.to(self.device) for t in self._stage.draw(indices, self.classes or ())
        )
        if objects.shape[2:] != inputs.shape[2:]:
            objects = F.interpolate(objects, inputs.shape[2:], mode="bilinear", antialias=True)
        layers = objects[:, :, None].expand(-1, -1, *inputs.shape[1:])
        if labels is not None and labels.ndim == 2:
            labels = torch.zeros_like(labels).scatter_(1, classes, 1)
        return Batch(indices, layers.sum(1).clamp(max=1), labels, layers=layers)

    @property
    def comfortable_batch(self) -> int:
        """128 items, or fewer if they are large."""
        return min(max(BYTES_PER_BATCH // (self.preprocessing.item_bytes or 1), 2), 128)

    def batches(self, size: int | None = None) -> Iterator[Batch]:
        """Every item once, in order and unaugmented."""
        return map(self.batch, torch.arange(len(self)).split(size or self.comfortable_batch))

    def holding(self, rows: Tensor) -> "Source":
        """The same items and labels, with other inputs, which the model gets as they are."""
        return replace(self, _rows=rows, _places=torch.arange(len(self)), _are_unpacked=True)

    def sample(self, most: int) -> "Source":
        """At most so many items, one from each equal stretch, which no cycle of classes fools."""
        if len(self) <= most:
            return self
        edges = torch.arange(most + 1) * len(self) // most
        chances = torch.rand(most, generator=torch.Generator().manual_seed(0))
        kept = edges[:-1] + (chances * edges.diff()).long()
        labels = None if self.labels is None else self.labels[kept]
        items = [self.items[index] for index in kept.tolist()]
        return replace(self, items=items, labels=labels, _places=self._places[kept])
