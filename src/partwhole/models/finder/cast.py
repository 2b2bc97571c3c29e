"""All that a made-up scene can hold: a sprite of each example, clutter, and fakes."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.geometry import compose
from partwhole.geometry.frames import Frames, frame, grid
from partwhole.models.finder import props
from partwhole.models.finder.cutouts import Cutouts, blurred, cut_out
from partwhole.models.finder.glances import read_crop
from partwhole.models.finder.props import Sprites, chance
from partwhole.models.finder.shapes import MANY, Shape
from partwhole.models.finder.study import Study
from partwhole.ops import sample_frames

NOTHING = -1
HANDED, UNHANDED = 0.8, 0.88
"""Less like its mirror image than the first, that is a fake. More than the second, it serves."""


class Cast:
    """Sprites have `zoom` pixels to a working pixel, and their class's frame at their centre.

    They come in order: each variant of every item, then clutter, and then fakes.
    """

    def __init__(self, study: Study, zoom: float, most_props: int) -> None:
        self.study, self.zoom, self.channels = study, zoom, 3 if study.colour else 1
        self.side, count = 2 * math.ceil(zoom * (max(study.window) + 2) / 2), len(study.items)
        self.variants = 3 if study.rigid and count < 10 * MANY else 1
        self.labels, self.contrasts = torch.full((count,), NOTHING), torch.ones(count)
        self.grounds, self.shares = torch.zeros(count, self.channels), torch.zeros(count)
        """Drawn by these shares, each class comes up as often as any other."""
        self.sprites = self._examples()
        self.first_prop = len(self.sprites)
        self.first_fake = self.first_prop + min(max(2 * count, 384), most_props)
        self.sprites = torch.cat([self.sprites, *self._props(self.first_fake - self.first_prop)])
        self.areas = self.sprites[:, -1].sum((1, 2), dtype=torch.float32) / zoom**2

    def some_examples(self, count: int) -> Tensor:
        return self.shares.multinomial(count, replacement=True)

    def paints(self, examples: Tensor) -> Float[Tensor, "examples channels"]:
        return _mean_colours(self.sprites[examples])

    def _drawn(self, crops: Cutouts, frames: Frames) -> Sprites:
        paint = crops.ink + crops.matte * crops.ground[..., None, None]
        layers, points = torch.cat([paint, crops.matte], 1), grid(self.side, self.side) / self.zoom
        samples = sample_frames(layers, torch.arange(len(frames)), frames, points)
        return F.pad(samples.unflatten(2, (self.side, -1))[..., 1:-1, 1:-1], (1, 1, 1, 1)).half()

    def _examples(self) -> Sprites:
        size = self.variants, len(self.labels), self.channels + 1, self.side, self.side
        sprites = torch.zeros(size, dtype=torch.half)
        for label, shape in enumerate(self.study.shapes):
            for places, crops, frames in self.study.placed(label, self.zoom):
                for rows, drawn in zip(sprites, self._variants(shape, crops, frames), strict=False):
                    rows[places] = drawn
                self.labels[places], self.shares[places] = label, 1 / len(shape.items)
                self.grounds[places], self.contrasts[places] = crops.ground, crops.contrast
        return sprites.flatten(0, 1)

    def _variants(self, shape: Shape, crops: Cutouts, frames: Frames) -> Iterator[Sprites]:
        """As it was cut out; otherwise; and lit from the other side, where a mirror does that."""
        yield self._drawn(crops, frames)
        yield self._drawn(_otherwise(crops, self.zoom), frames)
        is_unhanded = shape.mirror_likeness > UNHANDED
        yield self._drawn(crops, compose(frames, shape.mirror_step) if is_unhanded else frames)

    def _props(self, count: int) -> list[Sprites]:
        clutter, fakes = [], []
        for some in self.some_examples(count).split(512):
            others = torch.rand(len(some), self.channels).lerp(torch.rand(len(some), 1), 0.3)
            paints = self.paints(some).where(chance(0.4, len(some), 1), others)
            clutter.append(props.clutter(len(some), self.side, paints).half())
            fakes += [each.half() for each in self._fakes(some)]
        if unwanted := [*self._unwanted()]:
            fakes += unwanted * math.ceil(count / 2 / len(unwanted))
        return clutter + fakes

    def _fakes(self, examples: Tensor) -> Iterator[Sprites]:
        """Things that are made of an object's own parts, and are not any class."""
        own = self.sprites[examples].float()
        yield props.if_changed(own, props.jumbled(own))
        if not self.study.rigid:
            return
        yield props.stretched(own[::4])
        yield props.if_changed(own[::2], props.bent(own[::2]))
        is_handed = torch.tensor([shape.mirror_likeness < HANDED for shape in self.study.shapes])
        is_handed[[at for pair in self.study.twins(mirror=True) for at in pair]] = False
        yield own[::2][is_handed[self.labels[examples[::2]]]].flip(2)
        if self.channels == 3:
            others = torch.cat([own[::4, [1, 2, 0, 3]], own[::4, [2, 0, 1, 3]]])
            gaps = torch.cdist(_mean_colours(others), _mean_colours(own), p=math.inf)
            yield others[gaps.amin(1) > 0.12]

    def _unwanted(self) -> Iterator[Sprites]:
        """The background pictures that are about an object's size, as things."""
        for item in self.study.backgrounds[: 10 * MANY]:
            crop = read_crop(item, self.channels)
            for unit in sorted(set(self.study.units)):
                if max(crop.height, crop.width) / unit < 2 * max(self.study.window):
                    cut = cut_out([crop], unit / self.zoom, zoom=self.zoom)
                    yield self._drawn(cut, frame(cut.spread()[0], torch.zeros(1), self.zoom))


def _mean_colours(sprites: Sprites) -> Float[Tensor, "sprites channels"]:
    totals = sprites.sum((2, 3), dtype=torch.float32)
    return totals[:, :-1] / totals[:, -1:].clamp_min(1e-6)


def _otherwise(crops: Cutouts, zoom: float) -> Cutouts:
    """Holes may be paint. A crop with no ground fades out, since its own border is no edge."""
    faded = (2 * blurred(crops.filled, 1.5 * zoom) - 1).relu()
    matte, support = (
        own.where(crops.has_ground[:, None, None, None], faded)
        for own in (crops.filled, crops.support)
    )
    return crops._replace(matte=matte, support=support)
