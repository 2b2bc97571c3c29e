"""What stands between a collection and a model."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.collection import Collection, Item
from partwhole.data.kinds.base import Kind
from partwhole.data.staging import Stage

MOST_BYTES_HELD, BYTES_PER_BATCH = 2**27, 2**22


def numbered(groups: Sequence[Hashable | None]) -> Tensor:
    """None is no group."""
    numbers: dict[Hashable, int] = {}
    keys = [(at,) if group is None else group for at, group in enumerate(groups)]
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys])


def sampled(count: int, most: int) -> Tensor:
    """At most so many indices, one from each equal stretch, which no cycle of classes fools."""
    edges = torch.arange(min(most, count) + 1) * count // min(most, count)
    chances = torch.rand(len(edges) - 1, generator=torch.Generator().manual_seed(0))
    return edges[:-1] + (chances * edges.diff()).long()


def spaced(count: int, most: int) -> Tensor:
    return torch.linspace(0, count - 1, min(most, count)).long()


class Batch(NamedTuple):
    indices: Tensor
    inputs: Tensor
    labels: Tensor | None
    scenes: Tensor | None = None
    layers: Tensor | None = None
    """[batch, objects, *input shape]: each object of an input alone, by rising class."""
    source: "Source | None" = None
    """Where it was drawn from."""


class Rows(Protocol):
    """Loaded items by index, such as a tensor."""

    def __getitem__(self, indices: Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class Streamed:
    """Rows that are read from the cache, or else from their files, whenever they are asked for."""

    collection: Collection
    kind: Kind

    def __getitem__(self, indices: Tensor) -> Tensor:
        return self.kind.load(self.collection.subset(indices.tolist()))


@dataclass(frozen=True)
class Source:
    """Batches by index. Models see data only through this."""

    kind: Kind
    items: Sequence[Item]
    classes: Sequence[str] | None
    labels: Tensor | None
    device: torch.device
    _rows: Rows
    _places: Tensor
    """Where each item is in `_rows`."""
    collection: Collection | None = None
    """What the rows were loaded from, or None if they are inputs as the model takes them."""

    @classmethod
    def load(
        cls,
        collection: Collection,
        kind: Kind,
        device: torch.device,
        classes: Sequence[str] | None = None,
        labels: Tensor | None = None,
    ) -> "Source":
        """Decode a collection. Files that would take more than `MOST_BYTES_HELD` are streamed."""
        are_files = all(isinstance(item.content, Path) for item in collection.items)
        is_large = are_files and kind.item_bytes * len(collection) > MOST_BYTES_HELD
        rows = (
            Streamed(collection, kind) if is_large or kind.is_read_late else kind.load(collection)
        )
        return cls(
            kind,
            collection.items,
            classes,
            labels,
            device,
            rows,
            torch.arange(len(collection)),
            collection,
        )

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def ids(self) -> list[str | int]:
        return [item.id for item in self.items]

    @cached_property
    def groups(self) -> Tensor:
        """A number from 0 for each item, shared by those that are not independent."""
        return numbered([item.group for item in self.items])

    @cached_property
    def sizes(self) -> Tensor:
        """The room that each item takes, where items differ in that."""
        return torch.tensor([getattr(item.content, "nbytes", 0) for item in self.items])

    def places(self, indices: Tensor) -> list[int]:
        """Of these items, in `collection`."""
        return self._places[indices].tolist()

    def name_of(self, index: int) -> str:
        """Without its folders, which a page never holds."""
        return PurePath(self.items[index].name).name

    def shown(self, indices: Tensor) -> Tensor | list[str]:
        """An image of each of these items, or a text."""
        items = [self.items[at] for at in indices.tolist()]
        return self.kind.shown(items, self.inputs(indices)) if items else []

    def label_of(self, index: int) -> str | None:
        """The name of an item's class, if it has one."""
        if self.labels is None or self.labels.ndim != 1 or not self.classes:
            return None
        return self.classes[int(self.labels[index])]

    def batch(self, indices: Tensor, *, augment: bool = False) -> Batch:
        indices = indices.cpu()
        labels = None if self.labels is None else self.labels[indices].to(self.device)
        if augment and self.kind.is_read_late:
            return Batch(
                indices, torch.empty(len(indices), 0, device=self.device), labels, source=self
            )
        rows = self._rows[self._places[indices]].to(self.device)
        inputs = rows if self.collection is None else self.kind.unpack(rows)
        if augment and self.kind.augment == "place":
            return self._staged(indices, inputs, labels)
        scenes = [self.items[index].scene for index in indices.tolist()]
        known = [scene for scene in scenes if scene is not None]
        return Batch(
            indices,
            self.kind.vary(inputs) if augment else inputs,
            labels,
            torch.from_numpy(np.stack(known)).to(self.device) if known else None,
            source=self,
        )

    def inputs(self, indices: Tensor | None = None) -> Tensor:
        """Of these items, or else of all."""
        return self.batch(torch.arange(len(self)) if indices is None else indices).inputs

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
        return Batch(indices, layers.sum(1).clamp(max=1), labels, layers=layers, source=self)

    @property
    def comfortable_batch(self) -> int:
        """128 items, or fewer if they are large."""
        return min(max(BYTES_PER_BATCH // (self.kind.item_bytes or 1), 2), 128)

    def batches(self, size: int | None = None) -> Iterator[Batch]:
        """Every item once, in order and unaugmented."""
        return map(self.batch, torch.arange(len(self)).split(size or self.comfortable_batch))

    def holding(self, rows: Rows) -> "Source":
        """The same items and labels, with other inputs, which the model gets as they are."""
        return replace(self, _rows=rows, _places=torch.arange(len(self)), collection=None)

    def subset(self, kept: Tensor) -> "Source":
        labels = None if self.labels is None else self.labels[kept]
        items = [self.items[index] for index in kept.tolist()]
        return replace(self, items=items, labels=labels, _places=self._places[kept])

    def sample(self, most: int) -> "Source":
        return self if len(self) <= most else self.subset(sampled(len(self), most))
