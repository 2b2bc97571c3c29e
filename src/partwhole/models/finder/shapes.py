"""A class's first few examples: laid on each other, turned, mirrored and traced."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import Item
from partwhole.geometry import compose, invert
from partwhole.geometry.frames import Frames, angle_of, frame, grid, mirrored, scale_of
from partwhole.models.finder.alignment import (
    ROUND_TURNS,
    TURNS,
    aligned,
    around,
    folds,
    pivot,
    signature,
    slopes,
)
from partwhole.models.finder.cutouts import Cutouts, blurred, cut_out
from partwhole.models.finder.edges import SPACINGS, Edges, Fitting, edges_of
from partwhole.models.finder.glances import principal_box, read_crop
from partwhole.nn.frames import edge_parts
from partwhole.ops import sample_frames

STUDIED, FITTED, MANY = 12, 4, 100
"""So many examples of a class are studied, and have their edges kept, and make it a large set."""
NEARLY_SYMMETRIC, SYMMETRIC, EXACT = 0.75, 0.96, 0.85


def zoom_at(unit: float) -> float:
    """Edges are fitted so many times more finely than the networks look."""
    return 1.0 if unit < 1.2 else unit if unit < 3 else 2.5


class Shape:
    """A class's first few examples, in the frame of the class, which counts in working pixels."""

    def __init__(self, items: Sequence[Item], unit: float, channels: int) -> None:
        self.items, self.unit, self.channels, self.zoom = items, unit, channels, zoom_at(unit)
        self.crops = self.cut(items[:STUDIED], self.zoom)
        box, halves = principal_box(self.crops.subset(slice(1)))
        self.halves, self.smooth = halves / self.zoom, blurred(self.crops.shades, self.zoom)
        self.box = box * torch.tensor([self.zoom, self.zoom, 1])
        columns, rows = (2 * (self.halves + 2) / 1.6).ceil().int().tolist()
        self.points = 1.6 * grid(rows, columns)
        self.first = torch.zeros(1, dtype=torch.long)
        self.wanted = signature(self.smooth, self.first, self.box[None], self.points)[0]

    def cut(self, items: Sequence[Item], zoom: float, *, tidy: bool = True) -> Cutouts:
        crops = [read_crop(item, self.channels) for item in items]
        return cut_out(crops, self.unit / zoom, zoom=zoom, tidy=tidy)

    def align(self, crops: Cutouts, zoom: float, *, mirror: bool = False) -> tuple[Frames, Tensor]:
        """The frame in which each crop lies as the first does in its box, and the correlation."""
        (centre,), (own,) = self.crops.subset(slice(1)).spread()
        centres, spreads = crops.spread()
        scales = (spreads.diagonal(dim1=1, dim2=2).sum(1) / own.trace()).sqrt()
        scales = scales.where(crops.has_ground & self.crops.has_ground[0], zoom / self.zoom)
        centres = frame(centres, torch.zeros(len(centres)), scales)
        box = compose(frame(-centre, torch.tensor(0.0)), self.box)
        centres = mirrored(centres) if mirror else centres
        # Correlation would rather match a long thing's thickness than its length. Mattes do not.
        free = 3 if crops.has_ground.all() and self.crops.has_ground[0] else 4
        return aligned(blurred(crops.shades, zoom), centres, box, self.points, self.wanted, free)

    def standing(self, crops: Cutouts, zoom: float) -> Frames:
        """Upright frames. A large set has put its objects in their places itself."""
        centres = crops.own_frames[..., 2] if len(self.items) >= MANY else crops.spread()[0]
        return frame(centres, torch.zeros(len(centres)), zoom)

    @cached_property
    def alignment(self) -> tuple[Frames, Tensor]:
        frames, likeness = self.align(self.crops, self.zoom)
        return torch.cat([self.box[None], frames[1:]]), likeness[1:]

    @property
    def usual_parts(self) -> float:
        """About how many parts lie on one object."""
        images = F.interpolate(
            self.crops.images, scale_factor=1 / self.zoom, mode="bilinear", antialias=True
        )
        image_of, frames = edge_parts(images, 0.04 * self.crops.contrast)
        own = sample_frames(self.crops.support, image_of, self.zoom * frames, torch.zeros(1, 2))
        return max(float(own.sum()) / len(images), 8)

    @property
    def turned(self) -> Tensor:
        """The cosine of the angle by which each other example lies turned from the first."""
        return (angle_of(self.alignment[0][1:]) - angle_of(self.box)).cos()

    @cached_property
    def near_symmetry(self) -> tuple[int, Frames]:
        """The symmetry that the networks see, and the step from the box to its centre."""
        centre = frame(pivot(self.smooth[:1], self.box, self.points), torch.tensor(0.0))
        frames = compose(compose(self.box, centre), around(TURNS))
        side = math.ceil(float(self.halves.norm()))
        points = 1.5 * grid(4 * side // 3 + 2, 4 * side // 3 + 2)
        seen = self.first.expand(TURNS), frames, points[points.norm(dim=1) <= side]
        shades = slopes(self.smooth, *seen)
        outlines = sample_frames(blurred(self.crops.filled[:1], self.zoom), *seen).flatten(1)
        moved = (outlines - outlines[0]).abs().amax(1) * self.crops.has_ground[0]
        symmetry = folds((shades @ shades[0] > NEARLY_SYMMETRIC) & (moved < 0.55))
        return symmetry, centre if symmetry != 1 else torch.eye(2, 3)

    @cached_property
    def frames(self) -> Frames:
        """Of the class in each example, where a class is rigid."""
        return compose(self.alignment[0], self.near_symmetry[1])

    @cached_property
    def fitting(self) -> tuple[Frames, Edges]:
        """The frames, made exact, and the edges of the first few."""
        edges = edges_of(self.crops.subset(slice(1)), self.frames[:1], self.zoom)
        each = torch.arange(len(self.frames))
        frames, matches = Fitting(self.crops.images, edges, self.zoom)(each, self.frames, 0 * each)
        frames = frames.where(((matches.mean(1) > 0.75) & (each > 0))[:, None, None], self.frames)
        return frames, edges_of(self.crops.subset(slice(FITTED)), frames[:FITTED], self.zoom)

    def keeps(self, other: "Shape", frames: Frames) -> Tensor:
        """The share of the first example's edges that are there in another's, near these frames."""
        edges, first = self.fitting[1][:1], self.first.expand(len(frames))
        _, own = Fitting(self.crops.images, edges, self.zoom)(
            self.first, self.frames[:1], self.first, ()
        )
        _, there = Fitting(other.crops.images, edges, self.zoom)(first, frames, first, SPACINGS[2:])
        return ((there > 0.4) & (own > 0.6)).sum(1) / (own > 0.6).sum().clamp_min(1)

    def lies_on(self, other: "Shape", *, mirror: bool) -> bool:
        """Whether all its edges are among the other's, at one size and with the same shades."""
        frames, likeness = self.align(other.crops.subset(slice(1)), other.zoom, mirror=mirror)
        is_opposite = self.crops.ink[0].sum() * other.crops.ink[0].sum() < 0
        if is_opposite or likeness < 0.97 or (scale_of(frames) / other.zoom).log().abs() > 0.05:
            return False
        folds, centre = self.near_symmetry
        turned = compose(compose(frames, centre), around(folds or ROUND_TURNS))
        return bool(self.keeps(other, turned).max() >= SYMMETRIC)

    @cached_property
    def symmetry(self) -> int:
        """The part of its near symmetry that holds in every detail."""
        near = self.near_symmetry[0]
        count = near or ROUND_TURNS
        alike = self.keeps(self, compose(self.frames[0], around(count))) >= SYMMETRIC
        if alike.all():
            return near
        folds = (n for n in range(2, count) if count % n == 0 and alike[:: count // n].all())
        return max(folds, default=1)

    @cached_property
    def reflection(self) -> Frames:
        """The frame in which the first example's mirror image is most like it."""
        frames, _ = self.align(self.crops.subset(slice(1)), self.zoom, mirror=True)
        return compose(frames, self.near_symmetry[1])

    @cached_property
    def mirror_likeness(self) -> float:
        """At a glance."""
        frames = torch.cat([self.frames[:1], self.reflection])
        own, other = slopes(self.smooth, self.first.expand(2), frames, self.points)
        return float(own @ other)

    @property
    def mirror_step(self) -> Frames:
        """From the class's frame to that in which its mirror image lies most like it."""
        return compose(invert(self.frames[0]), self.reflection[0])

    @cached_property
    def usual_match(self) -> float:
        """How well one example's edges lie on another. A lone one is taken to be nearly exact."""
        frames, edges = self.fitting
        image_of, example_of = (1 - torch.eye(len(frames), len(edges))).nonzero().T
        fitting = Fitting(self.crops.images, edges, self.zoom)
        matches = fitting(image_of, frames[image_of], example_of)[1].mean(1)
        return min(max(float(matches.quantile(0.7)), 0.55), EXACT) if len(matches) else EXACT

    @cached_property
    def is_its_mirror_image(self) -> bool:
        return bool(self.keeps(self, self.reflection) >= SYMMETRIC)
