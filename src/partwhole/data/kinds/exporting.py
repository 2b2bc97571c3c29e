"""What an exported file takes, and the preprocessing that goes inside it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from partwhole.data.collection import Array


class Example(NamedTuple):
    given: Tensor
    """As the file takes it."""
    contents: Sequence[Array]
    """The same items as `predict` takes them."""


class Interface(NamedTuple):
    description: str
    prepare: Callable[[Tensor], Tensor]
    """From the file's input to the model's."""
    example: Callable[[int], Example]
    """Random items of this batch size."""
    free_axes: Mapping[int, str] = {0: "batch"}
    stored: Mapping[str, Any] = {}
    """What the file's user needs in place of the run's own fields of preprocessing."""


def floats(are_far: bool) -> tuple[torch.dtype, str]:
    """Values that lie far from zero come as float64, and stay so until they are centred."""
    return (torch.float64, "float64") if are_far else (torch.float32, "float32")


def numbers(values: Tensor, dtype: torch.dtype) -> Example:
    return Example((given := values.to(dtype).contiguous()), list(given.numpy()))
