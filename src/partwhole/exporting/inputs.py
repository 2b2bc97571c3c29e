"""What an exported file takes for each kind of item, and the preprocessing that goes inside it."""

from collections.abc import Callable, Mapping
from functools import singledispatch
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwhole.data import CloudFormat, ImageFormat, PointSetFormat, SignalFormat, TextFormat
from partwhole.data.clouds import AXES
from partwhole.data.texts import PADDING
from partwhole.errors import RunError


class Entry(NamedTuple):
    description: str
    prepare: Callable[[Tensor], Tensor]
    """From the file's input to the model's."""
    example: Callable[[int], Tensor]
    """A random input of this batch size."""
    free_axes: Mapping[int, str] = {0: "batch"}


@singledispatch
def entry_for(kind: object) -> Entry:
    raise RunError(f"A model of {kind} cannot be exported: that preprocessing has no ONNX form.")


@entry_for.register
def _images(kind: ImageFormat) -> Entry:
    low, high = kind.levels or (0, kind.white or 255)
    are_bytes = kind.levels is None and kind.white is None

    def example(count: int) -> Tensor:
        coarse = torch.rand(count, kind.channels, 6, 6)
        images = low + (high - low) * F.interpolate(coarse, kind.shape[1:], mode="bilinear")
        return images.movedim(1, -1).to(torch.uint8 if are_bytes else torch.float32).contiguous()

    values = "uint8" if are_bytes else f"float32 from {low:g} to {high:g}"
    return Entry(
        f"[batch, {kind.height}, {kind.width}, {kind.channels}] of {values}",
        lambda given: kind.unpack((given.movedim(-1, 1).float() - low) / (high - low)),
        example,
    )


@entry_for.register
def _signals(kind: SignalFormat) -> Entry:
    mean, deviation = torch.tensor([kind.mean, kind.deviation])
    return Entry(
        f"[batch, {kind.length}, {kind.channels}] of float32, in the data's own units",
        lambda given: ((given - mean) / deviation).mT,
        lambda count: mean + deviation * torch.randn(count, kind.length, kind.channels),
    )


@entry_for.register
def _texts(kind: TextFormat) -> Entry:
    def example(count: int) -> Tensor:
        ids = torch.randint(kind.vocabulary, (count, min(count + 4, kind.length)))
        ids[1:, max(ids.shape[1] - 2, 1) :] = PADDING
        return ids

    return Entry(
        f"[batch, tokens] of int64: at most {kind.length} ids from the tokenizer in the file's "
        f"preprocessing, padded with {PADDING}",
        lambda given: given,
        example,
        {0: "batch", 1: "tokens"},
    )


@entry_for.register
def _clouds(kind: CloudFormat) -> Entry:
    axes = list(AXES[kind.up])

    def prepare(given: Tensor) -> Tensor:
        rows = given[..., axes] - given[..., axes].mean(1, keepdim=True)
        rows = rows / torch.linalg.vector_norm(rows, dim=2, keepdim=True).amax(1, keepdim=True)
        return torch.cat([rows, given[..., 3:][..., axes]], 2) if kind.normals else rows

    def example(count: int) -> Tensor:
        points, normals = torch.randn(2, count, kind.points, 3)
        return torch.cat([points, F.normalize(normals, dim=2)], 2) if kind.normals else points

    columns = "x, y, z" + ", and the normal" * kind.normals
    return Entry(
        f"[batch, {kind.points}, {3 + 3 * kind.normals}] of float32: {columns}, with {kind.up} up",
        prepare,
        example,
    )


@entry_for.register
def _point_sets(kind: PointSetFormat) -> Entry:
    centre = torch.tensor(kind.centre)

    def prepare(given: Tensor) -> Tensor:
        present = given[..., 2:]
        return torch.cat([(given[..., :2] - centre) / kind.radius * present, present], 2)

    def example(count: int) -> Tensor:
        points = centre + kind.radius * (2 * torch.rand(count, count + 4, 2) - 1)
        return F.pad(points, (0, 1), value=1.0)

    return Entry(
        "[batch, points, 3] of float32: x, y, and 1 if present or 0 if not",
        prepare,
        example,
        {0: "batch", 1: "points"},
    )
