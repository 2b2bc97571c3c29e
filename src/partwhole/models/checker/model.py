"""The checker: from a picture to its parts, and from those to a heat map and a score."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Batch, Source
from partwhole.data.kinds.pieces import PieceKind
from partwhole.errors import DataError, RunError, SettingError
from partwhole.geometry.frames import Frames
from partwhole.models.base import Inference, Model, Task
from partwhole.models.checker import CheckerConfig
from partwhole.models.checker.cues import Features, size_as_stored
from partwhole.models.checker.encoders import Encoders, architecture_of
from partwhole.models.checker.examples import Examples, worst
from partwhole.models.checker.ignoring import read_ignored
from partwhole.models.checker.learning import learn
from partwhole.models.checker.placement import Placement, cells_for, on_ground
from partwhole.models.checker.straightening import Straightener
from partwhole.models.checker.surroundings import Surroundings, in_cells
from partwhole.models.finder.model import Finder
from partwhole.tasks.check import Check
from partwhole.tasks.check.inspecting import Inspected
from partwhole.tasks.passes import joined

NOT_FOUND, GREY, SHORTEST_SIDE = 3.0, 0.5, 8


class Seen(NamedTuple):
    """Pictures as the checker sees them. The last three are only where it straightens."""

    views: Float[Tensor, "batch channels height width"]
    poses: Frames | None = None
    are_found: Tensor | None = None
    ground: Tensor | None = None


class Checker(Model):
    reads, tasks = (PieceKind,), (Check,)
    score_meaning = (
        "A score is how unlike good pieces the worst parts are. A good one scores about 1."
    )

    ignored: Tensor
    """[height, width]: the user's mask."""
    fixed: Tensor
    """The pieces of it that stay put while the object is straightened."""
    hidden: Tensor
    """The mask as it lies over a view."""
    margin: Tensor
    """How many times higher good pieces score once the camera has drifted a little."""
    good_scores: Tensor
    """Of each training picture, against the others."""
    good_keys: Tensor
    """[pictures, 3]: a hash of each one's file, its number among the examples or -1, and whether
    it is the first of its copies."""

    def __init__(self, config: CheckerConfig, task: Task) -> None:
        super().__init__(config, task)
        self.encoders = Encoders(config)
        self.examples = Examples(cells := self.encoders.cells, self.encoders.widths, task.backend)
        self.straightener = self.surroundings = None
        if config.straighten:
            self.straightener = Straightener(config.finder, task, cells, self.encoders.patch)
            self.straightener.finder.memory = self.memory
            self.surroundings = Surroundings(task.image_shape, cells)
        for name in "ignored", "fixed":
            self.register_buffer(name, torch.zeros(task.image_shape[1:], dtype=torch.bool))
        self.register_buffer("hidden", torch.zeros(self.encoders.size, dtype=torch.bool))
        self.register_buffer("margin", torch.tensor(1.0))
        self.register_buffer("good_scores", torch.ones(1))
        self.register_buffer("good_keys", torch.ones(1, 3, dtype=torch.long))
        size_as_stored(self, "good_scores", "good_keys")

    @classmethod
    def adapt(cls, config: CheckerConfig, task: Any) -> CheckerConfig:
        channels, height, width = task.image_shape
        if channels not in (1, 3):
            raise DataError(
                f"The checker takes grey or colour pictures, and these are {task.kind}."
            )
        if min(height, width) < SHORTEST_SIDE:
            raise DataError(
                f"The checker needs {SHORTEST_SIDE} pixels a side, and these are {task.kind}."
            )
        ignored = read_ignored(config.ignore, task.image_shape[1:])
        if config.ignore:
            config = replace(config, ignore=str(mask := Path(config.ignore).expanduser().resolve()))
            files = (item.content for item in task.good.items if isinstance(item.content, Path))
            if any(map(mask.samefile, files)):
                raise SettingError(
                    f"The mask {mask.name} lies among the good pictures. Move it out."
                )
        config = replace(config, architecture=architecture_of(config))
        placement, finder = Placement(task.good, ignored, config.finder), config.finder
        straighten = (
            placement.needs_straightening if config.straighten is None else config.straighten
        )
        if straighten and not len(placement.images):
            raise DataError("The good pictures are blank, so there is nothing to straighten.")
        if straighten:
            height, width = placement.window
            finder = Finder.sized(replace(finder, scales=placement.scales), placement.study)
        cells = config.cells or cells_for(height, width, config.detail)
        return replace(config, straighten=straighten, cells=cells, finder=finder)

    def fetch(self) -> None:
        """Take in what a run then holds: the encoders' weights, and the mask."""
        self.encoders.fetch(self.config)
        self.ignored.copy_(read_ignored(self.config.ignore, self.task.image_shape[1:]))

    def prepare(self, train: Source) -> None:
        masks = self.ignored[None, None].float()
        if self.straightener:
            placement = Placement(train, self.ignored, self.config.finder)
            self.straightener.prepare(placement)
            self.fixed.copy_(placement.fixed)
            masks = self.straightener.view(masks * ~self.fixed, self.straightener.box)
        self.hidden.copy_(F.adaptive_max_pool2d(masks, self.hidden.shape)[0, 0] > 0.1)
        covered = F.adaptive_avg_pool2d(self.hidden[None].float(), self.encoders.cells)[0]
        self.examples.is_checked.copy_((covered < 0.9) | (covered == covered.min()))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert self.straightener
        return self.straightener.loss(batch, progress)

    def see(self, images: Tensor) -> Seen:
        if not (self.straightener and self.surroundings):
            return Seen(F.interpolate(images, self.hidden.shape, mode="bilinear", antialias=True))
        rows = []
        images = on_ground(images, self.fixed) if self.config.ignore else images
        for image in images.detach().split(1):
            with torch.no_grad():
                pose, is_found = self.straightener.pose(image)
            view, ground = self.straightener.view(image, pose), self.surroundings.seen(image, pose)
            rows.append((view, pose[None], torch.tensor([is_found], device=pose.device), ground))
        return Seen._make(joined(rows))

    def features(self, views: Tensor) -> Features:
        features: Features = self.encoders(views.where(~self.hidden, GREY))
        return features

    def inspect(
        self, images: Tensor, *, barred: Tensor | None = None, with_bag: bool = False
    ) -> Inspected:
        """`barred` marks the examples that each image is not to be compared with."""
        seen = self.see(images)
        parts = self.examples.described(self.features(seen.views))
        distances = self.examples(parts, barred)
        heat = self.examples.heat(distances.maps)
        ground = self.surroundings(seen.ground) if self.surroundings else None
        return Inspected(
            self.overall(worst(heat), seen),
            *(heat, ground, seen.poses, distances.nearest, parts[0].mean((1, 2))),
            worst(self.examples.anywhere(parts, distances.shortlist)) if with_bag else None,
        )

    def overall(self, scores: Tensor, seen: Seen) -> Tensor:
        """The objects' own scores, raised by what lies around them, or by their absence."""
        if not self.surroundings or seen.are_found is None:
            return scores
        strays: Tensor = self.surroundings(seen.ground).amax((1, 2))
        return scores.maximum(strays).maximum(NOT_FOUND * ~seen.are_found)

    @torch.no_grad()
    def infer(self, inputs: Tensor) -> Inference:
        inspected = self.inspect(inputs)
        return Inference(inspected.scores[:, None], inspected.embedding)

    def heat_maps(
        self, inspected: Inspected, size: tuple[int, int]
    ) -> Float[Tensor, "batch height width"]:
        """Over the whole picture as it came, in so many rows and columns."""

        def stretched(maps: Tensor) -> Tensor:
            return F.interpolate(maps[:, None], size, mode="bilinear")[:, 0]

        if inspected.poses is None or inspected.ground is None:
            return stretched(inspected.heat)
        places = torch.stack(
            [in_cells(p, size, self.task.image_shape[1:]) for p in inspected.poses]
        )
        places = 2 * places / places.new_tensor(self.encoders.cells[::-1])
        heat = F.grid_sample(inspected.heat[:, None], places, "bilinear", "border", False)[:, 0]
        return heat.where(places.abs().amax(3) <= 1, stretched(inspected.ground))

    def require_exportable(self) -> None:
        if self.straightener:
            raise RunError(
                "This checker straightens each piece, and that cannot be exported: the finder's "
                "search depends on each image, and ONNX has no form for it. Nothing was written.\n"
                "Use `partwhole predict`. Or hold the pieces in one position, and train on that."
            )

    def learn(self, train: Source) -> None:
        learn(self, train)
