"""What the autoencoders of images share: from parts to clusters, parses and trees."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Source
from partwhole.figures import Trees, trees
from partwhole.figures.parses import Parse, objects_of, parts_of
from partwhole.models.clusterer import Clusterer
from partwhole.nn import Parts
from partwhole.tasks import Inference


class Autoencoder(Clusterer):
    config: Any
    margin = 0
    """The pixels on each side of an image that its parts' poses also span."""

    @abstractmethod
    def see(self, images: Tensor) -> tuple[Tensor, Parts]:
        """What the parts are to explain, and the parts."""

    @abstractmethod
    def image_loss(self, seen: Tensor, parts: Parts, *, each: bool = False) -> Tensor: ...

    @abstractmethod
    def part_losses(self, seen: Tensor, parts: Parts) -> dict[str, Tensor]: ...

    @abstractmethod
    def describe(self, parts: Parts) -> Tensor:
        """The embedding."""

    @abstractmethod
    def likeness(self, source: Source) -> Float[Tensor, "items dim"]:
        """Vectors whose cosines tell, before any training, which images are alike."""

    def embed(self, images: Tensor) -> Tensor:
        return self.describe(self.see(images)[1])

    def inferred(self, parts: Parts) -> Inference:
        return self.assigned(self.describe(parts))

    def infer(self, inputs: Tensor) -> Inference:
        return self.inferred(self.see(inputs)[1])

    def assess(self, inputs: Tensor) -> Inference:
        seen, parts = self.see(inputs)
        return self.inferred(parts)._replace(losses=self.image_loss(seen, parts, each=True))

    def explain(self, parts: Parts) -> tuple[Tensor, Tensor, Tensor]:
        """Object poses and presences, and each part's owner or -1. Parts alone have no objects."""
        owners = torch.full_like(parts.presence, -1, dtype=torch.long)
        return parts.pose[:, :0], parts.presence[:, :0], owners

    def parse(self, source: Source) -> Iterator[Parse]:
        sides = self.task.image_shape[:0:-1]  # Poses leave the canvas for the image, x first.
        scale = torch.tensor([[(n + 2 * self.margin - 1) / max(n - 1, 1)] for n in sides])
        for batch in source.batches():
            parts = self.see(batch.inputs)[1]
            columns = (t.cpu() for t in (batch.indices, *parts[:2], *self.explain(parts)))
            for index, pose, presence, object_pose, object_presence, owners in zip(
                *columns, strict=True
            ):
                found = parts_of(scale * pose, presence, owners)
                objects = objects_of(scale * object_pose, object_presence, found)
                yield Parse(source.ids[int(index)], objects, found)

    def trees(self, source: Source, shapes: Tensor, ovals: str) -> Trees:
        images, found = source.inputs(), []
        for at, parse in enumerate(self.parse(source)):
            found.append(trees.parsed(source.name_of(at), images[at], shapes, parse))
        caption = f"Each oval is {ovals}. Point at an object to light the parts that it explains."
        return Trees("Parts and wholes", caption, found)
