import pytest
import torch
from torch.testing import assert_close

from partwhole.geometry.space import cube_rotations, in_own_frame, random_rotations, rotated


def assert_rotations(matrices):
    assert_close(matrices @ matrices.mT, torch.eye(3).expand_as(matrices), atol=1e-5, rtol=0)
    assert (matrices.det() > 0).all()


def test_the_cube_has_24_rotations():
    assert_rotations(cube := cube_rotations())
    assert len(cube.unique(dim=0)) == 24 and torch.equal(cube[0], torch.eye(3))


def test_random_rotations_are_uniform_or_of_one_angle():
    assert_rotations(drawn := random_rotations(20_000))
    assert drawn.mean(0).abs().max() < 0.02
    assert_close(drawn.square().mean(0), torch.full((3, 3), 1 / 3), atol=0.01, rtol=0)
    traces = random_rotations(5, 1.0).diagonal(dim1=1, dim2=2).sum(1)
    assert_close(traces, 1 + 2 * torch.ones(5).cos())


@pytest.mark.parametrize("widths", [(1, 1, 1), (1, 1, 0), (1, 0, 0)])
def test_a_cloud_is_the_same_in_its_own_frame_however_it_lay(widths):
    cloud = torch.randn(9, 50, 3) * torch.tensor(widths)
    lying = rotated(cloud, random_rotations(9))
    (still, _), (points, frame) = in_own_frame(cloud), in_own_frame(lying)
    assert_rotations(frame)
    assert_close(points, still, atol=1e-5, rtol=0)
    assert_close(rotated(lying, frame), points, atol=1e-5, rtol=0)
