"""Finding the compiled kernels, and choosing between a kernel and its reference."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from partwhole.errors import SettingError, unknown
from partwhole.extras import require_extra

Backend = Literal["auto", "reference", "fused", "triton"]

LEVELS = ("baseline", "avx2", "avx512")


def runnable_levels() -> list[str]:
    """The builds of the kernels that are installed and that this processor runs, best last.

    The choice follows torch's own, so `ATEN_CPU_CAPABILITY=avx2` holds both to that level.
    """
    capability = torch.backends.cpu.get_cpu_capability().lower()
    best = LEVELS.index(capability) if capability in LEVELS else 0
    return [level for level in LEVELS[: best + 1] if find_spec(f"partwhole._kernels_{level}")]


_level = next(reversed(runnable_levels()), None)
_kernels = import_module(f"partwhole._kernels_{_level}") if _level else None


def kernel_level() -> str | None:
    """The instruction set of the active kernels, or None if they were not compiled."""
    return _level


def call_kernel(name: str, *arguments: object) -> None:
    """Call a kernel on torch's thread count. It fills the outputs, which must be contiguous.

    A view that the kernel is to take with its strides is passed as a NumPy array.
    """
    arrays = (a.detach().contiguous().numpy() if isinstance(a, Tensor) else a for a in arguments)
    getattr(_kernels, name)(*arrays, torch.get_num_threads())


def use_kernel(backend: Backend, *inputs: Tensor) -> bool:
    """Whether to run the C++ kernel. Asking for "fused" where it cannot run is an error.

    Under "triton", an op that has no Triton kernel runs as under "auto".
    """
    if backend not in get_args(Backend):
        raise unknown("backend", backend, get_args(Backend))
    if backend == "reference":
        return False
    obstacle = _obstacle(inputs)
    if obstacle and backend == "fused":
        raise SettingError(f"The fused backend cannot run: {obstacle}. Use the backend 'auto'.")
    return obstacle is None


def use_triton(backend: Backend, *inputs: Tensor) -> bool:
    """Only when asked for by name: these kernels have not been measured on a GPU."""
    if backend != "triton":
        return False
    if not require_extra(
        "triton", "triton", "The triton backend"
    ).knobs.runtime.interpret and not all(tensor.is_cuda for tensor in inputs):
        raise SettingError("The triton backend needs a CUDA GPU. Use the backend 'auto'.")
    if obstacle := _beyond_any_kernel(inputs):
        raise SettingError(f"The triton backend cannot run: {obstacle}. Use the backend 'auto'.")
    return True


def _obstacle(inputs: Sequence[Tensor]) -> str | None:
    if _level is None:
        return "partwhole was installed without a C++ compiler"
    if any(tensor.device.type != "cpu" for tensor in inputs):
        return "its kernels are for the CPU"
    return _beyond_any_kernel(inputs)


def _beyond_any_kernel(inputs: Sequence[Tensor]) -> str | None:
    if any(tensor.dtype == torch.float64 for tensor in inputs):
        return "its kernels compute in float32, and the input is float64"
    if torch.compiler.is_exporting() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return "an exported graph cannot hold its kernels"
    # Forward-mode derivatives through a custom op would silently be zero.
    if torch._C._are_functorch_transforms_active() or any(
        unpack_dual(tensor).tangent is not None for tensor in inputs
    ):
        return "its kernels have no rules for torch.func or forward-mode derivatives"
    return None


def define_op(
    name: str, schema: str, allocate: Callable[..., Any], run: Callable[..., Any]
) -> None:
    """Register `torch.ops.partwhole.<name>`. `allocate` makes its empty results, as its fake."""
    qualified = f"partwhole::{name}"
    torch.library.define(qualified, schema)
    torch.library.impl(qualified, "cpu", run)
    torch.library.register_fake(qualified, allocate)
    torch.library.register_autocast(qualified, "cpu", torch.float32)


def reference_gradients(
    reference: Callable[..., Tensor], inputs: Sequence[Tensor], upstream: Tensor
) -> tuple[Tensor, ...]:
    """Gradients that can be differentiated again, which a backward kernel's cannot."""
    gradients: tuple[Tensor, ...] = torch.func.vjp(reference, *inputs)[1](upstream)
    return gradients
