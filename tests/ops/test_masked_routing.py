"""Routing with a mask or a presence for each part."""

from functools import partial

import pytest
import torch
from samples import errors_against_float64
from torch.testing import assert_close

from partwhole.nn import ConvCapsules, RoutedCapsules
from partwhole.nn.routing import DynamicRouting
from partwhole.ops import dynamic_routing, routing_couplings, squash


def problem(batch=5, parts=7, part_dim=4, wholes=3, whole_dim=6):
    weight = RoutedCapsules(parts, part_dim, wholes, whole_dim).weight.detach()
    presence = torch.rand(batch, parts) * (torch.rand(batch, parts) < 0.7)
    presence[:, 8:30] = 0  # Whole blocks of the kernel's are absent.
    poses = squash(torch.randn(batch, parts, part_dim))
    return poses, weight, 0.1 * torch.randn(wholes, whole_dim), presence


def route(poses, weight, bias, presence, **options):
    return dynamic_routing(poses, weight, bias=bias, presence=presence, **options)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "sizes", [(0, 3, 8, 2, 16), (2, 150, 16, 19, 4), (150, 77, 8, 2, 16), (9, 35, 13, 11, 3)]
)
@pytest.mark.parametrize(
    "options", [{}, {"iterations": 1}, {"leaky": True}, {"iterations": 2}, {"detach": True}]
)
def test_fused_matches_float64(each_level, sizes, options):
    assert max(errors_against_float64(partial(route, **options), problem(*sizes))) < 1e-5


def test_presence_is_the_amendment_of_zhao_and_others():
    poses, weight, _, presence = (tensor.double() for tensor in problem())
    votes = torch.einsum("ijdk,bik->bijd", weight, poses)
    wholes, couplings = DynamicRouting(7, 3, leaky=True, amend=True)(votes, presence)
    assert_close(route(poses, weight, None, presence, leaky=True), wholes)
    assert_close(routing_couplings(poses, weight, leaky=True, presence=presence), couplings[-1])


@pytest.mark.kernel
@pytest.mark.parametrize("backend", ["fused", "reference"])
@pytest.mark.parametrize(("batch", "iterations"), [(1, 3), (5, 3), (5, 1)])
def test_padding_is_the_same_as_no_part_even_if_it_is_nan(each_level, backend, batch, iterations):
    poses, weight, bias, _ = problem(batch, 20, 16, 3, 4)
    poses[:, 12:], options = torch.nan, {"backend": backend, "iterations": iterations}
    leaves = poses.requires_grad_(), weight.requires_grad_()
    results = [
        route(poses, weight, bias, (torch.arange(20) < 12).expand(batch, -1), **options),
        route(poses[:, :12], weight[:12], bias, None, **options),
    ]
    assert_close(*([one, *torch.autograd.grad(one.square().sum(), leaves)] for one in results))


def test_a_presence_has_second_derivatives():
    leaves = [tensor.requires_grad_() for tensor in problem()]
    seconds = []
    for backend in "fused", "reference":
        wholes = route(*leaves, backend=backend)
        (first,) = torch.autograd.grad(wholes.square().sum(), leaves[3], create_graph=True)
        seconds.append(torch.autograd.grad(first.square().sum(), leaves))
    assert_close(*seconds)


@pytest.mark.parametrize("routing", ["dynamic", "uniform", "em", "self-attention"])
def test_a_shared_layer_takes_sets_of_any_size(routing):
    layer = RoutedCapsules(2, 4, 3, 5, routing=routing, shared=True).eval()
    sets = [squash(torch.randn(size, 4)) for size in (2, 10, 6)]
    padded = torch.nn.utils.rnn.pad_sequence(sets, batch_first=True, padding_value=torch.nan)
    alone = torch.cat([layer(one[None]) for one in sets])
    mask = ~padded[..., 0].isnan()
    assert_close(layer(padded, presence=mask), alone, atol=1e-4, rtol=1e-4)
    assert_close(layer(padded, True, presence=mask)[0], alone, atol=1e-4, rtol=1e-4)


def test_a_masked_grid_is_one_whose_capsules_are_absent():
    layer, grid = ConvCapsules(2, 4, 3, 5, padding=1), squash(torch.randn(2, 4, 5, 2, 4))
    mask = torch.rand(2, 4, 5, 2) < 0.6
    assert_close(layer(grid, mask), layer(grid * mask[..., None]))


def test_shapes_that_do_not_fit_are_named():
    poses, weight, bias, presence = problem()
    with pytest.raises(ValueError, match=r"presence must be \[5, 7\]"):
        route(poses, weight, bias, presence.T)
    with pytest.raises(ValueError, match="groups of 2"):
        RoutedCapsules(2, 4, 3, 5, shared=True)(poses)
    with pytest.raises(ValueError, match="presence has the wrong shape"):
        torch.ops.partwhole.dynamic_routing(poses, weight, bias, 3, False, False, presence[1:])
