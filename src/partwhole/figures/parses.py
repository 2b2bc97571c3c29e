"""What a model sees in one input: objects, and the parts that they are made of."""

from dataclasses import dataclass

from torch import Tensor

Matrix = tuple[tuple[float, float, float], tuple[float, float, float]]


@dataclass(frozen=True)
class Part:
    index: int
    """Which part capsule, or which point."""
    presence: float
    pose: Matrix
    """From the part's template to the input. The last column is its centre."""
    owner: int | None
    """The index of the object that explains it best, or None if none does."""


@dataclass(frozen=True)
class Object:
    index: int
    presence: float
    pose: Matrix
    """From the object's own frame to the input."""
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Parse:
    id: str | int
    objects: tuple[Object, ...]
    """Every object capsule, the most present first."""
    parts: tuple[Part, ...]
    """Every part, in the order of their indices."""


def _matrix(pose: Tensor) -> Matrix:
    (a, b, x), (c, d, y) = pose.tolist()
    return (a, b, x), (c, d, y)


def parts_of(poses: Tensor, presence: Tensor, owners: Tensor) -> tuple[Part, ...]:
    """From one input's tensors. A negative owner is none."""
    rows = enumerate(zip(poses, presence.tolist(), owners.tolist(), strict=True))
    return tuple(
        Part(at, here, _matrix(pose), None if by < 0 else by) for at, (pose, here, by) in rows
    )


def objects_of(poses: Tensor, presence: Tensor, parts: tuple[Part, ...]) -> tuple[Object, ...]:
    return tuple(
        Object(
            at, float(presence[at]), _matrix(poses[at]), tuple(p for p in parts if p.owner == at)
        )
        for at in presence.argsort(descending=True, stable=True).tolist()
    )
