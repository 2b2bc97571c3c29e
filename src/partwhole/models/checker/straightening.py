"""Finding how the object lies, and turning it back to lie as the first good one did."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.data import Batch
from partwhole.data.readers.scenes import Scenes
from partwhole.geometry import compose, transform_points
from partwhole.geometry.frames import Frames, grid, scale_of
from partwhole.models.checker.placement import CLASSES, Placement
from partwhole.models.finder import FinderConfig
from partwhole.models.finder.alignment import climb, signature
from partwhole.models.finder.cutouts import blurred
from partwhole.models.finder.model import Finder
from partwhole.tasks import Task
from partwhole.tasks.find import Find

SLACK, SPACING, EDGE_DEPTH = 1.1, 1.6, 6


class Straightener(nn.Module):
    """Its frames count in cells, about the window's centre, and lead to a picture's pixels."""

    box: Tensor
    """The frame in the first good picture."""
    template: Tensor

    def __init__(
        self, config: FinderConfig, task: Task, cells: tuple[int, int], patch: int
    ) -> None:
        super().__init__()
        self.cells, self.patch, self.scales = cells, patch, config.scales
        self.finder = Finder(config, Find(task.kind, CLASSES, task.backend))
        self.points = SPACING * grid(*(round(2 * side / SPACING) for side in cells))
        self.register_buffer("box", torch.eye(2, 3))
        self.register_buffer("template", torch.zeros(self.finder.channels * len(self.points)))

    def prepare(self, placement: Placement) -> None:
        self.finder.take(placement.study)
        cell = max(
            length / count for length, count in zip(placement.window, self.cells, strict=True)
        )
        self.box.copy_(placement.frames[0] * torch.tensor([cell, cell, 1]))
        first = Scenes.of(placement.images[:1], self.finder.channels)
        smooth, start, _ = self._smoothed(first, self.box.cpu())
        self.template.copy_(signature(smooth, torch.zeros(1).long(), start[None], self.points)[0])

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """The finder has examples of its own, whatever the batch holds."""
        assert self.finder.study
        own = batch.indices % len(self.finder.study.items)
        return self.finder.loss(batch._replace(indices=own), progress)

    def pose(self, image: Float[Tensor, "1 channels height width"]) -> tuple[Frames, bool]:
        """The frame, and whether the object was found. If not, it is where the first one lay.

        The finder follows single edges, such as a screw's thread, so correlation has the last word.
        """
        scenes, (low, high) = Scenes.of(image, self.finder.channels), self.scales
        found = self.finder.find(scenes, (low / SLACK, high * SLACK)).frames
        if not len(found):
            return self.box, False
        size = scale_of(found[0])
        sizes = torch.stack([size.clamp(low, high) / size] * 2 + [torch.ones_like(size)])
        centred = self.box - F.pad(
            self.box.new_tensor([[scenes.width], [scenes.height]]) / 2, (2, 0)
        )
        smooth, start, back = self._smoothed(scenes, compose(found[0] * sizes, centred).cpu())
        wanted = self.points, self.template.cpu(), 3 if low == high else 4
        frames, _ = climb(smooth, torch.zeros(1).long(), start[None, None], *wanted)
        return (frames[0, 0] * back).to(image.device), True

    def view(self, image: Tensor, pose: Frames) -> Float[Tensor, "1 channels rows columns"]:
        """The window, as the encoder takes it."""
        size, sides = (
            [self.patch * side for side in self.cells],
            image.new_tensor(image.shape[:1:-1]),
        )
        if (step := float(scale_of(pose)) / self.patch) > 1:
            smaller = [max(round(side / step), 1) for side in image.shape[2:]]
            image = F.interpolate(image, smaller, mode="bilinear", antialias=True)
        places = transform_points(pose, grid(*size).to(image) / self.patch) * 2 / sides - 1
        places = self._within(places, 2 * EDGE_DEPTH * max(step, 1) / sides)
        return F.grid_sample(image, places.view(1, *size, 2), "bicubic", "border", False)

    def _within(self, places: Tensor, depth: Tensor) -> Tensor:
        """Beyond the picture, its edge is read at scattered places. Streaks look like faults."""
        chances = torch.rand(places.shape, generator=torch.Generator().manual_seed(0)).to(places)
        scattered = places.clamp(depth / 2 - 1, 1 - depth / 2) + (chances - 0.5) * depth
        return places.where(places.abs().amax(1, keepdim=True) <= 1, scattered)

    def _smoothed(self, scenes: Scenes, pose: Frames) -> tuple[Tensor, Frames, Tensor]:
        """The picture without fine detail, the pose there in half cells, and the factors back."""
        half = float(scale_of(self.box)) / 2
        step = max(half / 2, 1)
        back = step * torch.tensor([2.0, 2, 1])
        return blurred(scenes.level(step), half / step), pose / back, back
