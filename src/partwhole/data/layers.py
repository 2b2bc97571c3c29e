"""Images that are made by placing objects on a canvas: shifted, warped and overlapping digits."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from partwhole.data.collection import Item, Part, label_fields
from partwhole.geometry import warp

Objects = Float[Tensor, "batch objects rows columns"]
VALIDATION_DIGITS = 3000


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


def _company(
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
                for at in _company(self.labels, first, self.count, None)
            )
            for first in indices.tolist()
        ]
        objects = torch.from_numpy(
            np.array([[self.images[at] for _, at in cast] for cast in casts])
        )
        return placed(objects, self.size) / 255, torch.tensor(casts)[..., 0]


def _by_part(digits: list[Item]) -> dict[Part, list[Item]]:
    """Validation takes the last training digits, so that no digit is in two parts."""
    train, test = ([item for item in digits if item.part == part] for part in ("train", "test"))
    held = min(VALIDATION_DIGITS, len(train) // 10)
    return {"train": train[:-held], "validation": train[-held:], "test": test}


def _generated(digits: list[Item], count: int, side: int, *, warped: bool) -> list[Item]:
    generator, items = torch.Generator().manual_seed(0), list[Item]()
    for part, own in _by_part(digits).items():
        labels = [str(item.label) for item in own]
        images = [np.asarray(item.content).reshape(28, 28) for item in own]
        for start in range(0, len(own), 2000):
            casts = [
                _company(labels, at, count, generator)
                for at in range(start, min(start + 2000, len(own)))
            ]
            objects = torch.from_numpy(np.array([[images[at] for at in cast] for cast in casts]))
            if warped and part == "test":
                canvases = _warped(objects.float(), side, generator).round()
            else:
                canvases = placed(objects, (side, side), generator)
            for cast, image in zip(
                casts, canvases.sum(1).clamp(max=255).byte().numpy(), strict=True
            ):
                layers = tuple((images[at], labels[at]) for at in cast)
                fields = label_fields(labels[at] for at in cast)
                items.append(Item(len(items), image, part=part, layers=layers, **fields))
    return items


def _warped(digits: Objects, side: int, generator: torch.Generator) -> Objects:
    """Turned up to 20°, sheared 0.2, scaled 0.8 to 1.2 on each axis, and moved 6 pixels."""
    turn, shear, wide, tall, x, y = 2 * torch.rand(6, len(digits), generator=generator) - 1
    angle, zero = (20 * turn).deg2rad(), torch.zeros_like(turn)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1)
    stretch = torch.stack([1 + 0.2 * wide, 0.2 * shear * (1 + 0.2 * tall), zero, 1 + 0.2 * tall], 1)
    linear = rotation.view(-1, 2, 2) @ stretch.view(-1, 2, 2) * 27 / (side - 1)
    shifts = torch.stack([x, y], 1)[..., None] * (side - 28) / (side - 1)
    return warp(digits, torch.cat([linear, shifts], 2), (side, side))


def multimnist(digits: list[Item]) -> list[Item]:
    """Each digit over one of another class from the same part, both moved by up to 4 pixels."""
    return _generated(digits, 2, 36, warped=False)


def mnist_affine(digits: list[Item]) -> list[Item]:
    """Digits moved by up to 6 pixels to train and validate on, and affine ones to test on."""
    return _generated(digits, 1, 40, warped=True)
