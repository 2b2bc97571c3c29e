"""What the examples tell before any training: how to look at them, and each class's shape."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Item
from partwhole.data.collection import natural_order
from partwhole.geometry import compose, invert, transform_points
from partwhole.geometry.frames import Frames, grid
from partwhole.models.finder import FinderConfig
from partwhole.models.finder.alignment import farthest
from partwhole.models.finder.cutouts import Cutouts, blurred, pixel_centres
from partwhole.models.finder.glances import Glance
from partwhole.models.finder.shapes import MANY, STUDIED, Shape
from partwhole.ops import ridges, sample_frames

COLOURS_DIFFER, ONE_SHAPE, SHARED = 0.06, 0.87, 1.9
"""A class shares the working pixel of a larger one, up to `SHARED` times its own."""


class Study:
    def __init__(self, items: Sequence[Item], classes: Sequence[str], config: FinderConfig) -> None:
        self.config, self.classes, self.items = config, classes, items
        self.members: dict[str | None, list[int]] = {name: [] for name in classes}
        for at in sorted(range(len(items)), key=lambda at: natural_order(items[at].name)):
            self.members.setdefault(items[at].label, []).append(at)
        self.examples = [[items[at] for at in self.members[name]] for name in classes]
        self.backgrounds = [item for item in items if item.label not in classes]

    @property
    def is_large(self) -> bool:
        return len(self.items) >= MANY * len(self.classes)

    @cached_property
    def glances(self) -> list[list[Glance]]:
        return [[Glance.at(item) for item in own[:STUDIED]] for own in self.examples]

    @cached_property
    def colour(self) -> bool:
        if self.config.colour is not None:
            return self.config.colour
        others = [Glance.at(item) for item in self.backgrounds[:STUDIED]]
        hues = torch.stack([g.hues.mean(0) for g in [own[0] for own in self.glances] + others])
        differ = (hues.amax(0) - hues.amin(0)).max() > COLOURS_DIFFER
        return bool(differ) or any(own[0].is_colourful for own in self.glances)

    @cached_property
    def units(self) -> list[float]:
        """How wide a working pixel is for each class. Those of about one size share a width."""
        wishes = [own[0].unit(self.config.detail) for own in self.glances]
        units, shared = {}, math.inf
        for wish in sorted(wishes, reverse=True):
            units[wish] = shared = shared if shared < SHARED * wish else wish
        return [units[wish] for wish in wishes]

    @cached_property
    def shapes(self) -> list[Shape]:
        rows = zip(self.examples, self.units, strict=True)
        return [Shape(items, unit, 3 if self.colour else 1) for items, unit in rows]

    @cached_property
    def rigid(self) -> bool:
        if self.config.rigid is not None:
            return self.config.rigid
        likeness = torch.cat([shape.alignment[1] for shape in self.shapes])
        return len(likeness) < 2 or bool(likeness.quantile(0.25) > ONE_SHAPE)

    @cached_property
    def upright(self) -> bool:
        """Whether the examples of a class stand alike. By chance a sixth of them would."""
        turned = torch.cat([shape.turned for shape in self.shapes])
        return len(turned) == 0 or bool((turned > math.cos(math.pi / 6)).float().mean() > 0.4)

    @cached_property
    def polarity(self) -> int:
        """1 or -1 for writing in light or dark ink, which is the same in the opposite ink."""
        if self.rigid or self.colour or not all(s.crops.has_ground.all() for s in self.shapes):
            return 0
        ink = torch.cat([shape.crops.ink.flatten() for shape in self.shapes])
        return int((ink.sum() / ink.abs().sum() * 1.1).trunc())

    @property
    def keeps_frames(self) -> bool:
        """Correlation would only misalign things that vary, and that stand alike already."""
        return self.upright and not self.rigid

    @cached_property
    def gaps(self) -> tuple[Tensor, Tensor]:
        """[classes, classes] of how far they differ in size, as a logarithm, and in hue."""
        sizes = []
        for shape in self.shapes:
            own = torch.stack([shape.crops.filled[0].sum(), shape.crops.spread()[1][0].trace()])
            sizes.append((own * (shape.unit / shape.zoom) ** 2).log())
        hues = [self.colour * own[0].hues.mean(0) for own in self.glances]
        size, hue = (torch.cdist(t, t, p=math.inf) for t in map(torch.stack, (sizes, hues)))
        return size, hue

    @cached_property
    def needs_colour(self) -> bool:
        """Whether colour may be all that tells two classes apart, or a class from background."""
        size, hue = self.gaps
        return bool(self.backgrounds or ((size < 0.3) & (hue > COLOURS_DIFFER)).any())

    def twins(self, *, mirror: bool) -> Iterator[tuple[int, int]]:
        """Pairs of rigid classes that are one thing, or one thing and its mirror image."""
        size, hue = self.gaps
        are_near = (size < 0.1) & (hue < COLOURS_DIFFER) & self.rigid
        for one, other in are_near.triu(1).nonzero().tolist():
            a, b = self.shapes[one], self.shapes[other]
            if a.unit == b.unit and a.lies_on(b, mirror=mirror) and b.lies_on(a, mirror=mirror):
                yield one, other

    def frames(self, shape: Shape) -> Frames:
        if self.keeps_frames:
            return shape.standing(shape.crops, shape.zoom)
        return shape.fitting[0] if self.rigid else shape.alignment[0]

    def anchor(self, shape: Shape) -> Frames:
        """The frame that is reported, which counts in the example's pixels, in the class's own."""
        own = compose(invert(self.frames(shape)), shape.crops.own_frames)
        own = own.mean(0) if self.upright and len(shape.items) >= MANY else own[0]
        return own * torch.tensor([shape.zoom / shape.unit] * 2 + [1])

    def body(self, shape: Shape, side: int) -> Float[Tensor, "side side"]:
        """How often each working pixel about the class's centre is object."""
        frames = self.frames(shape)
        mattes = sample_frames(
            shape.crops.matte, torch.arange(len(frames)), frames, grid(side, side)
        )
        return mattes.mean(0).view(side, side)

    def traces(self, shape: Shape, side: int) -> Float[Tensor, "side side"]:
        """Marks of the working pixels about the class's centre where any example has an edge."""
        frames, crops = self.frames(shape), shape.crops
        layers = torch.cat([blurred(crops.images, shape.zoom / 3), crops.support], 1)
        seen = sample_frames(layers, torch.arange(len(frames)), frames, grid(side, side))
        seen = seen.unflatten(2, (side, side))
        steepness = ridges(seen[:, :-1]).norm(dim=1) * (seen[:, -1] > 0.5)
        return torch.any(steepness > 0.03 * crops.contrast[:, None, None], 0).float()

    def outline(self, shape: Shape) -> Float[Tensor, "directions 2"]:
        """The first example's farthest point in each direction, in the class's frame."""
        solid = shape.crops.filled[0].flatten()
        points = pixel_centres(shape.crops.matte)[solid >= solid.max() / 2]
        return farthest(transform_points(invert(self.frames(shape)[0]), points))

    @cached_property
    def window(self) -> tuple[int, int]:
        """It holds any class's object with a margin."""
        halves = torch.stack([self.outline(shape).abs().amax(0) for shape in self.shapes]).amax(0)
        columns, rows = (((2 * halves + 5) / 4).ceil().clamp_min(4) * 4).int().tolist()
        return rows, columns

    def placed(self, at: int, zoom: float) -> Iterator[tuple[list[int], Cutouts, Frames]]:
        """All of a class's examples in batches: their places in `items`, and the class's frames."""
        shape, members = self.shapes[at], self.members[self.classes[at]]
        tidy = self.rigid or len(members) < MANY
        known = self.frames(shape)
        for start in 0, *range(STUDIED, len(members), 512):
            end = start + (512 if start else STUDIED)
            crops = shape.cut(shape.items[start:end], zoom, tidy=tidy)
            scaled = crops.own_frames * torch.tensor([zoom, zoom, 1])
            if self.keeps_frames:
                frames = shape.standing(crops, zoom)
            elif start:
                centre = shape.near_symmetry[1] if self.rigid else torch.eye(2, 3)
                frames = compose(shape.align(crops, zoom)[0], centre)
            else:
                fine = shape.crops.own_frames * torch.tensor([shape.zoom, shape.zoom, 1])
                frames = compose(scaled, compose(invert(fine), known))
            yield members[start:end], crops, frames
