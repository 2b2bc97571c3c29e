"""Scenes on their way through a finder, which they take once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from partwhole.data import Source
from partwhole.data.readers.scenes import Scenes, read_scene, require_readable
from partwhole.geometry import transform_points
from partwhole.geometry.frames import angle_of, is_mirrored, scale_of
from partwhole.tasks.passes import Inference, Pass, joined, progress

PIXELS_AT_ONCE = 2**18
CORNERS = (-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)


class Found(NamedTuple):
    """Objects in order of their image, and then best first. Some are below any threshold."""

    image_of: Int[Tensor, " objects"]
    scores: Float[Tensor, "objects classes"]
    frames: Float[Tensor, "objects 2 3"]
    """From the pixels of the class's first example, about its centre, to those of the image."""
    sizes: Float[Tensor, "objects 2"]
    """That example's width and height."""
    cut: Bool[Tensor, " objects"]
    embedding: Float[Tensor, "objects features"]

    def where(self, is_kept: Tensor) -> "Found":
        return Found._make(values[is_kept] for values in self)

    def reaching(self, threshold: float) -> "Found":
        return self.where(self.scores.amax(1) >= threshold)

    @property
    def are_best(self) -> Tensor:
        """Whether each is the first of its image."""
        return self.image_of.diff(prepend=self.image_of.new_tensor([-1])) > 0

    @property
    def rows(self) -> Float[Tensor, "objects 5"]:
        """The class's index, x, y, the angle in degrees anticlockwise, and the scale.

        A mirrored object is its example flipped from left to right, and then turned.
        """
        frames = self.frames.double()
        angles = (180 * is_mirrored(frames) - angle_of(frames).rad2deg()).round(decimals=3) % 360
        return torch.column_stack([self.scores.argmax(1), frames[..., 2], angles, scale_of(frames)])

    @property
    def corners(self) -> Float[Tensor, "objects 4 2"]:
        return transform_points(self.frames, self.sizes[:, None] * self.sizes.new_tensor(CORNERS))

    def inference(self, images: int) -> Inference:
        """Of each image's best object, or zeros."""
        best = self.where(self.are_best)
        return Inference(
            *(
                t.new_zeros(images, t.shape[1]).index_copy(0, best.image_of, t)
                for t in (best.scores, best.embedding)
            )
        )


class Search(Pass):
    """Each scene is read at its own size, when its turn comes."""

    def __init__(
        self,
        model: Any,
        source: Source,
        scales: tuple[float, float] | None = None,
        pictures: Sequence[Scenes] | None = None,
    ) -> None:
        super().__init__(model, source)
        self.scales, self.pictures = scales or model.config.scales, pictures
        self.sizes: list[tuple[int, int]] = []
        """The width and height of each scene that has been searched."""

    @cached_property
    @torch.no_grad()
    def found(self) -> Found:
        results, report, self.sizes = [], progress("Searching", len(self.source)), []
        for scenes in self._batches():
            done, count = len(self.sizes), len(scenes.pixels)
            found = self.model.find(scenes, self.scales, lambda share: report(done + share * count))  # noqa: B023
            results.append(found._replace(image_of=found.image_of + done))
            self.sizes += [(round(scenes.width), round(scenes.height))] * count
        return Found._make(values.cpu() for values in joined(results))

    @cached_property
    def inferred(self) -> Inference:
        return self.found.inference(len(self.source))

    def picture(self, at: int, channels: int, finest: float) -> Scenes:
        return (
            self.pictures[at]
            if self.pictures
            else read_scene(self.source.items[at], channels, finest)
        )

    def _batches(self) -> Iterator[Scenes]:
        """Small scenes of one size go together."""
        require_readable(self.source.items)
        wanted = self.model.channels, self.model.finest(self.scales)
        pictures = (self.picture(at, *wanted) for at in range(len(self.source)))
        batch: list[Scenes] = []
        for picture in pictures:
            is_full = (len(batch) + 1) * picture.pixels[..., 0].numel() > PIXELS_AT_ONCE
            if batch and (is_full or picture[1:] != batch[0][1:]):
                yield Scenes.joined(batch)
                batch = []
            batch.append(picture)
        yield Scenes.joined(batch)
