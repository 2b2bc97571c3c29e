"""Convolutions with fewer multiplications. Their reference is torch's `conv2d`."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.errors import SettingError
from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.convolution.large import MOST_TAPS, POINTS, TILE
from partwhole.ops.convolution.winograd import winograd_conv2d

# With fewer channels or images, the transforms cost more than the products that they save.
LEAST_CHANNELS, LEAST_BATCH = 96, 16


def conv3x3(
    maps: Float[Tensor, "batch inputs height width"],
    weight: Float[Tensor, "outputs inputs 3 3"],
    padding: int = 0,
    *,
    backend: Backend = "auto",
) -> Float[Tensor, "batch outputs rows columns"]:
    """`conv2d` with stride 1 and no bias. "auto" takes the kernel only for shapes where it wins."""
    if (
        maps.ndim != 4
        or weight.shape[1:] != (maps.shape[1], 3, 3)
        or min(maps.shape[2:]) + 2 * padding < 3
    ):
        raise ValueError(
            "Expected maps [batch, inputs, height, width] of at least 3 x 3 once padded, and "
            f"weight [outputs, inputs, 3, 3], but got {list(maps.shape)} and {list(weight.shape)}."
        )
    if use_kernel(backend, maps, weight):
        is_large = min(weight.shape[:2]) >= LEAST_CHANNELS and len(maps) >= LEAST_BATCH
        if backend == "fused" or (is_large and _is_plain(maps)):
            with torch.autocast("cpu", enabled=False):
                return winograd_conv2d(maps.float(), weight.float(), padding)
    return F.conv2d(maps, weight, padding=padding)


def large_conv2d(
    maps: Float[Tensor, "batch inputs height width"],
    weight: Float[Tensor, "outputs inputs k k"],
    bias: Float[Tensor, " outputs"] | None = None,
    stride: int = 1,
    padding: int = 0,
    *,
    backend: Backend = "auto",
) -> Float[Tensor, "batch outputs rows columns"]:
    """`conv2d` with a square kernel. "auto" takes the transform only for shapes where it wins."""
    kernel = weight.shape[-1]
    if (
        maps.ndim != 4
        or weight.shape[1:] != (maps.shape[1], kernel, kernel)
        or min(maps.shape[2:]) + 2 * padding < kernel
        or stride < 1
    ):
        raise ValueError(
            "Expected maps [batch, inputs, height, width] of at least k x k once padded, and "
            f"weight [outputs, inputs, k, k], but got {list(maps.shape)} and {list(weight.shape)}."
        )
    has_kernel, fits = use_kernel(backend, maps, weight), kernel <= MOST_TAPS * stride
    if backend == "fused" and not fits:
        raise SettingError(
            f"The fused backend takes kernels of up to {MOST_TAPS} times the stride. "
            "Use the backend 'auto'."
        )
    if not (has_kernel and fits and (backend == "fused" or _pays(maps, weight, stride, padding))):
        return F.conv2d(maps, weight, bias, stride, padding)
    maps = F.pad(maps, (padding,) * 4) if padding else maps
    filters = weight.flatten(1).T.contiguous().view(*weight.shape[1:], -1)
    result: Tensor = torch.ops.partwhole.large_conv(
        maps.movedim(1, -1).float(), filters.float(), stride
    )
    return (result if bias is None else result + bias).movedim(-1, 1)


def _pays(maps: Tensor, weight: Tensor, stride: int, padding: int) -> bool:
    """Whether it halves the products. Transforming the filters costs about as much as 32 tiles."""
    kernel = weight.shape[-1]
    step = TILE + 1 - -(-kernel // stride)
    rows, columns = ((side + 2 * padding - kernel) // stride + 1 for side in maps.shape[2:])
    tiles = len(maps) * -(-rows // step) * -(-columns // step)
    saves = 2 * (stride * POINTS) ** 2 * (tiles + 32) < len(maps) * rows * columns * kernel**2
    return saves and min(weight.shape[:2]) >= 64 and _is_plain(maps)


def _is_plain(maps: Tensor) -> bool:
    return maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
