"""From pixels to objects: parts vote, the judge looks again, edges are fitted, and rivals yield."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.readers.scenes import Scenes
from partwhole.geometry import compose, transform_points
from partwhole.geometry.frames import frame, mirrored
from partwhole.models.finder.candidates import Candidates, is_leading, joined, logs
from partwhole.models.finder.edges import Fitting
from partwhole.models.finder.fitting import Fitter
from partwhole.models.finder.shapes import zoom_at
from partwhole.nn.frames import Ballots, Framed

if TYPE_CHECKING:
    from partwhole.models.finder.model import Finder

TILE, SCALES_PER_LEVEL = 640, 1.58
PARTS_AT_ONCE, WHOLES_AT_ONCE = 2048, 256
LEAST_VOTE, LEAST_SUPPORT, ALWAYS_JUDGED = 0.03, 0.014, 3
EXACTING, CLEARLY_BETTER = 0.8, 0.1
SURE, GLANCES = 0.99, ((0.2, 0.92), (-0.2, 0.92), (0.0, 1.1))
"""Below that chance of its class, a candidate is also judged at these angles and scales."""
LEAST_EVIDENCE, LEAST_UPRIGHT = -2, 0.02


class Level(NamedTuple):
    """One resolution, and the classes that are sought at it."""

    unit: float
    scale: float
    allowed: Tensor

    @property
    def step(self) -> float:
        return self.unit * self.scale

    @property
    def fine_step(self) -> float:
        return round(self.step / zoom_at(self.step), 6)


def levels(units: Tensor, scales: tuple[float, float]) -> list[Level]:
    low, high = scales
    count = max(math.ceil(math.log(high / low, SCALES_PER_LEVEL)), 1)
    centres = [low * (high / low) ** ((n + 0.5) / count) for n in range(count)]
    return [Level(u, s, units == u) for u, s in product(units.unique().tolist(), centres)]


@dataclass(frozen=True)
class Tile:
    """A stretch of some scenes at one level. It answers for the objects centred in its `core`."""

    model: "Finder"
    scenes: Scenes
    level: Level
    corner: tuple[float, float]
    size: tuple[int, int]
    core: tuple[float, float, float, float]

    def images(self, step: float) -> Tensor:
        rows, columns = (max(round(n * self.level.step / step), 1) for n in self.size)
        images = self.scenes.level(step, (rows, columns), self.corner, self.model.task.backend)
        return images.to(self.level.allowed.device)

    def seen(self) -> Tensor:
        """As the networks take it."""
        return with_polarity(self.images(self.level.step), int(self.model.catalogue.polarity))

    @cached_property
    def fitter(self) -> Fitter:
        """Objects and their mirror images are fitted on the same finer pixels."""
        model, step = self.model, self.level.fine_step
        edges, zoom = model.catalogue.edges.flatten(0, 1), self.level.step / step
        fitting = Fitting(self.images(step), edges, zoom, model.task.backend)
        return Fitter(fitting, model.catalogue, model.voter.symmetry)

    def search(self) -> Candidates:
        model, level, images = self.model, self.level, self.seen()
        parts = self.parts(images)
        found = self._candidates(images, parts)
        if model.config.rigid and not model.config.mirror:
            found = joined([found, *self._mirror_images(images, parts, found)])
        origin = frame(torch.tensor(self.corner), torch.tensor(0.0), level.step).to(images)
        frames = compose(origin, found.frames)
        (x, y), (left, top, right, bottom) = frames[..., 2].unbind(1), self.core
        is_own = (x >= left) & (x < right) & (y >= top) & (y < bottom)
        return found._replace(frames=frames).where(is_own)

    def parts(self, images: Tensor) -> Framed:
        """Neighbours on a rigid thing's edge say much the same, so half of them are enough."""
        image_of, frames = self.model.parts(images, mirror=self.model.config.mirror)
        if self.model.config.rigid:
            kept = (frames[..., 2].sum(1).long() & 1).nonzero()[:, 0]
            return Framed(image_of[kept], frames[kept])
        return Framed(image_of, frames)

    def _candidates(self, images: Tensor, parts: Framed) -> Candidates:
        rigid = self.model.config.rigid
        found = self._proposed(images, self.model.agreement(self.votes(images, parts)[0])[0])
        is_likely = (found.evidence > LEAST_EVIDENCE) & (found.upright > LEAST_UPRIGHT * rigid)
        found = found.where(is_likely | is_leading(found.image_of, found.merits, 1))
        return self._fitted(images, found) if rigid else self._judged_again(images, found)

    def _mirror_images(self, images: Tensor, parts: Framed, found: Candidates) -> list[Candidates]:
        """One can pass for a half-hidden object, so it is sought near those, to explain them."""
        catalogue, labels = self.model.catalogue, found.labels
        outlines = transform_points(found.frames, catalogue.outlines[labels])
        is_doubted = (
            ((outlines > 0) & (outlines < images.new_tensor(self.size[::-1]))).flatten(1).all(1)
        )
        is_doubted &= ~catalogue.is_its_mirror_image[labels] & (
            catalogue.usual_match[labels] > EXACTING
        )
        is_doubted &= (
            (found.evidence > -1) & (found.matches[:, 0] < -0.03) & (found.matches[:, 1] > 0)
        )
        if not is_doubted.any():
            return []
        distances = torch.cdist(parts.frames[..., 2], found.frames[is_doubted][..., 2])
        is_near = distances < 0.8 * max(self.model.config.window)
        is_near = (is_near & (parts.image_of[:, None] == found.image_of[is_doubted])).any(1)
        others = self._candidates(
            images, Framed(parts.image_of[is_near], mirrored(parts.frames[is_near]))
        )
        others = others.where(others.matches[:, 0] > -CLEARLY_BETTER)
        return [others._replace(matches=others.matches - CLEARLY_BETTER)]

    def votes(self, images: Tensor, parts: Framed) -> tuple[Ballots, Tensor]:
        """The votes, and the frame of the part that cast each."""
        model, ballots, casters = self.model, [], []
        for some in map(Framed, *(values.split(PARTS_AT_ONCE) for values in parts)):
            said = model.voter.relations(model.rings(images, some))
            said = said._replace(classes=self._among_allowed(said.classes))
            votes, cast_by = model.voter.cast(said, some, LEAST_VOTE)
            ballots.append(votes)
            casters.append(some.frames[cast_by])
        return joined(ballots), torch.cat(casters)

    def _among_allowed(self, logits: Tensor) -> Tensor:
        return logits.masked_fill(~F.pad(self.level.allowed, (0, 1), value=True), -1e4)

    def _proposed(self, images: Tensor, wholes: Ballots) -> Candidates:
        share = 0.5 if self.model.config.rigid else 1
        support = wholes.weights / share / (wholes.classes @ self.model.catalogue.usual_parts)
        is_kept = (support > LEAST_SUPPORT) | is_leading(wholes.image_of, support, ALWAYS_JUDGED)
        kept = is_kept.nonzero()[:, 0]
        found = self._judged(images, wholes.image_of[kept], wholes.frames[kept], support[kept])
        return found._replace(
            classes=(logs(found.classes) + 0.4 * logs(wholes.classes[kept])).softmax(1)
        )

    def _judged_again(self, images: Tensor, first: Candidates) -> Candidates:
        """In the corrected frames. Where the class stays in doubt, it takes a few looks more."""
        second = self._judged(images, first.image_of, first.frames, first.support)
        views = logs(first.classes).lerp(logs(second.classes), 0.5)
        doubted = ((views.softmax(1).amax(1) < SURE) & (second.odds > 0)).nonzero()[:, 0]
        angles, scales = images.new_tensor(GLANCES).T
        nudges = frame(images.new_zeros(len(GLANCES), 2), angles, scales)
        frames = compose(second.frames[doubted, None], nudges).flatten(0, 1)
        each = doubted.repeat_interleave(len(GLANCES))
        others = self._judged(images, second.image_of[each], frames, second.support[each])
        views.index_add_(0, each, (logs(others.classes) - views[each]) / (2 * len(GLANCES)))
        return second._replace(classes=views.softmax(1), odds=first.odds.lerp(second.odds, 0.6))

    def _judged(
        self, images: Tensor, image_of: Tensor, frames: Tensor, support: Tensor
    ) -> Candidates:
        wholes = map(Framed, image_of.split(WHOLES_AT_ONCE), frames.split(WHOLES_AT_ONCE))
        said = joined([self.model.judge(images, some) for some in wholes])
        logits = self._among_allowed(said.classes)
        odds = logits[:, :-1].logsumexp(1) - logits[:, -1]
        return Candidates(
            *(image_of, said.corrected(frames), support, logits[:, :-1].softmax(1), odds),
            *(said.upright.sigmoid(), said.embedding, frames.new_empty(len(frames), 0)),
            frames.new_empty(len(frames), 0, 3),
        )

    def _fitted(self, images: Tensor, found: Candidates) -> Candidates:
        """Each likely class becomes a candidate of its own, in the frame that fits it best."""
        owners, labels = (found.classes >= 0.1 * found.classes.amax(1, keepdim=True)).nonzero().T
        image_of = found.image_of[owners]
        frames, matches, claims = self.fitter(image_of, found.frames[owners], labels)
        found = self._judged(images, image_of, frames, found.support[owners])
        own = F.one_hot(labels, found.classes.shape[1]).to(frames)
        odds = found.odds + (4 * (found.classes * own).sum(1)).clamp(1e-6, 1).log()
        classes = own.lerp(found.classes, 0.01)
        return found._replace(
            frames=frames, classes=classes, odds=odds, matches=matches, claims=claims
        )


def tiles(model: "Finder", scenes: Scenes, level: Level) -> Iterator[Tile]:
    margin = max(model.config.window) + 8

    def spans(length: float) -> Iterator[tuple[float, int, float, float]]:
        pixels = max(round(length / level.step), 1)
        count = math.ceil(max(pixels - 2 * margin, 1) / TILE)
        for n in range(count):
            low, high = n * pixels // count, (n + 1) * pixels // count
            start, end = max(low - margin, 0), min(high + margin, pixels)
            # Tiles overlap a little, so that no centre falls between two estimates of it.
            first, last = (low - 4 if n else -math.inf), (high + 4 if high < pixels else math.inf)
            yield math.floor(start * level.step), end - start, first * level.step, last * level.step

    for (y, rows, top, bottom), (x, columns, left, right) in product(
        spans(scenes.height), spans(scenes.width)
    ):
        yield Tile(model, scenes, level, (x, y), (rows, columns), (left, top, right, bottom))


def with_polarity(images: Tensor, polarity: int) -> Tensor:
    """Ink is the rarer shade nearby, and so the side to which the shades are skewed."""
    if not polarity:
        return images
    cells = max(images.shape[2] // 32, 1), max(images.shape[3] // 32, 1)
    first, second, third = (F.adaptive_avg_pool2d(images**n, cells) for n in (1, 2, 3))
    skews = (third - 3 * first * second + 2 * first**3) / (second - first**2 + 1e-3).sqrt()
    return images.where(polarity * skews.sum((1, 2, 3), keepdim=True) >= 0, 1 - images)
