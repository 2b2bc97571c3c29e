"""Every fused op inside PyTorch's own tools."""

import pytest
import torch
from samples import TINY, build
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from partwhole import SettingError
from partwhole.ops import (
    backends,
    conv3x3,
    dynamic_routing,
    em_routing,
    kernel_level,
    large_conv2d,
    neighbor_mlp,
    sample_frames,
    squash,
    template_log_likelihood,
)

RANDOM = torch.Generator().manual_seed(0)
WEIGHT = torch.randn(2, 3, 4, 3, generator=RANDOM)
MAPS = torch.rand(3, 1, 4, 4, generator=RANDOM)
IMAGES = torch.rand(1, 1, 5, 5, generator=RANDOM)


def likelihood(x, backend="auto"):
    presence, flat = torch.full((1, 3), 0.5), torch.zeros(1)
    maps = MAPS * x.sum(0).sum(0)[:, None, None, None]
    lookups = torch.eye(2, 3).expand(1, 3, 2, 3) * 1.1
    return template_log_likelihood(
        IMAGES, maps, MAPS, lookups, presence, flat, flat, backend=backend
    )


def routing(x, backend="auto"):
    return dynamic_routing(x, WEIGHT, backend=backend)


def convolution(x, backend="auto"):
    maps = (x @ x.mT).repeat(16, 32, 2, 2)
    return conv3x3(maps, maps[:1, :, 1:, 1:].expand(96, -1, -1, -1) / 100, backend=backend)


def large_convolution(x, backend="auto"):
    maps = (x @ x.mT).repeat(1, 2, 6, 6)
    return large_conv2d(maps, maps[:, :, :9, :9] / 10, None, 2, 0, backend=backend)


def em(x, backend="auto"):
    parts = x[:, :, None], x.sum(2).sigmoid(), WEIGHT.mT
    mean, logit = em_routing(
        *parts, lambda _, mass, spread: mass - spread.sum(3), 2, backend, floor=0.05
    )
    return mean * logit[..., None]


def neighbourhoods(x, backend="auto"):
    neighbors, layers = (
        torch.tensor([0, 1]).expand(3, 2, 2),
        [(WEIGHT[0, 0].T.to(x), WEIGHT[1, 0, :, 0].to(x))],
    )
    maxima, mean, variance = neighbor_mlp(x, x.flip(2) / 2, neighbors, layers, backend)
    return maxima * mean + variance


def rings(x, backend="auto"):
    points = torch.tensor([[0.3, 0.1], [-0.6, 0.9], [1.2, 0.4]])
    images = MAPS.to(x) * x.sum()
    return sample_frames(images, torch.arange(3), x + 1, points, backend=backend)


SMOOTH = [rings, squash, routing, convolution, large_convolution, em, neighbourhoods]


@pytest.fixture(params=[*SMOOTH, likelihood])
def op(request):
    return request.param


@pytest.fixture
def x():
    return 0.3 * torch.randn(3, 2, 3)


def test_the_kernels_are_installed():
    assert kernel_level() in backends.LEVELS


def test_without_kernels_auto_falls_back_and_fused_refuses(op, x, monkeypatch):
    want = op(x, backend="fused")
    monkeypatch.setattr(backends, "_level", None)
    monkeypatch.setattr(backends, "_kernels", None)
    assert_close(op(x), want)
    with pytest.raises(SettingError, match="without a C"):
        op(x, backend="fused")


def test_float64_is_never_narrowed(op, x):
    assert op(x.double()).dtype == torch.float64
    with pytest.raises(SettingError, match="float64"):
        op(x.double(), backend="fused")


@pytest.mark.parametrize("op", [squash, routing, likelihood, em, neighbourhoods])
@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_autocast_leaves_float32(op, x, backend):
    with torch.autocast("cpu", torch.bfloat16):
        got = op(x, backend=backend)
    assert_close(got, op(x, backend=backend))


@pytest.mark.parametrize("op", SMOOTH)
def test_forward_mode_is_right_or_refused(op, x):
    tangent, exact = torch.randn_like(x), x.double()
    want = ((op(exact + 1e-6 * tangent.double()) - op(exact)) / 1e-6).float()
    assert_close(torch.func.jvp(op, (x,), (tangent,))[1], want, rtol=1e-3, atol=1e-4)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent)
        assert_close(forward_ad.unpack_dual(op(dual)).tangent, want, rtol=1e-3, atol=1e-4)
        with pytest.raises(SettingError, match="forward-mode"):
            op(dual, backend="fused")


def test_forward_mode_through_templates_is_refused(x):
    with pytest.raises(NotImplementedError, match="forward AD"):
        torch.func.jvp(likelihood, (x,), (x,))


@pytest.mark.parametrize("op", SMOOTH)
def test_second_derivatives_match_the_reference(op, x):
    def second(backend):
        total = op(x.requires_grad_(), backend=backend).sum()
        (first,) = torch.autograd.grad(total, x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), x)

    assert_close(second("fused"), second("reference"), rtol=1e-4, atol=1e-4)


def test_a_gradient_with_a_graph_is_the_same_gradient(op, x):
    total = op(x.requires_grad_(), backend="fused").sum()
    (plain,) = torch.autograd.grad(total, x, retain_graph=True)
    (graphed,) = torch.autograd.grad(total, x, create_graph=True)
    assert graphed.requires_grad
    assert_close(graphed, plain, rtol=1e-4, atol=1e-5)


def test_export_takes_the_reference(op, x):
    class Wrapper(torch.nn.Module):
        def forward(self, x):
            return op(x)

    program = torch.export.export(Wrapper(), (x,))
    assert not any("partwhole" in str(node.target) for node in program.graph.nodes)
    assert_close(program.module()(x), op(x))


def test_compile_has_no_graph_break(op, x):
    compiled = torch.compile(op, fullgraph=True, backend="aot_eager")
    got, want = (torch.autograd.grad(f(x.requires_grad_()).sum(), x) for f in (compiled, op))
    assert_close(got, want)


def test_vmap_is_right_or_refused(op, x):
    several = torch.stack([x, x.flip(0) / 2])
    assert_close(
        torch.vmap(op)(several), torch.stack([op(one) for one in several]), atol=1e-4, rtol=1e-4
    )
    with pytest.raises(SettingError, match=r"torch\.func"):
        torch.vmap(lambda one: op(one, backend="fused"))(several)


class Recording(TorchDispatchMode):
    """The calls of our own ops."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function.namespace == "partwhole":
            self.calls.setdefault(function, arguments)
        return function(*arguments, **keywords or {})


def test_opcheck_passes_for_every_op_on_the_way_there_and_back(op, x):
    with Recording() as forward:
        total = op(x.requires_grad_(), backend="fused").sum()
    with Recording() as backward:
        total.backward()
    assert forward.calls
    for function, arguments in (backward.calls | forward.calls).items():
        learns = function in forward.calls
        leaves = [
            a.detach().requires_grad_(learns and a.requires_grad) if torch.is_tensor(a) else a
            for a in arguments
        ]
        assert set(torch.library.opcheck(function, leaves).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", ["capsnet", "efficient-capsnet", "matrix-capsnet"])
def test_whole_models_compile_without_a_graph_break(name):
    model, images = build(name, (1, 12, 12), 3, **TINY[name]), torch.rand(4, 1, 12, 12)
    assert_close(torch.compile(model, fullgraph=True, backend="aot_eager")(images), model(images))
