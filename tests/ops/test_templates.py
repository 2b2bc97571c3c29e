import math
from functools import partial

import pytest
import torch
from samples import errors_against_float64
from torch.testing import assert_close

from partwhole.ops import template_log_likelihood


def problem(batch=3, parts=5, channels=1, canvas=(9, 11), template=(4, 5), zoom=2.0):
    return [
        torch.rand(batch, channels, *canvas),
        torch.rand(batch, parts, channels, *template),
        torch.randn(parts, 1, *template),
        zoom * (torch.eye(2, 3) + 0.4 * torch.randn(batch, parts, 2, 3)),
        torch.rand(batch, parts).clamp_min(0.01),
        torch.rand(channels),
        torch.randn(channels),
    ]


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_by_hand(backend):
    """A flat template covers the left column of a 2 x 2 image, and is far from the right one."""
    image = torch.tensor([[[[0.9, 0.1], [0.7, 0.3]]]])
    template, alpha = torch.full((1, 1, 3, 3), 0.8), torch.full((1, 1, 3, 3), 1.5)
    lookup = torch.tensor([[[[5.0, 0, 5], [0, 0.5, 0]]]])
    background = torch.tensor([0.2]), torch.tensor([-1.0])

    def pixel(y, mean, logit):
        weights = 0.5 * math.exp(logit), math.exp(-1)
        densities = (
            math.exp(-((y - m) ** 2) / 0.18) / (0.3 * math.sqrt(math.tau)) for m in (mean, 0.2)
        )
        return math.log(sum(w * d for w, d in zip(weights, densities, strict=True)) / sum(weights))

    want = pixel(0.9, 0.8, 1.5) + pixel(0.7, 0.8, 1.5) + pixel(0.1, 0, 0) + pixel(0.3, 0, 0)
    got = template_log_likelihood(
        image, template, alpha, lookup, torch.tensor([[0.5]]), *background, 0.3, backend=backend
    )
    assert got.item() == pytest.approx(want, rel=1e-5)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {"batch": 1, "parts": 1, "canvas": (1, 1), "template": (2, 2), "zoom": 0.3},
        {"channels": 3, "canvas": (7, 6), "template": (3, 7)},
        {"canvas": (13, 2), "template": (1, 4)},
        {"zoom": 0.2},  # Templates larger than the canvas.
        {"zoom": 30.0, "canvas": (33, 31), "parts": 20},  # Smaller than a pixel.
        {"batch": 4, "parts": 40, "canvas": (40, 40), "template": (11, 11)},
    ],
)
@pytest.mark.parametrize("std", [1.0, 0.25, 0.02])
def test_fused_matches_float64(each_level, sizes, std):
    errors = errors_against_float64(partial(template_log_likelihood, std=std), problem(**sizes))
    assert max(errors) < 1e-4


@pytest.mark.kernel
def test_pixels_that_all_lie_in_a_templates_fading_edge(each_level):
    inputs = problem(template=(5, 5))
    inputs[3] = 0.05 * torch.randn(3, 5, 2, 3) + torch.tensor([[0, 0, 1.25], [0, 0, -1.25]])
    assert max(errors_against_float64(template_log_likelihood, inputs)) < 1e-4


@pytest.mark.kernel
def test_absent_distant_and_flat_parts(each_level):
    inputs = problem()
    inputs[4][0], inputs[4][1, 0] = 0, 1e-12
    inputs[3][1, 1, :, 2], inputs[3][2, 2, :, 0] = 1e30, 0
    assert max(errors_against_float64(template_log_likelihood, inputs)) < 1e-4


@pytest.mark.kernel
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("entry", [0, 1, 2])
def test_a_broken_pose_spoils_its_own_image_only(each_level, bad, entry):
    inputs = problem()
    inputs[3][1, 0, 0, entry] = bad
    inputs[3].requires_grad_()
    assert template_log_likelihood(*inputs, backend="fused").isnan().tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.kernel
def test_an_empty_batch(each_level):
    assert template_log_likelihood(*problem(batch=0), backend="fused").shape == (0,)


@pytest.mark.kernel
def test_neither_threads_nor_gradients_change_the_result(each_level, threads):
    inputs = problem(batch=7)
    plain = template_log_likelihood(*inputs, backend="fused")
    gradients = []
    for count in 1, 3:
        threads(count)
        result = template_log_likelihood(*(t.requires_grad_() for t in inputs), backend="fused")
        assert_close(result, plain, rtol=0, atol=0)
        gradients.append(torch.autograd.grad(result.sum(), inputs))
    assert all(map(torch.equal, *gradients))


def test_maps_without_a_channel_axis_are_refused():
    inputs = problem(parts=3, channels=3)
    inputs[2] = inputs[2][:, 0]
    with pytest.raises(ValueError, match="alpha must broadcast"):
        template_log_likelihood(*inputs)
