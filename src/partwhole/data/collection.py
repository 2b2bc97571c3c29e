"""What the user gave, listed but not yet decoded."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from partwhole.data.split_names import SplitName
from partwhole.errors import DataError, listed, nearest

Array = NDArray[Any]
T = TypeVar("T")


class Item(NamedTuple):
    id: str | int
    """The path as given, or the row number."""
    content: Path | Array
    label: str | None = None
    split: SplitName = "train"
    """Where the user put it. Unsplit data is all "train" until it is split."""
    group: str | None = None
    """Items of one group stay on one side of a split."""
    point_labels: Array | None = None
    """In place of `label`, a label for each row of the content."""
    scene: Array | None = None
    """What a rendered image shows, so that it can be rendered again from elsewhere."""
    several: tuple[str, ...] | None = None
    """Its classes, if it has more or fewer than one. `label` then joins them."""
    layers: tuple[tuple[Array, str], ...] | None = None
    """The objects that a generated image is made of, each with its class, to place anew."""
    aliases: tuple[str, ...] = ()
    """Other names of its group, such as a DICOM file's patient and study."""
    objects: Array | None = None
    """For a scene, a row for each object: its class's index, x, y, angle and scale, or NaN."""

    @property
    def labels(self) -> tuple[str, ...]:
        if self.several is not None:
            return self.several
        return () if self.label is None else (self.label,)

    @property
    def name(self) -> str:
        return f"row {self.id}" if isinstance(self.id, int) else self.id


class Known(NamedTuple):
    """What a trained run knows, by which later data is read as its own was."""

    classes: Sequence[str] = ()
    steps: int | None = None
    """How many numbers each of its items came as, if that was the same for all."""
    channels: int | None = None
    """Of its signals."""
    needs_labels: bool = True
    """Inputs to run a model on need none, so that no doubt about their labels stops them."""


class Account(NamedTuple):
    """How a collection was read."""

    layout: str = ""
    files: Sequence[str] = ()
    """The tables and files of arrays that were chosen."""
    columns: Mapping[str, str] = {}
    """The column or array that was chosen for each role."""
    left_out: Mapping[str, int] = {}
    """How many items could not be used, by the names that `evaluate` gives them."""
    doubt: str = ""
    """Why there are no labels, and what would give some. It matters only where they are needed."""
    is_of_one_kind: bool = False
    """Whether the layout tells what the items are, whatever their shapes suggest."""

    def counting(self, reason: str, count: int) -> "Account":
        total = self.left_out.get(reason, 0) + count
        return self._replace(left_out={**self.left_out, reason: total}) if count else self


def label_fields(classes: Iterable[str]) -> dict[str, Any]:
    """The fields of an item that has these classes."""
    several = tuple(sorted(set(classes), key=natural_order))
    return {"label": "; ".join(several), "several": None if len(several) == 1 else several}


def labelled_if_possible(labelled: Callable[[], T], bare: T, known: Known | None) -> T:
    """What has labels, or else what is bare where they are in doubt and not needed."""
    try:
        return labelled()
    except DataError:
        if known is None or known.needs_labels:
            raise
        return bare


def text_content(text: str) -> Array:
    """A text as an item's content: an array of one string, spelled one way on every system."""
    return np.array(unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip())


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"(\d+)", name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


@dataclass(frozen=True)
class Collection:
    name: str
    """What messages call it."""
    items: Sequence[Item]
    location: str | None = None
    """The path or name that opens it again. Data in memory has none."""
    whole: "tuple[Collection, Sequence[int]] | None" = None
    """For a subset, the collection that it is of, and its places there."""
    settled: Mapping[str, Any] = field(default_factory=dict)
    """The data settings that its reader chose, for a run to store."""
    account: Account = field(default_factory=Account)
    decoded: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    """What has been decoded and is in no cache on disk. Subsets share it."""

    def __len__(self) -> int:
        return len(self.items)

    def subset(self, indices: Iterable[int]) -> "Collection":
        places = list(indices)
        return Collection(
            self.name, [self.items[at] for at in places], whole=(self, places), decoded=self.decoded
        )

    @property
    def has_files(self) -> bool:
        return any(isinstance(item.content, Path) for item in self.items)

    @property
    def origin(self) -> str | None:
        """The location of the data set that these items come from."""
        return self.whole[0].origin if self.whole else self.location

    def without(self, digests: Set[bytes]) -> "Collection":
        """The same data set, less the items that have these digests."""
        return self.only(at for at, digest in enumerate(self.digests) if digest not in digests)

    def only(self, indices: Iterable[int]) -> "Collection":
        """The same data set, with fewer items."""
        kept = self.subset(indices)
        return replace(kept, location=self.location, settled=self.settled, account=self.account)

    def indices(self, split: SplitName) -> list[int]:
        return [index for index, item in enumerate(self.items) if item.split == split]

    @property
    def classes(self) -> list[str]:
        kinds = {(item.label, item.several) for item in self.items}
        names = (Item(0, Path(), label, several=several).labels for label, several in kinds)
        return sorted({name for own in names for name in own}, key=natural_order)

    @property
    def class_numbers(self) -> Array:
        """A number from 0 for each item, shared by those of one label, or of none."""
        return np.unique([item.label or "" for item in self.items], return_inverse=True)[1]

    @property
    def is_labelled(self) -> bool:
        """Whether every item has exactly one class."""
        return all(len(item.labels) == 1 for item in self.items)

    @cached_property
    def digests(self) -> list[bytes]:
        """A hash of each item's bytes."""
        if self.whole:
            return [self.whole[0].digests[at] for at in self.whole[1]]
        return [_digest(item.content) for item in self.items]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every item, label and split, in order. Moving the data does not change it."""
        described = [(d, i.label, i.split) for d, i in zip(self.digests, self.items, strict=True)]
        return hashlib.sha256(ascii(described).encode()).hexdigest()

    def learnable_classes(self) -> list[str]:
        """The classes of the training split, once every item is known to belong to one of them."""
        classes = self.subset(self.indices("train")).classes or self.classes
        self.class_indices(classes)
        if len(classes) < 2:
            raise DataError(
                f"{self.name} has only the class {classes[0]!r}, and needs at least two.\n"
                "Give the folder that directly holds one folder for each class."
            )
        return classes

    def class_indices(self, classes: Sequence[str]) -> list[list[int]]:
        """The places of each item's classes among a model's, matched by name."""
        if any(item.label is None for item in self.items):
            raise self.lacking_labels()
        places = {name: index for index, name in enumerate(classes)}
        self.require_classes(classes)
        own = cache(lambda names: [places[name] for name in names])
        return [own(item.labels) for item in self.items]

    def lacking_labels(self, which: str = "") -> DataError:
        return DataError(
            f"{self.name} has no labels{which}, and this needs them.\n"
            + (
                self.account.doubt
                or "Use a folder for each class (DATA/CLASS/image.png), labels y beside x, or a "
                "table with a column named label."
            )
        )

    def require_classes(self, classes: Sequence[str]) -> None:
        if strangers := sorted({*self.classes} - {*classes}, key=natural_order):
            guesses = {name: nearest(name, classes) for name in strangers[:10]}
            lines = [
                f"{n!r}" + (f" (did you mean {g!r}?)" if (g := guesses.get(n)) else "")
                for n in strangers
            ]
            raise DataError(
                f"{self.name} has classes that are not in the model's training data:\n"
                f"{listed(lines)}\nRename them, or train a model that includes them. To leave "
                "their items out of the scores, pass --data.skip-unknown"
            )


def _digest(content: Path | Array) -> bytes:
    if not isinstance(content, Path):
        return hashlib.sha256(content.tobytes()).digest()
    try:
        with content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # Decoding names the file, together with any others.
        return hashlib.sha256(b"unreadable " + os.fsencode(content.name)).digest()
