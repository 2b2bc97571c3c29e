"""The convolutions that suit some data. Capsule models and their baseline share them."""

from partwhole.models.base import Task
from partwhole.nn import Stem
from partwhole.nn.stem import halvings


def default_stem(task: Task) -> str:
    """Signals end at 20 to 40 positions. Several objects in one image need more depth."""
    _, height, width = task.image_shape
    if task.grid.is_line:
        halved = ["9/2x16"] * ((width - 1) // 320).bit_length()
        return ",".join([*halved, "9/2x32,7/2x48,5/2x64"])
    blocks = "3x32p,3x48,3/2x64" + ",3x64,3x64" * ((task.labels_each or 1) > 1)
    return ",".join([*halvings(height, width), blocks])


def feature_size(stem: Stem, task: Task, least: int = 1) -> tuple[int, int]:
    """The height and width of the stem's map, once it is known to have `least` positions a side."""
    _, height, width = task.image_shape
    size = stem.output_size(height, width)
    if min(size[task.grid.is_line :]) < least:
        raise task.grid.too_small(stem.least_side(least))
    return size
