"""New training images, made by placing objects on a canvas."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.data.collection import Item

Objects = Float[Tensor, "batch objects rows columns"]


def placed(
    objects: Objects, size: Sequence[int], generator: torch.Generator | None = None
) -> Objects:
    """Each object on a canvas of its own, at any whole-pixel place where it fits."""
    flat = objects.flatten(0, 1)
    down, across = (side - own for side, own in zip(size, flat.shape[1:], strict=True))
    windows = F.pad(flat, (across, across, down, down)).unfold(1, size[0], 1).unfold(2, size[1], 1)
    rows, columns = (
        torch.randint(n + 1, (len(flat),), generator=generator) for n in (down, across)
    )
    return torch.unflatten(windows[torch.arange(len(flat)), rows, columns], 0, objects.shape[:2])


def company(
    labels: Sequence[str], first: int, count: int, generator: torch.Generator | None
) -> list[int]:
    """`first`, and others at random until there are `count`, all of different classes."""
    chosen = {labels[first]: first}
    while len(chosen) < count:
        other = int(torch.randint(len(labels), (), generator=generator))
        chosen.setdefault(labels[other], other)
    return list(chosen.values())


class Stage:
    """Draws new training images from the objects of some items."""

    def __init__(self, items: Sequence[Item]) -> None:
        layers = [item.layers or () for item in items]
        self.count, self.size = len(layers[0]), np.asarray(items[0].content).shape
        # Each item's first object is its own. The others belong to other items too.
        pool = [own[0] for own in layers]
        if len({label for _, label in pool}) < self.count:
            pool += layers[0][1:]
        self.images, self.labels = [image for image, _ in pool], [label for _, label in pool]

    def draw(
        self, indices: Tensor, classes: Sequence[str]
    ) -> tuple[Objects, Int[Tensor, "batch objects"]]:
        """Each item's object with new partners at new places, and their classes in rising order."""
        numbers = {name: at for at, name in enumerate(classes)}
        casts = [
            sorted(
                (numbers.get(self.labels[at], 0), at)
                for at in company(self.labels, first, self.count, None)
            )
            for first in indices.tolist()
        ]
        objects = torch.from_numpy(
            np.array([[self.images[at] for _, at in cast] for cast in casts])
        )
        return placed(objects, self.size) / 255, torch.tensor(casts)[..., 0]
