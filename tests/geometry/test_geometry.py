import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from partwhole.geometry import compose, invert, pose_map, transform_points, warp


def square(pose):
    return torch.cat([pose, pose.new_tensor([0, 0, 1]).expand(*pose.shape[:-2], 1, 3)], -2)


def test_the_pose_map_by_hand():
    """A quarter turn, with sx = 0.51, sy = 0.76, h = 0.5, tx = -0.5 and ty = 0."""
    half = math.atanh(0.5) / 5
    got = pose_map(torch.tensor([0, math.log(3), 0.25, half, -half, 0]))
    assert_close(got, torch.tensor([[0.38, -0.51, -0.5], [0.76, 0, 0]]))


def test_the_determinant_is_the_product_of_the_scales():
    raw = torch.randn(100, 6, dtype=torch.float64)
    assert_close(pose_map(raw)[..., :2].det(), (raw[:, :2].sigmoid() + 0.01).prod(1))


def test_a_similarity_keeps_angles():
    raw = torch.randn(100, 6)
    linear = pose_map(raw, similarity=True)[..., :2]
    assert_close(linear @ linear.mT, (raw[:, :1, None].sigmoid() + 0.01) ** 2 * torch.eye(2))


def test_composing_and_inverting_are_matrix_algebra():
    a, b = torch.randn(4, 1, 2, 3, dtype=torch.float64), torch.randn(5, 2, 3, dtype=torch.float64)
    assert_close(square(compose(a, b)), square(a) @ square(b))
    assert_close(square(invert(b)), square(b).inverse())
    points = torch.randn(5, 7, 2, dtype=torch.float64)
    assert_close(
        transform_points(compose(a, b), points), transform_points(a, transform_points(b, points))
    )


def test_x_is_columns_and_y_points_down():
    image = torch.rand(1, 2, 5, 9)
    one_right_two_down = torch.tensor([[[1, 0, 2 / 8], [0, 1, 2 * 2 / 4]]])
    assert_close(warp(image, one_right_two_down), F.pad(image, (1, -1, 2, -2)))


def test_a_pose_of_scale_one_half_shrinks_a_template():
    drawn = warp(torch.ones(1, 1, 101, 101), 0.5 * torch.eye(2, 3)[None], (21, 21))[0, 0]
    assert drawn[10].round().tolist() == [0] * 5 + [1] * 11 + [0] * 5


def test_a_3_by_3_matrix_is_refused():
    with pytest.raises(ValueError, match=r"\[..., 2, 3\]"):
        invert(torch.eye(3))
