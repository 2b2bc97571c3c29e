"""How the good pieces lie in their pictures, and so whether they need straightening."""

import math
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from scipy import ndimage
from torch import Tensor

from partwhole.data import Item, Source
from partwhole.data.collection import natural_order
from partwhole.data.readers.scenes import Scenes
from partwhole.data.source import spaced
from partwhole.geometry import transform_points
from partwhole.geometry.frames import Frames, angle_of, frame, scale_of
from partwhole.models.checker.cues import WAYS
from partwhole.models.finder import FinderConfig
from partwhole.models.finder.alignment import signature
from partwhole.models.finder.cutouts import MARGIN, blurred, border
from partwhole.models.finder.glances import Glance
from partwhole.models.finder.refusals import LEAST_CONTRAST
from partwhole.models.finder.shapes import STUDIED
from partwhole.models.finder.study import Study
from partwhole.tasks.find.searching import CORNERS

CLASSES = ("piece",)
PARTS_ACROSS, WINDOW_MARGIN = 22, 0.11
ONE_THING, GAIN, ASTRAY, SIZES_DIFFER = 0.7, 0.6, 0.4, 1.12
"""The least correlation of pieces laid on each other, the share of their difference that this may
leave, and the least share of pairs that must lie apart."""


def as_items(images: Float[Tensor, "batch channels height width"]) -> list[Item]:
    pictures = Scenes.of(images, images.shape[1]).pixels.numpy()
    return [Item(at, each, CLASSES[0]) for at, each in enumerate(pictures)]


def on_ground(images: Tensor, marks: Bool[Tensor, "height width"]) -> Tensor:
    """With the marked pixels in the colour of each picture's border."""
    return images.where(~marks, border(images).median(2).values[..., None, None])


class Placement:
    """A study of a few good pictures, but for blank ones. The first by name gives the frame."""

    def __init__(self, train: Source, ignored: Tensor, finder: FinderConfig) -> None:
        by_name = sorted(range(len(train)), key=lambda at: natural_order(train.items[at].name))
        images = train.inputs(torch.tensor(by_name)[spaced(len(train), STUDIED)]).cpu()
        smooth = blurred(F.adaptive_avg_pool2d(images, 32), 1)
        is_blank = (smooth.amax((2, 3)) - smooth.amin((2, 3))).amax(1) < LEAST_CONTRAST
        self.images = images[~is_blank]
        self.ignored, self.finder = ignored.cpu(), finder

    @cached_property
    def fixed(self) -> Bool[Tensor, "height width"]:
        """The pieces of the mask that lie off the object, and so stay where they are."""
        if not self.ignored.any():
            return self.ignored
        glance = Glance.at(as_items(on_ground(self.images[:1], self.ignored))[0])
        solid = ndimage.binary_dilation(glance.crop.filled[0, 0].numpy() > 0.5)
        numbers, _ = ndimage.label(self.ignored.numpy())
        rows, columns = (
            (np.arange(side) / glance.step).astype(int) + MARGIN for side in numbers.shape
        )
        touched = np.unique(numbers[solid[rows][:, columns]])
        return self.ignored & torch.from_numpy(~np.isin(numbers, touched))

    @cached_property
    def study(self) -> Study:
        return Study(as_items(on_ground(self.images, self.fixed)), CLASSES, self.finder)

    @cached_property
    def frames(self) -> Frames:
        """From the first piece's box, in pixels and about its centre, to each picture."""
        shape = self.study.shapes[0]
        frames = shape.alignment[0]
        places = (frames[..., 2] - MARGIN) * shape.unit / shape.zoom
        return frame(places, angle_of(frames), scale_of(frames) / shape.zoom)

    @property
    def window(self) -> tuple[float, float]:
        """The height and width of the object's box, with a margin for what sticks out."""
        shape = self.study.shapes[0]
        width, height = (2 * shape.unit * shape.halves).tolist()
        margin = WINDOW_MARGIN * math.sqrt(width * height) * bool(shape.crops.has_ground[0])
        return height + 2 * margin, width + 2 * margin

    @property
    def needs_straightening(self) -> bool:
        """Whether the pictures show one thing, in places too far apart for its parts to meet."""
        if len(self.images) < 2:
            return False
        shape, count = self.study.shapes[0], len(self.images)
        boxes = shape.box.expand(count, 2, 3)
        standing = signature(shape.smooth, torch.arange(count), boxes, shape.points)
        aligned = signature(shape.smooth, torch.arange(count), shape.alignment[0], shape.points)
        before, after = (1 - rows @ rows.T for rows in (standing, aligned))
        corners = transform_points(
            self.frames, 2 * shape.unit * shape.halves * torch.tensor(CORNERS)
        )
        moved = (corners[:, None] - corners).norm(dim=3).amax(2)
        reach = WAYS["part"].reach * math.sqrt(self.images[0, 0].numel()) / PARTS_ACROSS
        is_astray = (moved > reach) & (after < 1 - ONE_THING) & (after < GAIN * before)
        return bool(is_astray.sum() > ASTRAY * count * (count - 1))

    @property
    def scales(self) -> tuple[float, float]:
        """The sizes that the pieces come in. Where they have one, another size is a fault."""
        sizes = scale_of(self.frames)
        low, high = sizes.quantile(torch.tensor([0.1, 0.9])).tolist()
        if self.finder.scales != (1, 1) or high < SIZES_DIFFER * low:
            return self.finder.scales
        return max(round(float(sizes.min()) / 1.1, 2), 0.2), min(
            round(float(sizes.max()) * 1.1, 2), 20
        )


def cells_for(height: float, width: float, detail: float) -> tuple[int, int]:
    """Rows and columns in these proportions, or as near as a long strip allows."""
    count = (PARTS_ACROSS * detail) ** 2
    rows = min(max(round(math.sqrt(count * height / width)), 2), round(count / 2))
    return rows, max(round(count / rows), 2)
