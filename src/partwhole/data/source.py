"""What stands between a collection and a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor

from partwhole.data.collection import Array, Collection
from partwhole.settings import DataSettings


class Survey(Protocol):
    """What one pass over a collection found, once every item proved readable."""

    def copies(self) -> Array:
        """Pairs of indices [pairs, 2] of items that are the same thing in different bytes."""

    def preprocessing(self, train: Sequence[int], settings: DataSettings) -> "Preprocessing":
        """The preprocessing that suits the training items. No other item has a say."""


class Preprocessing(ABC):
    """How items of one kind become tensors. Subclasses are dataclasses that a run stores."""

    noun: ClassVar[str]
    """The items, in the plural."""
    suffixes: ClassVar[Set[str]]
    """The types of file that hold one item."""

    @classmethod
    @abstractmethod
    def survey(cls, collection: Collection) -> Survey: ...

    @abstractmethod
    def is_one_item(self, shape: Sequence[int]) -> bool:
        """Whether an array of this shape is one item rather than a batch."""

    @abstractmethod
    def load(self, collection: Collection) -> Tensor:
        """A row for each item, in a form that is compact to keep."""

    def load_labels(self, collection: Collection, classes: Sequence[str]) -> Tensor | None:
        """Each item's index in `classes`, or None if there are no classes."""
        return torch.tensor(collection.class_indices(classes)) if classes else None

    def unpack(self, rows: Tensor) -> Tensor:
        """A batch of loaded rows as the model takes them."""
        return rows

    def vary(self, inputs: Tensor) -> Tensor:
        """A batch for training, augmented with torch's random numbers."""
        return inputs


class Batch(NamedTuple):
    indices: Tensor
    inputs: Tensor
    labels: Tensor | None


@dataclass(frozen=True)
class Source:
    """Batches by index. Models see data only through this."""

    preprocessing: Preprocessing
    ids: Sequence[str | int]
    classes: Sequence[str] | None
    labels: Tensor | None
    device: torch.device
    _rows: Tensor

    @classmethod
    def load(
        cls,
        collection: Collection,
        preprocessing: Preprocessing,
        classes: Sequence[str] | None,
        device: torch.device,
    ) -> "Source":
        """Decode a collection. With None for `classes`, its labels are left behind."""
        labels = None if classes is None else preprocessing.load_labels(collection, classes)
        ids = [item.id for item in collection.items]
        return cls(preprocessing, ids, classes, labels, device, preprocessing.load(collection))

    def __len__(self) -> int:
        return len(self.ids)

    def batch(self, indices: Tensor, *, augment: bool = False) -> Batch:
        indices = indices.cpu()
        inputs = self.preprocessing.unpack(self._rows[indices].to(self.device))
        labels = None if self.labels is None else self.labels[indices].to(self.device)
        return Batch(indices, self.preprocessing.vary(inputs) if augment else inputs, labels)

    def batches(self, size: int = 128) -> Iterator[Batch]:
        """Every item once, in order and unaugmented."""
        return (self.batch(indices) for indices in torch.arange(len(self)).split(size))

    def sample(self, most: int) -> "Source":
        """At most so many items, evenly spaced."""
        if len(self) <= most:
            return self
        kept = torch.arange(most) * len(self) // most
        labels = None if self.labels is None else self.labels[kept]
        ids = [self.ids[index] for index in kept.tolist()]
        return replace(self, ids=ids, labels=labels, _rows=self._rows[kept])
