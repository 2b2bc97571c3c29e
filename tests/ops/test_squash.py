import pytest
import torch
from samples import errors_against_float64
from torch.testing import assert_close

from partwhole.ops import squash

BACKENDS = ["fused", "reference"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_by_hand(backend):
    got = squash(torch.tensor([3.0, 4.0]), backend=backend)
    assert_close(got, torch.tensor([15 / 26, 20 / 26]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_the_last_axis_is_squashed(backend):
    s = torch.randn(4, 5, 6)
    square = s.square().sum(-1)
    assert_close(squash(s, backend=backend).norm(dim=-1), square / (1 + square))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_zero_capsule_has_value_and_gradient_zero(backend):
    s = torch.zeros(2, 8, requires_grad=True)
    (v := squash(s, backend=backend)).sum().backward()
    assert not v.any() and not s.grad.any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("backend", BACKENDS)
def test_half_precision_does_not_overflow(backend, dtype):
    got = squash(torch.tensor([3000.0, 4000.0], dtype=dtype), backend=backend)
    assert_close(got, torch.tensor([0.6, 0.8], dtype=dtype))


@pytest.mark.kernel
@pytest.mark.parametrize("shape", [(0, 8), (1, 1), (3, 17, 5), (5000, 8), (7, 33)])
@pytest.mark.parametrize("scale", [0.0, 1e-3, 1.0, 3.0])
def test_fused_matches_float64(each_level, shape, scale):
    strided = scale * torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))
    assert max(errors_against_float64(squash, [strided])) < 1e-5
