"""The sets that are made from MNIST: shifted, warped and overlapping digits."""

import numpy as np
import torch
from torch import Tensor

from partwhole.data import Item
from partwhole.data.collection import label_fields
from partwhole.data.split_names import SplitName
from partwhole.data.staging import company, placed
from partwhole.geometry import warp

VALIDATION_DIGITS = 3000


def _by_split(digits: list[Item]) -> dict[SplitName, list[Item]]:
    """Validation takes the last training digits, so that no digit is in two splits."""
    train, test = ([item for item in digits if item.split == split] for split in ("train", "test"))
    held = min(VALIDATION_DIGITS, len(train) // 10)
    return {"train": train[:-held], "validation": train[-held:], "test": test}


def _generated(digits: list[Item], count: int, side: int, *, warped: bool) -> list[Item]:
    generator, items = torch.Generator().manual_seed(0), list[Item]()
    for split, own in _by_split(digits).items():
        labels = [str(item.label) for item in own]
        images = [np.asarray(item.content).reshape(28, 28) for item in own]
        for start in range(0, len(own), 2000):
            casts = [
                company(labels, at, count, generator)
                for at in range(start, min(start + 2000, len(own)))
            ]
            objects = torch.from_numpy(np.array([[images[at] for at in cast] for cast in casts]))
            if warped and split == "test":
                canvases = _warped(objects.float(), side, generator).round()
            else:
                canvases = placed(objects, (side, side), generator)
            for cast, image in zip(
                casts, canvases.sum(1).clamp(max=255).byte().numpy(), strict=True
            ):
                layers = tuple((images[at], labels[at]) for at in cast)
                fields = label_fields(labels[at] for at in cast)
                items.append(Item(len(items), image, split=split, layers=layers, **fields))
    return items


def _warped(digits: Tensor, side: int, generator: torch.Generator) -> Tensor:
    """Turned up to 20°, sheared 0.2, scaled 0.8 to 1.2 on each axis, and moved 6 pixels."""
    turn, shear, wide, tall, x, y = 2 * torch.rand(6, len(digits), generator=generator) - 1
    angle, zero = (20 * turn).deg2rad(), torch.zeros_like(turn)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1)
    stretch = torch.stack([1 + 0.2 * wide, 0.2 * shear * (1 + 0.2 * tall), zero, 1 + 0.2 * tall], 1)
    linear = rotation.view(-1, 2, 2) @ stretch.view(-1, 2, 2) * 27 / (side - 1)
    shifts = torch.stack([x, y], 1)[..., None] * (side - 28) / (side - 1)
    return warp(digits, torch.cat([linear, shifts], 2), (side, side))


def multimnist(digits: list[Item]) -> list[Item]:
    """Each digit over one of another class from the same split, both moved by up to 4 pixels."""
    return _generated(digits, 2, 36, warped=False)


def mnist_affine(digits: list[Item]) -> list[Item]:
    """Digits moved by up to 6 pixels to train and validate on, and affine ones to test on."""
    return _generated(digits, 1, 40, warped=True)
