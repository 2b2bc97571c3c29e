from functools import partial

import pytest
import torch
from samples import errors_against_float64
from torch.testing import assert_close

from partwhole.nn import Stem
from partwhole.ops import conv3x3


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
