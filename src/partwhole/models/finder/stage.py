"""Making up scenes from the examples, in which the class and frame of everything are known."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.data.readers.scenes import read_scene
from partwhole.geometry import compose, invert
from partwhole.geometry.frames import Frames, frame, grid, scale_of
from partwhole.models.finder import props
from partwhole.models.finder.cutouts import Cutouts, blurred, cut_out
from partwhole.models.finder.glances import read_crop
from partwhole.models.finder.props import Sprites, chance, uniform
from partwhole.models.finder.shapes import MANY, Shape
from partwhole.models.finder.study import Study
from partwhole.ops import sample_frames

NOTHING = -1
UNDER, MAIN, OVER = range(3)
LAYERS_OF_RIGID = (0.5, 0.97, 0.5), (0.45, 0.78, 0.35)
LAYERS_OF_VARIED = (0.3, 0.99, 0.2), (0.8, 0.82, 0.75)
"""The chance that each layer holds anything, and that this is an object."""
SCALE_REACH = 0.3
"""The logarithm of how far from its example's size the networks learn to see an object."""
HANDED, UNHANDED = 0.8, 0.88
"""Less like its mirror image than the first, that is a fake. More than the second, it serves."""
GROUNDS, GROUND_SIDE, WARPS = 48, 128, 32


class Staged(NamedTuple):
    """Each scene has three layers: one under its main thing, that thing, and one over it."""

    images: Float[Tensor, "scenes channels side side"]
    labels: Int[Tensor, "scenes 3"]
    frames: Float[Tensor, "scenes 3 2 3"]
    visible: Float[Tensor, "scenes 3"]
    shown: Float[Tensor, "scenes 3 side side"]
    """How much of each pixel each layer has."""


class Stage:
    """Scenes have `zoom` pixels to a working pixel. Sprites are finer, where they can be."""

    def __init__(self, study: Study, zoom: float = 1.0, props_wanted: int = 6000) -> None:
        self.study, self.zoom, self.channels = study, zoom, 3 if study.colour else 1
        self.size = max(study.window) - 6
        self.side = round(zoom * 8 * round((self.size + 14) / 8))
        self.fineness = max(zoom, min(1.4, *(shape.zoom for shape in study.shapes)))
        self.canvas = 2 * math.ceil(self.fineness * (max(study.window) + 2) / 2)
        self._cast()
        count = min(max(2 * len(study.items), 384), props_wanted)
        self._add_props(count)
        self.areas = self.sprites[:, -1].sum((1, 2), dtype=torch.float32) / self.fineness**2
        self.grounds = props.textures(GROUNDS, GROUND_SIDE, self.channels)
        self.places = self._places()
        self.points = self._points()
        self.fields = props.waves(64, self.side, 2)
        self.glosses = props.waves(64, self.side, 8)
        self.grain = torch.randn(64, self.channels, self.side, self.side)

    def _sprites(self, crops: Cutouts, frames: Frames) -> Sprites:
        layers = torch.cat(
            [crops.ink + crops.matte * crops.ground[..., None, None], crops.matte], 1
        )
        points = grid(self.canvas, self.canvas) / self.fineness
        samples = sample_frames(layers, torch.arange(len(frames)), frames, points)
        return F.pad(samples.unflatten(2, (self.canvas, -1))[..., 1:-1, 1:-1], (1, 1, 1, 1))

    def _cast(self) -> None:
        """A sprite of each example, and several where they are few."""
        study, count = self.study, len(self.study.items)
        self.variants = 3 if study.rigid and count < 10 * MANY else 1
        shape = self.variants, count, self.channels + 1, self.canvas, self.canvas
        sprites = torch.zeros(shape, dtype=torch.half)
        self.labels, self.own_grounds = (
            torch.full((count,), NOTHING),
            torch.zeros(count, self.channels),
        )
        self.contrasts = torch.ones(count)
        for label in range(len(study.classes)):
            for places, crops, frames in study.placed(label, self.fineness):
                variants = self._variants(study.shapes[label], crops, frames)
                for rows, variant in zip(sprites, variants, strict=False):
                    rows[places] = variant.half()
                self.labels[places], self.own_grounds[places] = label, crops.ground
                self.contrasts[places] = crops.contrast
        self.sprites, self.examples = sprites.flatten(0, 1), (self.labels >= 0).nonzero()[:, 0]

    def _variants(self, shape: Shape, crops: Cutouts, frames: Frames) -> Iterator[Sprites]:
        """As it was cut out; otherwise; and lit from the other side, where a mirror does that."""
        yield self._sprites(crops, frames)
        yield self._sprites(_otherwise(crops, self.fineness), frames)
        is_unhanded = shape.mirror_likeness > UNHANDED
        yield self._sprites(crops, compose(frames, shape.mirror_step) if is_unhanded else frames)

    def _some_examples(self, count: int) -> Tensor:
        return self.examples[torch.randint(len(self.examples), (count,))]

    def _paints(self, examples: Tensor) -> Float[Tensor, "examples channels"]:
        totals = self.sprites[examples].sum((2, 3), dtype=torch.float32)
        return totals[:, :-1] / totals[:, -1:].clamp_min(1e-6)

    def _add_props(self, count: int) -> None:
        """Clutter, and then fakes: things that are made of an object's own parts."""
        clutter, fakes = [], []
        for some in self._some_examples(count).split(512):
            others = torch.rand(len(some), self.channels).lerp(torch.rand(len(some), 1), 0.3)
            paints = self._paints(some).where(chance(0.4, len(some), 1), others)
            clutter.append(props.clutter(len(some), self.canvas, paints).half())
            fakes += [each.half() for each in self._fakes(some)]
        if len(unwanted := self._unwanted()):
            fakes.append(
                unwanted[torch.arange(max(count // 2, len(unwanted))) % len(unwanted)].half()
            )
        self.first_prop, self.first_fake = len(self.sprites), len(self.sprites) + count
        self.sprites = torch.cat([self.sprites, *clutter, *fakes])

    def _fakes(self, examples: Tensor) -> Iterator[Sprites]:
        own = self.sprites[examples].float()
        yield props.if_changed(own, props.jumbled(own))
        if not self.study.rigid:
            return
        few = own[::4]
        yield props.stretched(few)
        yield props.if_changed(own[::2], props.bent(own[::2]))
        is_handed = torch.tensor([shape.mirror_likeness < HANDED for shape in self.study.shapes])
        is_handed[[at for pair in self.study.twins(mirror=True) for at in pair]] = False
        yield own[::2][is_handed[self.labels[examples[::2]]]].flip(2)
        if self.channels == 3:
            others = torch.cat([few[:, [1, 2, 0, 3]], few[:, [2, 0, 1, 3]]])
            paints = others[:, :3].sum((2, 3)) / others[:, 3:].sum((2, 3)).clamp_min(1e-6)
            yield others[torch.cdist(paints, self._paints(examples), p=math.inf).amin(1) > 0.12]

    def _unwanted(self) -> Sprites:
        """The background pictures that are about an object's size, as things."""
        sprites = [self.sprites[:0].float()]
        for item in self.study.backgrounds[:MANY]:
            crop = read_crop(item, self.channels)
            for unit in sorted(set(self.study.units)):
                if max(crop.height, crop.width) / unit < 2 * self.size:
                    cut = cut_out([crop], unit / self.fineness, zoom=self.fineness)
                    own = frame(cut.spread()[0], torch.zeros(1), self.fineness)
                    sprites.append(self._sprites(cut, own))
        return torch.cat(sprites)

    def _places(self) -> Float[Tensor, "places channels side side"] | None:
        """Patches of the background pictures, to stand scenes on."""
        patches, items = [], self.study.backgrounds[:MANY]
        for item in items:
            for unit in sorted(set(self.study.units)):
                scene = read_scene(item, self.channels, unit)
                room = torch.tensor([scene.width, scene.height]) - GROUND_SIDE * unit
                count = min(
                    math.ceil((room / unit / GROUND_SIDE + 1).prod()), 2 * MANY // len(items)
                )
                for share in torch.rand(count, 2).where(room > 0, 0.5):
                    left, top = (share * room).tolist()
                    patches.append(scene.level(unit, (GROUND_SIDE, GROUND_SIDE), (left, top)))
        return torch.cat(patches) if patches else None

    def _points(self) -> Float[Tensor, "warps points 2"]:
        """The scene's pixels, in working pixels from its centre, each time bent another way."""
        bends = torch.cat([props.waves(WARPS, self.side, 4) for _ in "xy"], 1).flatten(2).mT
        amounts = torch.linspace(
            0, self.size * (0.008 if self.study.rigid else self.freedom / 16), WARPS
        )
        return grid(self.side, self.side) / self.zoom + amounts[:, None, None] * bends

    @property
    def freedom(self) -> float:
        """How much of the ways in which things vary has to be made up, for want of examples."""
        return min(max((20 * len(self.study.classes) / len(self.examples)) ** 0.4, 0.45), 1)

    def scenes(self, examples: Tensor, *, alone: bool = False) -> Staged:
        """Most have their example as the main thing. If `alone`, nothing else is an object."""
        count, rigid = len(examples), self.study.rigid
        examples = examples.where(self.labels[examples] >= 0, self._some_examples(count))
        rows = self._some_examples(3 * count).view(count, 3)
        rows[:, MAIN] = examples
        there, real = map(torch.tensor, LAYERS_OF_RIGID if rigid else LAYERS_OF_VARIED)
        is_there = torch.rand(count, 3) < there
        is_real = torch.rand(count, 3) < (real * torch.tensor([0, 1, 0]) if alone else real)
        labels = self.labels[rows].where(is_real & is_there, NOTHING)
        rows = rows + len(self.labels) * torch.randint(self.variants, rows.shape)
        rows = rows.where(is_real, torch.randint(self.first_prop, len(self.sprites), rows.shape))
        # What lies on top is mostly clutter, so that pieces of an object seldom hide one.
        rows[:, OVER] = rows[:, OVER].where(
            is_real[:, OVER], torch.randint(self.first_prop, self.first_fake, (count,))
        )
        frames = self._frames(is_real)
        layers = self._layers(rows, frames, is_there)
        images, shown = self._ground(examples), layers[:, :, -1].clone()
        for layer in layers.unbind(1):
            images = layer[:, :-1].addcmul(images, 1 - layer[:, -1:])
        shown[:, :OVER] *= 1 - layers[:, OVER:, -1]
        shown[:, UNDER] *= 1 - layers[:, MAIN, -1]
        images = self._photographed(images.unflatten(2, (self.side, -1)), examples)
        shown = shown.unflatten(2, (self.side, -1))
        self._cut(images, shown)
        visible = shown.sum((2, 3)) / (
            self.areas[rows] * (self.zoom * scale_of(frames)) ** 2 + 1e-6
        )
        centre = frame(torch.full((2,), self.side / 2), torch.tensor(0.0), self.zoom)
        return Staged(images, labels, compose(centre, frames), visible, shown)

    def _frames(self, is_real: Tensor) -> Frames:
        shape = is_real.shape
        reach = self.size * uniform(*((0.25, 0.9) if self.study.rigid else (0.5, 0.8)), *shape)
        reach[:, MAIN] = uniform(0, 3, len(reach))
        bearings, angles = uniform(0, 2 * math.pi, 2, *shape)
        logs = uniform(-SCALE_REACH, SCALE_REACH, *shape).where(
            chance(0.6, *shape), 0.07 * torch.randn(shape)
        )
        logs = logs + ~is_real * chance(0.4, *shape) * uniform(-0.4, 0.4, *shape)
        return frame(torch.view_as_real(torch.polar(reach, bearings)), angles, logs.exp())

    def _layers(self, rows: Tensor, frames: Frames, is_there: Tensor) -> Tensor:
        """[scenes, 3, channels + 1, pixels], each a little out of shape, and in its own light."""
        count, rigid = int(is_there.sum()), self.study.rigid
        slack = 0.025 if rigid else 0.13 * self.freedom
        own = frame(torch.full((count, 2), self.canvas / 2), torch.zeros(count), self.fineness)
        own[..., :2] += self.fineness * slack * torch.randn(count, 2, 2).triu()
        warps, sprites = torch.randint(WARPS, (count,)), self.sprites[rows[is_there]].float()
        inverse = compose(own, invert(frames[is_there]))
        drawn = sample_frames(sprites, torch.arange(count), inverse, self.points, warps)
        light = self.fields[torch.randint(len(self.fields), (count,))].flatten(2)
        light = light * uniform(0, 0.2, count, 1, 1) + uniform(0.8, 1.15, count, 1, 1)
        paint, opacity = drawn[:, :-1], drawn[:, -1:]
        paint *= light if rigid else 0.5 + light / 2
        if rigid:  # Highlights come and go on shiny things.
            gloss = self.glosses[torch.randint(len(self.glosses), (count,))].flatten(2)
            gloss = gloss * uniform(0, 0.7, count, 1, 1) + uniform(-0.5, 0.5, count, 1, 1)
            paint.addcmul_(paint * (opacity - paint), gloss)
        layers = drawn.new_zeros(*rows.shape, *drawn.shape[1:])
        layers[is_there] = drawn
        return layers

    def _ground(self, examples: Tensor) -> Float[Tensor, "scenes channels pixels"]:
        """The example's own, or any other colour on which it would show, with some texture."""
        count, own, paints = len(examples), self.own_grounds[examples], self._paints(examples)
        other = torch.rand_like(own).lerp(torch.rand(count, 1), 0.6)
        gaps = (other - paints).abs().amax(1, keepdim=True)
        is_other = (gaps > 0.2) & chance(0.0 if self.study.polarity else 0.45, count, 1)
        contrasts = gaps.where(is_other, self.contrasts[examples, None] * 0.8)
        depth = (
            contrasts
            * uniform(0, 1, count, 1) ** 2
            * chance(0.6 if self.study.rigid else 0.3, count, 1)
        )
        view = frame(
            uniform(44, GROUND_SIDE - 44, count, 2), uniform(0, 7, count), uniform(0.5, 1.2, count)
        )
        pattern = sample_frames(
            self.grounds, torch.randint(GROUNDS, (count,)), view, self.points[0]
        )
        ground = other.where(is_other, own)[..., None].addcmul(0.3 * depth[..., None], pattern)
        if self.places is not None:
            view[..., :2] *= (uniform(0.8, 1.25, count) / scale_of(view))[:, None, None]
            which = torch.randint(len(self.places), (count,))
            ground = sample_frames(self.places, which, view, self.points[0]).where(
                chance(0.35, count, 1, 1), ground
            )
        return ground.clamp(0, 1)

    def _photographed(self, images: Tensor, examples: Tensor) -> Tensor:
        """Softer or harder, in uneven and tinted light, and with grain."""
        count = len(images)
        soft = blurred(images, self.zoom)
        images = images.lerp(soft, uniform(-0.6, 0.7, count, 1, 1, 1)).clamp(0, 1)
        bend = uniform(-0.7, 0.7, count, 1, 1, 1) * (1 if self.study.rigid else 1.4)
        images = images + bend * images * (1 - images)
        light = self.fields[torch.randint(len(self.fields), (count,))] * uniform(
            0, 0.15, count, 1, 1, 1
        )
        tint = 1 + 0.045 * torch.randn(count, self.channels, 1, 1)
        images = images * (light + uniform(0.5, 1.2, count, 1, 1, 1) * tint)
        noise = 0.07 * self.contrasts[examples].view(-1, 1, 1, 1) * torch.rand(count, 1, 1, 1) ** 3
        return images.addcmul_(self.grain[torch.randint(len(self.grain), (count,))], noise).clamp_(
            0, 1
        )

    def _cut(self, images: Tensor, shown: Tensor) -> None:
        """Some scenes end early. Beyond its border an image continues as it ends."""
        count = math.ceil(len(images) / 7)
        ends = (self.side / 2 + self.zoom * self.size * uniform(-0.15, 0.6, count)).long()
        for at, end in zip(torch.randperm(len(images)).tolist(), ends.tolist(), strict=False):
            images[at, ..., end:] = images[at, ..., end - 1 : end]
            shown[at, ..., end:] = 0


def _otherwise(crops: Cutouts, zoom: float) -> Cutouts:
    """Holes may be paint. A crop with no ground fades out, since its own border is no edge."""
    faded = (2 * blurred(crops.filled, 1.5 * zoom) - 1).relu()
    is_cut = crops.has_ground[:, None, None, None]
    return crops._replace(
        matte=crops.filled.where(is_cut, faded), support=crops.support.where(is_cut, faded)
    )
