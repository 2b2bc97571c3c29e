"""Pictures on their way through a checker, which they take once, and one at a time."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.data import Collection, Item, Source
from partwhole.data.leakage.learned import digest_keys
from partwhole.data.readers.images import image_size
from partwhole.data.readers.scenes import require_readable
from partwhole.geometry.frames import Frames
from partwhole.tasks.passes import Inference, Pass, joined, progress


class Inspected(NamedTuple):
    scores: Float[Tensor, " batch"]
    heat: Float[Tensor, "batch rows columns"]
    """For each part of the object, on the scale of the scores."""
    ground: Float[Tensor, "batch height width"] | None
    """The same around an object that was straightened."""
    poses: Frames | None
    nearest: Int[Tensor, " batch"]
    """The number of the example that each is most like."""
    embedding: Float[Tensor, "batch features"]
    bag: Float[Tensor, " batch"] | None
    """What a bag of the same patches scores."""

    def at(self, index: int) -> "Inspected":
        return Inspected._make(None if t is None else t[index, None] for t in self)


def file_keys(items: Sequence[Item]) -> Int[Tensor, " items"]:
    return torch.from_numpy(digest_keys(Collection("", items).digests).astype(np.int64))


class Inspection(Pass):
    """No picture's score can depend on the others, even in its last digit."""

    def __init__(self, model: Any, source: Source, *, with_bag: bool = False) -> None:
        super().__init__(model, source)
        self.with_bag = with_bag
        self.good: Source | None = None
        """The training pictures, if they are at hand."""

    @cached_property
    @torch.no_grad()
    def inspected(self) -> Inspected:
        require_readable(self.source.items)
        rows, report = [], progress("Checking", len(self.source))
        for at in torch.arange(len(self.source)).split(1):
            rows.append(self._inspect(at))
            report(len(rows))
        return Inspected._make(None if t is None else t.cpu() for t in joined(rows))

    def _inspect(self, at: Tensor) -> Inspected:
        found: Inspected = self.model.inspect(self.source.inputs(at), with_bag=self.with_bag)
        return found

    @cached_property
    def inferred(self) -> Inference:
        return Inference(self.inspected.scores[:, None], self.inspected.embedding)

    def size(self, at: int) -> tuple[int, int]:
        """The height and width of a picture as it came."""
        return image_size(self.source.items[at].content) or self.model.task.image_shape[1:]

    def heat_map(self, at: int, longest: int) -> Float[Tensor, "height width"]:
        """In the picture's own size, or shrunk so that no side is longer than this."""
        size = self.size(at)
        rows, columns = (max(round(side * min(longest / max(size), 1)), 1) for side in size)
        maps: Tensor = self.model.heat_maps(self.inspected.at(at), (rows, columns))
        return maps[0]


class Review(Inspection):
    """Of the training pictures, each against the examples other than itself."""

    def _inspect(self, at: Tensor) -> Inspected:
        keys = self.model.good_keys.cpu()
        own = keys[keys[:, 0] == file_keys([self.source.items[int(at)]]), 1]
        barred = torch.isin(torch.arange(len(self.model.examples)), own)[None]
        barred = (barred & ~barred.all()).to(self.source.device)
        found: Inspected = self.model.inspect(self.source.inputs(at), barred=barred)
        return found
