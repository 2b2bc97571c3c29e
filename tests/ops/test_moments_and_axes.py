import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from partwhole.ops import agreed_axes, neighbor_moments

pytestmark = pytest.mark.kernel

ENTRIES = [0, 1, 2, 1, 2, 0], [0, 1, 2, 2, 0, 1]


def normals_as_votes(normals):
    return (normals[..., ENTRIES[0]] * normals[..., ENTRIES[1]]).movedim(2, 0)


def boxes(batch, parts, noise):
    """The normals of turned boxes, and the turns."""
    turns = torch.tensor(Rotation.random(batch or 1, 0).as_matrix()[:batch])
    normals = turns[:, torch.arange(parts) % 3] + noise * torch.randn(batch, parts, 3)
    return torch.nn.functional.normalize(normals, dim=2), turns


def degrees_off(axes, turns):
    return (axes.double() @ turns.mT).abs().amax(2).clamp(max=1).acos().rad2deg().max()


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_moments_are_numpys_mean_and_covariance(backend):
    points, neighbors = torch.randn(1, 20, 3), torch.randint(20, (1, 1, 9))
    moments = neighbor_moments(points, neighbors, [4, 9], backend)[:, 0, 0].T
    for count, got in zip([4, 9], moments, strict=True):
        own = points[0, neighbors[0, 0, :count]].numpy()
        assert np.allclose(got, [*own.mean(0), *np.cov(own.T, bias=True)[ENTRIES]], atol=1e-6)


@pytest.mark.parametrize(("batch", "centres"), [(0, 3), (1, 1), (3, 37)])
def test_moments_match_float64_far_from_the_origin(each_level, batch, centres):
    points = (1000 + torch.randn(batch, 3, 50)).mT
    neighbors = torch.randint(50, (batch, centres, 20))[..., :13]
    want = neighbor_moments(points.double(), neighbors, [1, 5, 12], "reference").float()
    assert_close(
        neighbor_moments(points, neighbors, [1, 5, 12], "fused"), want, atol=1e-5, rtol=1e-6
    )


def test_moments_have_a_gradient():
    points, neighbors = torch.randn(1, 6, 3).double().requires_grad_(), torch.randint(6, (1, 2, 4))
    assert torch.autograd.gradcheck(lambda p: neighbor_moments(p, neighbors, [2, 4]), points)
    assert neighbor_moments(points.float(), neighbors, [4]).requires_grad


@pytest.mark.parametrize(
    ("points", "place", "counts", "message"),
    [
        ((1, 5, 2), 0, [2], "Expected points"),
        ((1, 5, 3), 0, [3, 2], "must rise"),
        ((1, 5, 3), 0, [4], "must rise"),
        ((1, 5, 3), 5, [2], "out of range"),
    ],
)
def test_moments_refuse_what_does_not_fit(points, place, counts, message):
    with pytest.raises(ValueError, match=message):
        neighbor_moments(torch.zeros(points), torch.full((1, 2, 3), place), counts, "fused")


@pytest.mark.parametrize(("batch", "parts"), [(0, 4), (1, 3), (5, 37), (2, 512)])
def test_axes_match_float64(each_level, batch, parts):
    votes = normals_as_votes(boxes(batch, parts, 0.1)[0])
    want = agreed_axes(votes, [0, 0, 4, 8], "reference").float()
    assert_close(agreed_axes(votes.float(), [0, 0, 4, 8], "fused"), want, atol=1e-4, rtol=0)


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_one_vote_gives_its_eigenvectors(backend):
    halves = torch.randn(20, 3, 3)
    matrices = halves @ halves.mT
    axes = agreed_axes(matrices[:, None, *ENTRIES].movedim(2, 0), [0] * 5, backend)
    values = (axes @ matrices @ axes.mT).diagonal(dim1=1, dim2=2).sort().values
    assert_close(values, torch.linalg.eigvalsh(matrices), atol=1e-3, rtol=0)
    assert_close(axes.det(), torch.ones(20))


def test_sharpness_outvotes_a_slanting_face():
    normals, turns = boxes(8, 90, 0)
    normals[:, :25] = (0.94 * turns[:, 0] + 0.342 * turns[:, 1])[:, None]
    votes = normals_as_votes(normals).float()
    assert degrees_off(agreed_axes(votes, [0] * 8), turns) > 5
    assert degrees_off(agreed_axes(votes, [0, 0, 0, 4, 8, 16, 32, 32]), turns) < 0.5


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_balls_and_nothing_vote_for_no_turn(backend):
    votes = torch.tensor([[1.0, 1, 1, 0, 0, 0], [0] * 6]).T[..., None]
    assert_close(agreed_axes(votes, [0, 8], backend), torch.eye(3).expand(2, 3, 3))
    with pytest.raises(ValueError, match="Expected votes"):
        agreed_axes(votes[:5], [0], backend)
