from copy import deepcopy
from itertools import pairwise

import pytest
import torch
from samples import errors_against_float64, relative_error

from partwhole.nn import MultiScaleGrouping
from partwhole.ops import neighbor_mlp


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("widths", "centres", "k"),
    [([5], 3, 1), ([32, 64], 11, 8), ([7, 33, 3], 5, 70), ([3, 4, 5, 6], 30, 3)],
)
def test_fused_matches_float64(each_level, widths, centres, k):
    neighbors = torch.rand(2, centres, 80).argsort(2)[..., :k]
    layers = [t for a, b in pairwise(widths) for t in (torch.randn(a, b), torch.randn(b))]

    def pool(features, origins, *layers, backend):
        pairs = list(zip(layers[::2], layers[1::2], strict=True))
        return torch.cat(
            [t.flatten() for t in neighbor_mlp(features, origins, neighbors, pairs, backend)]
        )

    inputs = torch.randn(2, 80, widths[0]), torch.randn(2, centres, widths[0]), *layers
    assert max(errors_against_float64(pool, inputs)) < 1e-5


@pytest.mark.parametrize("training", [True, False])
def test_the_fused_block_is_the_plain_one_with_its_batch_norms(training):
    fused = MultiScaleGrouping(2, (4, 9), (8, 6, 10), bias=True, backend="fused").train(training)
    for module in fused.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            for values in module.weight, module.bias, module.running_mean:
                torch.nn.init.normal_(values)  # Some gains are negative.
    plain = deepcopy(fused).double()
    plain.backend = "reference"
    points, features, upstream = torch.randn(3, 40, 3), torch.randn(3, 40, 2), torch.randn(3, 7, 20)
    results = []
    for block, dtype in (fused, torch.float32), (plain, torch.float64):
        given = points.to(dtype), points[:, :7].to(dtype), features.to(dtype)
        (result := torch.cat(block(*given), 2)).backward(upstream.to(dtype))
        gradients = torch.cat([p.grad.flatten() for p in block.parameters()])
        results.append([result, gradients, *block.buffers()])
    for got, want in zip(*results, strict=True):
        assert relative_error(got, want.double()) < 1e-5
