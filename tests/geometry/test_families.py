import math

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from partwhole import SettingError
from partwhole.geometry import (
    Affine,
    Lighting,
    Projective,
    Rotation3D,
    Shift,
    Similarity,
    elastic,
    find_family,
    homography,
    project,
)
from partwhole.geometry.projective import CORNERS

FAMILIES = [
    Shift(20, 28),
    Similarity(20, 28),
    Affine(20, 28),
    Affine(32, 32, pivot=0.5),
    Projective(20, 28),
    Projective(32, 32, pivot=0.5, in_pixels=True),
    Projective(224, 224, pivot=0.5, in_pixels=True),
    Rotation3D(),
    Lighting(),
]


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_family_is_a_group_whose_target_names_its_members(family):
    state = torch.get_rng_state()
    drawn = family.sample(200, generator())
    assert torch.equal(drawn, family.sample(200, generator()))
    assert torch.equal(state, torch.get_rng_state())
    identity = torch.eye(drawn.shape[1]).expand_as(drawn)
    assert_close(family.compose(drawn, family.invert(drawn)), identity, atol=1e-5, rtol=0)
    assert_close(family.from_target(family.target(drawn)), drawn, atol=2e-4, rtol=0)


@pytest.mark.parametrize("family", [Shift(41, 41, 2), Affine(41, 41, 30, 5, 0.1, 0.03), Lighting()])
def test_warping_twice_is_warping_by_the_composition(family):
    axis = torch.linspace(-1, 1, 41)
    blob = (-20 * ((axis[:, None] - 0.1) ** 2 + (axis + 0.15) ** 2)).exp().expand(5, 1, 41, 41)
    inner, outer = family.sample(5), family.sample(5)
    twice = family.warp(family.warp(blob, inner), outer)
    assert_close(twice, family.warp(blob, family.compose(outer, inner)), atol=0.06, rtol=0)


@pytest.mark.parametrize("family", [Shift(6, 9), Affine(6, 9)])
def test_a_shift_moves_columns_by_x_and_fills_with_zeros(family):
    images, want = torch.rand(1, 2, 6, 9), torch.zeros(1, 2, 6, 9)
    want[..., :5, 2:] = images[..., 1:, :7]
    assert_close(family.warp(images, family.make(shift=(2, -1))[None]), want)


def test_both_ends_of_a_shifts_range_are_drawn():
    family = Shift(28, 28, 2)
    assert set((2 * family.target(family.sample(500))).round().flatten().tolist()) == {
        -2,
        -1,
        0,
        1,
        2,
    }


def test_the_affine_target_is_the_published_one():
    family = Affine(30, 30)
    matrix = family.make(shift=(3, -6), rotate=60, scale=1.15, shear=-15)
    want = torch.tensor([[0.5, math.sqrt(0.75), 0.5, -1, 0.5, -0.5]])
    assert_close(family.target(matrix[None]), want)
    assert_close(matrix[0, 1], torch.tensor(-1.15 * math.sqrt(0.5)))


def test_a_homography_takes_the_corners_to_their_places():
    square = torch.tensor(CORNERS).double()
    corners = square + 0.3 * torch.randn(50, 4, 2).double().tanh()
    landed = torch.nn.functional.pad(square, (0, 1), value=1.0) @ homography(corners).mT
    assert_close(landed[..., :2] / landed[..., 2:], corners)


def test_the_published_projective_warp_is_pillows():
    """The authors warp with Pillow, from the eight numbers that their target standardises."""
    family, pixels = (
        Projective(32, 32, pivot=0.5, in_pixels=True),
        np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8),
    )
    drawn = family.sample(20, generator())
    ours = 255 * family.warp(
        torch.tensor(pixels / 255).float().expand(20, 1, 32, 32), drawn, 128 / 255
    )
    numbers = family.target(drawn) * torch.tensor([1, 1, 20, 1, 1, 20, 0.015, 0.015])
    numbers += torch.tensor([0, 0, 16, 0, 0, 16, 0, 0])
    for image, row in zip(ours, numbers.tolist(), strict=True):
        theirs = Image.fromarray(pixels).transform(
            (32, 32), Image.PERSPECTIVE, row, Image.BILINEAR, fillcolor=128
        )
        assert (abs(image[0].numpy() - np.asarray(theirs)) > 1.1).mean() < 0.003


@pytest.mark.parametrize(
    ("family", "loss"),
    [
        (Affine(32, 32), 0.39),
        (Projective(32, 32, pivot=0.5, in_pixels=True), 0.51),
        (Projective(224, 224, pivot=0.5, in_pixels=True), 1),
        (Projective(32, 32), 1),
    ],
)
def test_a_constant_predictor_has_the_known_loss(family, loss):
    targets = family.target(family.sample(100_000, generator()))
    assert targets.isfinite().all()
    assert float(targets.var(0).mean()) == pytest.approx(loss, rel=0.03)


@pytest.mark.parametrize("value", [0.0, 1.0, 1e30, math.nan])
def test_a_singular_prediction_gives_finite_pixels(value):
    family, images = Projective(8, 8), torch.rand(2, 1, 8, 8)
    assert family.warp(images, family.from_target(torch.full((2, 8), value))).isfinite().all()
    assert project(images, torch.full((2, 3, 3), value), outside=0.5).isfinite().all()


def test_collapsed_corners_have_finite_gradients():
    corners = torch.zeros(1, 4, 2, requires_grad=True)
    project(torch.rand(1, 1, 8, 8), homography(corners)).sum().backward()
    assert corners.grad.isfinite().all()


def test_rotations_are_proper_and_a_roll_turns_the_image():
    family, images = Rotation3D(), torch.rand(1, 1, 7, 7)
    assert_close(torch.linalg.det(family.sample(9)), torch.ones(9))
    assert_close(family.warp(images, family.make(roll=90)[None]), images.rot90(-1, (2, 3)))


def test_lighting_by_hand():
    family = Lighting()
    lit = family.warp(
        torch.full((1, 1, 1, 1), 0.5), family.make(brightness=0.1, contrast=1.4)[None]
    )
    assert float(lit) == pytest.approx(0.8)


def test_an_elastic_warp_bends_pictures_and_leaves_blanks_blank():
    images = torch.rand(4, 1, 16, 16)
    assert (elastic(images) - images).abs().mean() > 0.1
    assert_close(elastic(torch.ones_like(images)), torch.ones_like(images))


def test_an_unknown_family_gets_a_suggestion():
    with pytest.raises(SettingError, match="Did you mean 'projective'"):
        find_family("projectiv", 8, 8)
