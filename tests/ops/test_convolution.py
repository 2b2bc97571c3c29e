from functools import partial

import pytest
import torch
from samples import errors_against_float64, relative_error
from torch.testing import assert_close

from partwhole.nn import Stem
from partwhole.ops import conv3x3, large_conv2d


@pytest.mark.kernel
@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "size"),
    [
        (1, 1, 1, (3, 3)),
        (2, 3, 19, (5, 5)),
        (3, 33, 16, (9, 9)),
        (2, 32, 7, (7, 7)),
        (1, 5, 8, (4, 23)),
    ],
)
def test_fused_matches_float64(each_level, batch, inputs, outputs, size, padding):
    problem = torch.randn(batch, inputs, *size), torch.randn(outputs, inputs, 3, 3)
    assert max(errors_against_float64(partial(conv3x3, padding=padding), problem)) < 1e-5


@pytest.mark.kernel
def test_an_empty_batch(each_level):
    got = conv3x3(torch.zeros(0, 2, 5, 6), torch.zeros(4, 2, 3, 3), backend="fused")
    assert got.shape == (0, 4, 3, 4)


@pytest.mark.parametrize(("blocks", "fused"), [("3x96,3x96", True), ("3x96,3x48", False)])
def test_a_stem_takes_the_kernel_by_shape(blocks, fused):
    stem, plain = (Stem(1, blocks, batch_norm=False, backend=b) for b in ("auto", "reference"))
    plain.load_state_dict(stem.state_dict())
    images = torch.rand(16, 1, 6, 6)
    assert_close(stem(images), plain(images), atol=1e-5, rtol=1e-5)
    assert torch.equal(stem(images), plain(images)) != fused


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "size", "kernel", "stride", "padding"),
    [
        (2, 17, 19, (20, 20), 9, 2, 0),
        (1, 1, 1, (9, 9), 9, 2, 0),
        (2, 131, 3, (7, 6), 5, 1, 2),
        (3, 4, 16, (31, 12), 7, 1, 1),
        (1, 3, 5, (14, 39), 4, 3, 0),
        (2, 2, 2, (8, 8), 2, 3, 0),
        (0, 2, 2, (9, 9), 5, 2, 0),
    ],
)
def test_a_large_kernel_matches_float64(
    each_level, batch, inputs, outputs, size, kernel, stride, padding
):
    weight, bias = torch.randn(outputs, inputs, kernel, kernel), torch.randn(outputs)
    convolve = partial(large_conv2d, stride=stride, padding=padding)
    errors = errors_against_float64(convolve, (torch.randn(batch, inputs, *size), weight, bias))
    assert max(errors) < 1e-5


@pytest.mark.parametrize(("batch", "fused"), [(32, True), (1, False)])
def test_a_large_kernel_is_transformed_only_where_that_pays(batch, fused):
    maps, weight = torch.rand(batch, 64, 20, 20), torch.randn(64, 64, 9, 9)
    got, want = (large_conv2d(maps, weight, stride=2, backend=b) for b in ("auto", "reference"))
    assert relative_error(got, want) < 1e-5 and torch.equal(got, want) != fused
