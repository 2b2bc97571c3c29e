"""Making up scenes from the examples, in which the class and frame of everything are known."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.data.readers.scenes import read_scene
from partwhole.geometry import compose, invert
from partwhole.geometry.frames import Frames, frame, grid, scale_of
from partwhole.models.finder import props
from partwhole.models.finder.cast import NOTHING, Cast
from partwhole.models.finder.cutouts import blurred
from partwhole.models.finder.props import chance, uniform
from partwhole.models.finder.shapes import MANY
from partwhole.models.finder.study import Study
from partwhole.ops import sample_frames

UNDER, MAIN, OVER = range(3)
SCALE_REACH = 0.3
"""The logarithm of how far from its example's size the networks learn to see an object."""
GROUNDS, GROUND_SIDE, WARPS, FIELDS = 48, 128, 32, 64


class Style(NamedTuple):
    filled: tuple[float, float, float]
    """The chance that each layer holds anything."""
    real: tuple[float, float, float]
    """The chance that this is an object."""
    apart: tuple[float, float]
    """How far others lie from the main thing, as a share of an object's size."""
    textured: float
    cut: float
    """The shares of scenes that have a textured ground, and that end early."""
    shine: float
    """How much the light on a thing varies."""
    bend: float
    slack: float
    """How far a thing is warped, as a share of its size, and how far stretched."""

    @classmethod
    def of(cls, study: Study) -> "Style":
        if study.rigid:
            return cls(
                (0.45, 0.97, 0.55), (0.45, 0.78, 0.3), (0.25, 0.9), 0.6, 0.15, 1, 0.008, 0.025
            )
        # The fewer the examples, the more of their variety has to be made up.
        freedom = min(max((20 * len(study.classes) / len(study.items)) ** 0.4, 0.45), 1)
        layers = (0.3, 0.99, 0.2), (0.8, 0.82, 0.75), (0.5, 0.8)
        return cls(*layers, 0.3, 0.1, 0.5, freedom / 16, 0.13 * freedom)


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

    def __init__(self, study: Study, zoom: float = 1.0, most_props: int = 6000) -> None:
        self.study, self.zoom, self.style = study, zoom, Style.of(study)
        self.size = max(study.window) - 6
        self.side = round(zoom * 8 * round((self.size + 14) / 8))
        fineness = max(zoom, min(1.4, *(shape.zoom for shape in study.shapes)))
        self.cast = Cast(study, fineness, most_props)
        self.textures = props.textures(GROUNDS, GROUND_SIDE, self.cast.channels)
        self.places, self.points = self._places(), self._points()
        self.lights, self.glosses = (props.waves(FIELDS, self.side, cells) for cells in (2, 8))
        self.grain = torch.randn(FIELDS, self.cast.channels, self.side, self.side)

    def _places(self) -> Float[Tensor, "places channels side side"] | None:
        """Patches of the background pictures, to stand scenes on."""
        patches, items = [], self.study.backgrounds[:MANY]
        for item in items:
            for unit in sorted(set(self.study.units)):
                scene = read_scene(item, self.cast.channels, unit)
                room = torch.tensor([scene.width, scene.height]) - GROUND_SIDE * unit
                fitting = math.ceil((room / unit / GROUND_SIDE + 1).prod())
                shares = torch.rand(min(fitting, 2 * MANY // len(items)), 2).where(room > 0, 0.5)
                for left, top in (shares * room).tolist():
                    patches.append(scene.level(unit, (GROUND_SIDE, GROUND_SIDE), (left, top)))
        return torch.cat(patches) if patches else None

    def _points(self) -> Float[Tensor, "warps points 2"]:
        """The scene's pixels, in working pixels from its centre, bent more and more."""
        bends = torch.cat([props.waves(WARPS, self.side, 4) for _ in "xy"], 1).flatten(2).mT
        amounts = torch.linspace(0, self.size * self.style.bend, WARPS)
        return grid(self.side, self.side) / self.zoom + amounts[:, None, None] * bends

    def scenes(self, examples: Tensor, *, alone: bool = False) -> Staged:
        """Most have their example as the main thing. If `alone`, nothing else is an object."""
        cast, count = self.cast, len(examples)
        rows = cast.some_examples(3 * count).view(count, 3)
        rows[:, MAIN] = examples = examples.where(cast.labels[examples] >= 0, rows[:, MAIN])
        is_there = torch.rand(count, 3) < torch.tensor(self.style.filled)
        is_real = torch.rand(count, 3) < torch.tensor(self.style.real)
        is_real[:, [UNDER, OVER]] &= not alone
        labels = cast.labels[rows].where(is_real & is_there, NOTHING)
        others = torch.randint(cast.first_prop, len(cast.sprites), rows.shape)
        others[:, OVER] = torch.randint(cast.first_prop, cast.first_fake, (count,))
        rows += len(cast.labels) * torch.randint(cast.variants, rows.shape)
        rows, frames = rows.where(is_real, others), self._frames(is_real)
        layers = self._layers(rows, frames, is_there)
        images, shown = self._ground(examples), layers[:, :, -1].clone()
        for layer in layers.unbind(1):
            images = layer[:, :-1].addcmul(images, 1 - layer[:, -1:])
        shown[:, :OVER] *= 1 - layers[:, OVER:, -1]
        shown[:, UNDER] *= 1 - layers[:, MAIN, -1]
        images, shown = (each.unflatten(2, (self.side, -1)) for each in (images, shown))
        self._cut(images := self._photographed(images, examples), shown)
        areas = cast.areas[rows] * (self.zoom * scale_of(frames)) ** 2
        centre = frame(torch.full((2,), self.side / 2), torch.tensor(0.0), self.zoom)
        visible = shown.sum((2, 3)) / (areas + 1e-6)
        return Staged(images, labels, compose(centre, frames), visible, shown)

    def _frames(self, is_real: Tensor) -> Frames:
        shape = is_real.shape
        reach = self.size * uniform(*self.style.apart, *shape)
        reach[:, MAIN] = uniform(0, 3, len(reach))
        if self.study.rigid:  # What lies on top often hides a good deal.
            reach[:, OVER] = reach[:, OVER].minimum(self.size * uniform(0.3, 0.8, len(reach)))
        bearings, angles = uniform(0, 2 * math.pi, 2, *shape)
        logs = uniform(-SCALE_REACH, SCALE_REACH, *shape)
        logs = logs.where(chance(0.6, *shape), 0.07 * torch.randn(shape))
        logs += ~is_real * chance(0.4, *shape) * uniform(-0.4, 0.4, *shape)
        return frame(torch.view_as_real(torch.polar(reach, bearings)), angles, logs.exp())

    def _layers(self, rows: Tensor, frames: Frames, is_there: Tensor) -> Tensor:
        """[scenes, 3, channels + 1, pixels], each a little out of shape, and in its own light."""
        cast, style, count = self.cast, self.style, int(is_there.sum())
        own = frame(torch.full((count, 2), cast.side / 2), torch.zeros(count), cast.zoom)
        own[..., :2] += cast.zoom * style.slack * torch.randn(count, 2, 2).triu()
        inverse = compose(own, invert(frames[is_there]))
        sprites, warps = cast.sprites[rows[is_there]].float(), torch.randint(WARPS, (count,))
        drawn = sample_frames(sprites, torch.arange(count), inverse, self.points, warps)
        paint, opacity = drawn[:, :-1], drawn[:, -1:]
        paint *= 1 + style.shine * _field(self.lights, count, 0.2, 0.18).flatten(2)
        if self.study.rigid:  # Highlights come and go on shiny things.
            gloss = _field(self.glosses, count, 0.7, 0.5).flatten(2)
            paint.addcmul_(paint * (opacity - paint), gloss)
        layers = drawn.new_zeros(*rows.shape, *drawn.shape[1:])
        layers[is_there] = drawn
        return layers

    def _ground(self, examples: Tensor) -> Float[Tensor, "scenes channels pixels"]:
        """The example's own, or any other colour on which it would show, with some texture."""
        cast, count = self.cast, len(examples)
        other = torch.rand(count, cast.channels).lerp(torch.rand(count, 1), 0.6)
        gaps = (other - cast.paints(examples)).abs().amax(1, keepdim=True)
        is_other = (gaps > 0.2) & chance(0 if self.study.polarity else 0.45, count, 1)
        depth = 0.3 * gaps.where(is_other, 0.8 * cast.contrasts[examples, None])
        depth *= torch.rand(count, 1) ** 2 * chance(self.style.textured, count, 1)
        ground = other.where(is_other, cast.grounds[examples])[..., None]
        ground = ground.addcmul(depth[..., None], self._views(self.textures, count, 0.5))
        if self.places is not None:
            ground = self._views(self.places, count, 0.8).where(chance(0.35, count, 1, 1), ground)
        return ground.clamp(0, 1)

    def _views(self, pictures: Tensor, count: int, least_scale: float) -> Tensor:
        places = GROUND_SIDE * uniform(0.35, 0.65, count, 2)
        views = frame(places, uniform(0, 2 * math.pi, count), uniform(least_scale, 1.2, count))
        return sample_frames(
            pictures, torch.randint(len(pictures), (count,)), views, self.points[0]
        )

    def _photographed(self, images: Tensor, examples: Tensor) -> Tensor:
        """Softer or harder, in uneven and tinted light, and with grain."""
        count, channels = images.shape[:2]
        each, is_free = (count, 1, 1, 1), not self.study.needs_colour
        images = images.lerp(blurred(images, self.zoom), uniform(-0.6, 0.7, *each)).clamp_(0, 1)
        images.addcmul_(images * (1 - images), uniform(-0.8, 0.8, *each))
        tint = 1 + (0.1 if is_free else 0.045) * torch.randn(count, channels, 1, 1)
        images *= (0.85 + _field(self.lights, count, 0.15, 0.35)) * tint
        noise = 0.07 * self.cast.contrasts[examples].view(each) * torch.rand(each) ** 3
        images.addcmul_(self.grain[torch.randint(FIELDS, (count,))], noise).clamp_(0, 1)
        if channels > 1 and is_free:
            images = images.mean(1, keepdim=True).where(chance(0.1, *each), images)
        return images

    def _cut(self, images: Tensor, shown: Tensor) -> None:
        """Some scenes end early. Beyond its border an image continues as it ends."""
        count = math.ceil(self.style.cut * len(images))
        ends = (self.side / 2 + self.zoom * self.size * uniform(-0.15, 0.6, count)).long()
        for at, end in zip(torch.randperm(len(images)).tolist(), ends.tolist(), strict=False):
            images[at, ..., end:] = images[at, ..., end - 1 : end]
            shown[at, ..., end:] = 0


def _field(fields: Tensor, count: int, ripple: float, level: float) -> Tensor:
    """Some of the `fields`, each weighted by up to `ripple` and moved by up to `level`."""
    picked = fields[torch.randint(len(fields), (count,))] * uniform(0, ripple, count, 1, 1, 1)
    return picked.add_(uniform(-level, level, count, 1, 1, 1))
