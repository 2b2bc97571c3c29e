"""What an exported file takes for each kind of item, and the preprocessing that goes inside it."""

from collections.abc import Callable, Mapping, Sequence
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor

from partwhole.data import CloudFormat, ImageFormat, PointSetFormat, SignalFormat, TextFormat
from partwhole.data.collection import Array, text_content
from partwhole.data.kinds.shapes import AXES
from partwhole.data.kinds.texts import PADDING
from partwhole.data.units import need_doubles
from partwhole.errors import RunError


class Example(NamedTuple):
    given: Tensor
    """As the file takes it."""
    contents: Sequence[Array]
    """The same items as `predict` takes them."""


class Entry(NamedTuple):
    description: str
    prepare: Callable[[Tensor], Tensor]
    """From the file's input to the model's."""
    example: Callable[[int], Example]
    """Random items of this batch size."""
    free_axes: Mapping[int, str] = {0: "batch"}
    stored: Mapping[str, Any] = {}
    """What the file's user needs in place of the run's own fields of preprocessing."""


@singledispatch
def entry_for(kind: object) -> Entry:
    raise RunError(f"A model of {kind} cannot be exported: that preprocessing has no ONNX form.")


def _floats(are_far: bool) -> tuple[torch.dtype, str]:
    """Values that lie far from zero come as float64, and stay so until they are centred."""
    return (torch.float64, "float64") if are_far else (torch.float32, "float32")


def _numbers(values: Tensor, dtype: torch.dtype) -> Example:
    return Example((given := values.to(dtype).contiguous()), list(given.numpy()))


@entry_for.register
def _images(kind: ImageFormat) -> Entry:
    low, high = kind.levels or (0, kind.white or 255)
    dtype, name = _floats(need_doubles(low, high))
    are_bytes = kind.levels is None and kind.white is None

    def prepare(given: Tensor) -> Tensor:
        images = ((given.movedim(-1, 1).to(dtype) - low) / (high - low)).float()
        if kind.alpha and kind.channels == 4:  # Black where nothing shows.
            images = images * (given[:, None, ..., 3] > 0)
        return kind.unpack(images)

    def example(count: int) -> Example:
        coarse = 1.5 * torch.rand(count, kind.channels, 6, 6).double() - 0.25
        shares = F.interpolate(coarse, kind.shape[1:], mode="bilinear").clamp(0, 1)
        values = (low + (high - low) * shares).movedim(1, -1)
        return _numbers(values, torch.uint8 if are_bytes else dtype)

    values = "uint8" if are_bytes else f"{name} from {low:g} to {high:g}"
    return Entry(
        f"[batch, {kind.height}, {kind.width}, {kind.channels}] of {values}", prepare, example
    )


@entry_for.register
def _signals(kind: SignalFormat) -> Entry:
    mean, deviation = torch.tensor([kind.mean, kind.deviation], dtype=torch.float64)
    dtype, name = _floats(need_doubles((mean - deviation).numpy(), (mean + deviation).numpy()))

    def example(count: int) -> Example:
        given, _ = _numbers(mean + deviation * torch.randn(count, *kind.shape[::-1]), dtype)
        return Example(given, list(given.mT.numpy()))

    return Entry(
        f"[batch, {kind.length}, {kind.channels}] of {name}, in the data's own units",
        lambda given: ((given - mean.to(dtype)) / deviation.to(dtype)).float().mT,
        example,
    )


@entry_for.register
def _texts(kind: TextFormat) -> Entry:
    shipped = kind.standalone_tokenizer()
    tokenizer = Tokenizer.from_str(shipped)
    words = sorted(tokenizer.get_vocab())

    def example(count: int) -> Example:
        """Of several lengths. The last is longer than the model reads."""
        lengths = [*range(3, count + 2), kind.length + 3 if count > 1 else 3]
        picks = (torch.randint(len(words), (length,)).tolist() for length in lengths)
        texts = [" ".join(["A", *(words[at] for at in own), "cafe\u0301\r\n"]) for own in picks]
        rows = [torch.tensor(each.ids) for each in tokenizer.encode_batch(texts)]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING)
        return Example(ids, [*map(text_content, texts)])

    return Entry(
        f"[batch, tokens] of int64: the ids from the tokenizer in the file's preprocessing, which "
        f"gives at most {kind.length}, padded with {PADDING}",
        lambda given: given,
        example,
        {0: "batch", 1: "tokens"},
        {"tokenizer": shipped},
    )


@entry_for.register
def _clouds(kind: CloudFormat) -> Entry:
    axes, (dtype, name) = list(AXES[kind.up]), _floats(kind.far)

    def prepare(given: Tensor) -> Tensor:
        rows = (given[..., axes] - given[..., axes].mean(1, keepdim=True)).float()
        rows = rows / torch.linalg.vector_norm(rows, dim=2, keepdim=True).amax(1, keepdim=True)
        return torch.cat([rows, given[..., 3:][..., axes].float()], 2) if kind.normals else rows

    def example(count: int) -> Example:
        points, normals = torch.randn(2, count, kind.points, 3).double()
        columns = [points + 1e6 * kind.far, F.normalize(normals, dim=2)]
        return _numbers(torch.cat(columns[: 1 + kind.normals], 2), dtype)

    columns = "x, y, z" + ", and the normal" * kind.normals
    return Entry(
        f"[batch, {kind.points}, {3 + 3 * kind.normals}] of {name}: {columns}, with {kind.up} up",
        prepare,
        example,
    )


@entry_for.register
def _point_sets(kind: PointSetFormat) -> Entry:
    middle = np.array(kind.centre)
    dtype, name = _floats(need_doubles(middle - kind.radius, middle + kind.radius))
    centre = torch.from_numpy(middle).to(dtype)

    def prepare(given: Tensor) -> Tensor:
        present = given[..., 2:]
        return torch.cat([(given[..., :2] - centre) / kind.radius * present, present], 2).float()

    def example(count: int) -> Example:
        points = centre + kind.radius * (2 * torch.rand(count, count + 4, 2).double() - 1)
        return _numbers(F.pad(points, (0, 1), value=1.0), dtype)

    return Entry(
        f"[batch, points, 3] of {name}: x, y, and 1 if present or 0 if not",
        prepare,
        example,
        {0: "batch", 1: "points"},
    )
