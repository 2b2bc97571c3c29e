"""The Triton kernels: on a GPU where there is one, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from samples import errors_against_float64

from partwhole import SettingError
from partwhole.ops import dynamic_routing, template_log_likelihood

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux")


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((2, 35, 3, 5, 3), {}),
        ((1, 4, 1, 1, 1), {"leaky": True}),
        ((3, 6, 10, 16, 8), {"leaky": True, "detach": True}),
    ],
)
def test_routing_and_its_gradients_match_float64(sizes, options):
    batch, parts, wholes, dim, part_dim = sizes
    poses = 0.5 * torch.randn(batch, part_dim, parts).mT
    poses[0, 0] = 0
    inputs = poses, 0.5 * torch.randn(parts, wholes, dim, part_dim), 0.1 * torch.randn(wholes, dim)

    def routed(poses, weight, bias, backend):
        return dynamic_routing(poses, weight, 3, backend, bias=bias, **options)

    assert max(errors_against_float64(routed, inputs, "triton", DEVICE)) < 1e-5


def test_masked_routing_and_its_gradients_match_float64():
    presence = torch.rand(2, 35) * (torch.rand(2, 35) < 0.7)
    inputs = 0.5 * torch.randn(2, 35, 3), 0.5 * torch.randn(35, 3, 5, 3), presence

    def routed(poses, weight, presence, backend):
        return dynamic_routing(poses, weight, 3, backend, presence=presence)

    assert max(errors_against_float64(routed, inputs, "triton", DEVICE)) < 1e-5


@pytest.mark.parametrize(("channels", "size", "std"), [(1, (17, 19), 0.3), (3, (5, 4), 0.05)])
def test_the_likelihood_and_its_gradients_match_float64(channels, size, std):
    presence = torch.rand(2, 3)
    presence[0, 0] = 0
    inputs = (
        *(
            torch.rand(2, channels, *size),
            torch.rand(2, 3, channels, 4, 5),
            torch.randn(1, 3, 1, 4, 5),
        ),
        *(1.5 * torch.eye(2, 3) + 0.4 * torch.randn(2, 3, 2, 3), presence),
        *(torch.rand(channels), torch.randn(1)),
    )
    likelihood = partial(template_log_likelihood, std=std)
    assert max(errors_against_float64(likelihood, inputs, "triton", DEVICE)) < 1e-4


def test_second_derivatives_are_refused():
    poses = torch.randn(1, 2, 2, device=DEVICE, requires_grad=True)
    wholes = dynamic_routing(poses, torch.randn(2, 2, 2, 2, device=DEVICE), 2, "triton")
    (first,) = torch.autograd.grad(wholes.sum(), poses, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        first.sum().backward()


def test_without_a_gpu_or_the_interpreter_it_is_refused(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(SettingError, match="needs a CUDA GPU"):
        dynamic_routing(torch.randn(1, 2, 2), torch.randn(2, 2, 2, 2), backend="triton")


COMPILING = """
import triton
from triton.backends.compiler import GPUTarget
from partwhole.ops.routing import gpu as routing
from partwhole.ops.templates import gpu as templates

fixed = dict(J=16, D=16, K=8, CHUNK=32, LEAKY=True, BACKWARD=True, DETACH=False)
fixed |= dict(PARTS=24, BLOCK=256)
sizes = dict.fromkeys("batch parts wholes dim part_dim height width rows columns".split(), "i32")
types = sizes | {"precision": "fp32"} | dict.fromkeys(fixed, "constexpr")
for kernel in routing._totals, routing._through_votes, templates._forward, templates._backward:
    signature = {name: types.get(name, "*fp32") for name in kernel.arg_names}
    values = {name: fixed[name] for name in signature if name in fixed}
    source = triton.compiler.ASTSource(kernel, signature, values)
    print(len(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]) > 0)
"""


def test_every_kernel_compiles_for_a_gpu(tmp_path):
    """The interpreter takes programs that the compiler refuses."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", COMPILING], env=environment, capture_output=True, text=True
    )
    assert result.stdout.split() == ["True"] * 4, result.stderr
