"""The capsules of Hinton, Krizhevsky and Wang (2011), which share no weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.nn.grouped import CapsuleLinear

Images = Float[Tensor, "batch channels height width"]


@dataclass(frozen=True)
class Grid:
    """Capsules every `stride` pixels. Each sees a patch of `field`, and draws one of `reach`."""

    size: tuple[int, int]
    field: int
    stride: int
    reach: int

    @property
    def counts(self) -> list[int]:
        return [max(math.ceil((side - self.field) / self.stride), 0) + 1 for side in self.size]

    def _spans(self, patch: int) -> list[int]:
        return [(count - 1) * self.stride + patch for count in self.counts]

    def _margins(self, patch: int, sign: int) -> list[int]:
        """The padding that centres the image under patches of this side."""
        extra = [span - side for span, side in zip(self._spans(patch), self.size, strict=True)]
        return [sign * margin for n in reversed(extra) for margin in (n // 2, n - n // 2)]

    def cut(self, images: Images) -> Float[Tensor, "batch capsules values"]:
        padded = F.pad(images, self._margins(self.field, 1))
        return F.unfold(padded, self.field, stride=self.stride).mT

    def overlap_add(self, patches: Float[Tensor, "batch capsules values"]) -> Images:
        height, width = self._spans(self.reach)
        canvas = F.fold(patches.mT, (height, width), self.reach, stride=self.stride)
        return F.pad(canvas, self._margins(self.reach, -1))


class TransformingCapsules(nn.Module):
    """Each capsule recognises a pose and a presence, and draws itself at any pose.

        h = f(linear(x))        pose = linear(h)        p = σ(linear(h))
        drawing = Σ_capsules p linear(f(linear(moved pose)))

    The last layer's bias is gated too, so an absent capsule draws nothing. `capsules` is a number,
    and each sees the whole image, or a `Grid`.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        capsules: int | Grid,
        pose_dim: int,
        recognition: Sequence[int],
        generation: Sequence[int],
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        self.shape, self.grid = shape, capsules if isinstance(capsules, Grid) else None
        self.count = count = math.prod(capsules.counts) if isinstance(capsules, Grid) else capsules
        self.eye: nn.Linear | CapsuleLinear
        self.pen: nn.Linear | CapsuleLinear
        if self.grid:
            seen, drawn = (shape[0] * side**2 for side in (self.grid.field, self.grid.reach))
            self.eye = CapsuleLinear(count, seen, recognition[0])
            self.pen = CapsuleLinear(count, generation[-1] + 1, drawn, bias=False)
        else:  # All capsules read and write the same pixels, so each end is one product.
            self.eye = nn.Linear(math.prod(shape), count * recognition[0])
            self.pen = nn.Linear(count * (generation[-1] + 1), math.prod(shape), bias=False)
            nn.init.uniform_(self.pen.weight, -(bound := generation[-1] ** -0.5), bound)

        def layers(widths: Sequence[int]) -> list[nn.Module]:
            return [
                m for pair in pairwise(widths) for m in (CapsuleLinear(count, *pair), activation())
            ]

        self.recognition = nn.Sequential(activation(), *layers(recognition))
        self.pose = CapsuleLinear(count, recognition[-1], pose_dim)
        self.presence = CapsuleLinear(count, recognition[-1], 1)
        self.generation = nn.Sequential(*layers([pose_dim, *generation]))

    def recognise(
        self, images: Images
    ) -> tuple[Float[Tensor, "batch capsules pose_dim"], Float[Tensor, "batch capsules"]]:
        seen = self.eye(self.grid.cut(images) if self.grid else images.flatten(1))
        hidden = self.recognition(seen.reshape(len(images), self.count, -1))
        return self.pose(hidden).float(), self.presence(hidden)[..., 0].float().sigmoid()

    def generate(
        self,
        poses: Float[Tensor, "batch capsules pose_dim"],
        presence: Float[Tensor, "batch capsules"],
    ) -> Images:
        units = F.pad(self.generation(poses), (0, 1), value=1.0) * presence[..., None]
        if self.grid:
            return self.grid.overlap_add(self.pen(units))
        drawing: Tensor = self.pen(units.flatten(1))
        return drawing.view(-1, *self.shape)
