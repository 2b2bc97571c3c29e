"""From pixels to objects: parts vote, the judge looks again, edges are fitted, and rivals yield."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data.readers.scenes import Scenes
from partwhole.geometry import compose
from partwhole.geometry.frames import frame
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

    def search(self) -> Candidates:
        model, level, images = self.model, self.level, self.seen()
        wholes, _ = model.agreement(self.votes(images)[0])
        found = self._proposed(images, wholes)
        is_likely = (found.evidence > LEAST_EVIDENCE) & (
            found.upright > LEAST_UPRIGHT * model.config.rigid
        )
        found = found.where(is_likely | is_leading(found.image_of, found.merits, 1))
        found = (self._fitted if model.config.rigid else self._judged_again)(images, found)
        origin = frame(torch.tensor(self.corner), torch.tensor(0.0), level.step).to(images)
        frames = compose(origin, found.frames)
        (x, y), (left, top, right, bottom) = frames[..., 2].unbind(1), self.core
        is_own = (x >= left) & (x < right) & (y >= top) & (y < bottom)
        return found._replace(frames=frames).where(is_own)

    def votes(self, images: Tensor) -> tuple[Ballots, Tensor]:
        """The votes, and the frame of the part that cast each."""
        model, ballots, casters = self.model, [], []
        parts = model.parts(images, mirror=model.config.mirror)
        if model.config.rigid:  # Neighbours on an edge say much the same, so half of them speak.
            is_kept = (parts.frames[..., 2].sum(1).long() & 1).nonzero()[:, 0]
            parts = Framed(parts.image_of[is_kept], parts.frames[is_kept])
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
        """In the corrected frames. The two looks share the say."""
        second = self._judged(images, first.image_of, first.frames, first.support)
        classes = logs(first.classes).lerp(logs(second.classes), 0.5).softmax(1)
        return second._replace(classes=classes, odds=first.odds.lerp(second.odds, 0.6))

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
        model, step = self.model, self.level.fine_step
        owners, labels = (found.classes >= 0.1 * found.classes.amax(1, keepdim=True)).nonzero().T
        edges, zoom = model.catalogue.edges.flatten(0, 1), self.level.step / step
        fitting = Fitting(self.images(step), edges, zoom, model.task.backend)
        fitter, image_of = (
            Fitter(fitting, model.catalogue, model.voter.symmetry),
            found.image_of[owners],
        )
        frames, matches, claims = fitter(image_of, found.frames[owners], labels)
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
