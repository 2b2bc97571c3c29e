"""3 x 3 convolution with fewer multiplications. Its reference is torch's `conv2d`."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.ops.backends import Backend, use_kernel
from partwhole.ops.convolution.fused import winograd_conv2d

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
        is_plain = maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if backend == "fused" or (is_large and is_plain):
            with torch.autocast("cpu", enabled=False):
                return winograd_conv2d(maps.float(), weight.float(), padding)
    return F.conv2d(maps, weight, padding=padding)
