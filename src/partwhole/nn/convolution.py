"""A convolution layer that takes the fastest way for its shape."""

from torch import Tensor, nn

from partwhole.ops import Backend, conv3x3, large_conv2d


class Convolution(nn.Conv2d):
    """A zero-padded `Conv2d` with a square kernel, or with `line`, a kernel of one row."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int = 1,
        padding: int = 0,
        *,
        bias: bool = True,
        line: bool = False,
        backend: Backend = "auto",
    ) -> None:
        rows = (1, 1, 0) if line else (kernel, stride, padding)
        size, step, margin = zip(rows, (kernel, stride, padding), strict=True)
        super().__init__(inputs, outputs, size, step, margin, bias=bias)
        # Even when all else must be fused, a convolution takes whichever way is faster.
        self.backend: Backend = "reference" if backend == "reference" else "auto"

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        """Zero for a side that is too short."""
        rows, columns = (
            max((side + 2 * int(self.padding[at]) - self.kernel_size[at]) // self.stride[at] + 1, 0)
            for at, side in enumerate((height, width))
        )
        return rows, columns

    def forward(self, maps: Tensor) -> Tensor:
        kernel, stride, padding = self.kernel_size[0], self.stride[0], int(self.padding[0])
        if kernel > 3:
            return large_conv2d(maps, self.weight, self.bias, stride, padding, backend=self.backend)
        if (kernel, stride) != (3, 1):
            return super().forward(maps)
        maps = conv3x3(maps, self.weight, padding, backend=self.backend)
        return maps if self.bias is None else maps + self.bias[:, None, None]
