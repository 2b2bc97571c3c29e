import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from samples import errors_against_float64
from torch.testing import assert_close

from partwhole.geometry.frames import frame
from partwhole.ops import fit_edges, lead_votes, resample, ridges, sample_frames

pytestmark = pytest.mark.kernel
SHAPES = [(2, 1, 37, 45), (1, 3, 70, 19), (3, 2, 1, 5), (1, 1, 6, 1), (0, 1, 4, 4)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("step", "origin"), [(1, (0, 0)), (2.7, (-3, 1.5)), (0.4, (2, 90)), (50, (0, 0))]
)
def test_resampling_matches_its_reference(each_level, shape, step, origin):
    pixels = torch.randint(256, shape, dtype=torch.uint8).movedim(1, 3)
    got, want = (resample(pixels, step, (35, 11), origin, b) for b in ("fused", "reference"))
    assert_close(got, want, atol=1e-5, rtol=0)


def test_resampling_is_pillows_bilinear_filter():
    pixels = torch.randint(256, (1, 60, 90, 1), dtype=torch.uint8)
    want = Image.fromarray(pixels[0, ..., 0].numpy() / np.float32(255)).resize(
        (36, 24), Image.BILINEAR
    )
    assert_close(
        resample(pixels, 2.5, (24, 36))[0, 0], torch.tensor(np.array(want)), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_ridges_match_float64(each_level, shape):
    images = torch.rand(shape)
    assert_close(
        ridges(images, "fused"), ridges(images.double(), "reference").float(), atol=1e-6, rtol=0
    )


def test_the_ridge_of_a_step_by_hand():
    """The blur leaves 1, 5, 11 and 15 sixteenths, so the two pixels at the step rise by 5/16."""
    dx, dy = ridges((torch.arange(12) >= 6).float().expand(1, 1, 5, 12))[0]
    assert_close(dx, F.pad(torch.full((5, 2), 5 / 16), (5, 5)))
    assert not dy.any()


@pytest.mark.parametrize("shape", SHAPES[:-1])
@pytest.mark.parametrize(("count", "points"), [(9, 37), (300, 64), (1, 1)])
def test_sampling_matches_float64_with_its_gradients(each_level, shape, count, points):
    image_of, pattern_of = torch.randint(shape[0], (count,)), torch.randint(3, (count,))

    def sampled(images, frames, patterns, backend):
        return sample_frames(images, image_of, frames, patterns, pattern_of, backend)

    frames = frame(torch.rand(count, 2) * torch.tensor(shape[:1:-1]), torch.randn(count))
    inputs = torch.rand(shape), frames, 3 * torch.randn(3, points, 2)
    assert max(errors_against_float64(sampled, inputs)) < 1e-4


def test_sampling_is_torchs_grid_sample():
    images, frames, points = torch.rand(4, 2, 9, 13), 4 * torch.randn(4, 2, 3), torch.randn(21, 2)
    places = (points @ frames[..., :2].mT + frames[:, None, :, 2]) / torch.tensor([6.5, 4.5]) - 1
    want = F.grid_sample(images, places[:, None], padding_mode="border", align_corners=False)
    assert_close(sample_frames(images, torch.arange(4), frames, points), want[:, :, 0])


def test_frames_that_are_not_finite_read_no_stray_memory(each_level):
    frames = torch.tensor([math.nan, math.inf, -math.inf, 1e30]).view(4, 1, 1).expand(4, 2, 3)
    images, each = torch.ones(1, 1, 5, 5), torch.zeros(4, dtype=torch.long)
    assert sample_frames(images, each, frames, torch.randn(20, 2), backend="fused").eq(1).all()
    fit_edges(images, each, frames, torch.randn(1, 16, 4), each, [1], 1, "fused")
    with pytest.raises(ValueError, match="out of range"):
        sample_frames(images, each + 1, frames, torch.randn(20, 2), backend="fused")


@pytest.mark.parametrize("count", [0, 1, 700])
def test_groups_match_their_reference(each_level, count, threads):
    given = (
        torch.randn(count, 4) * torch.tensor([2, 2, 0.4, 0.4]),
        torch.rand(count),
        torch.randint(3, (count,)),
    )
    want = lead_votes(*given, "reference")
    for number in 1, 3:
        threads(number)
        assert lead_votes(*given, "fused").equal(want)


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_groups_by_hand(backend):
    """The second is densest, and takes its neighbours. The last is in another pool."""
    votes = F.pad(torch.tensor([[0.0], [0.6], [1.2], [1.9], [0.6]]), (0, 3))
    pools = torch.tensor([0, 0, 0, 0, 1])
    assert lead_votes(votes, torch.ones(5), pools, backend).tolist() == [1, 1, 1, 3, 4]


def ellipse(pose, channels):
    """A soft ellipse of half axes 14 and 8 at a pose, and 48 points of its edge with normals."""
    places = torch.cartesian_prod(torch.arange(60.0), torch.arange(60.0)).flip(1) + 0.5
    own = (places - pose[:, 2]) @ torch.linalg.inv(pose[:, :2]).T / torch.tensor([14, 8])
    image = (12 * (1 - own.norm(dim=1))).sigmoid().view(1, 1, 60, 60)
    turn = torch.view_as_real(torch.exp(2j * math.pi * torch.arange(48) / 48))
    edges = torch.cat([turn * torch.tensor([14, 8]), F.normalize(-turn / torch.tensor([14, 8]))], 1)
    return image * torch.linspace(0.4, 1, channels).view(-1, 1, 1), edges[None]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("is_inverted", [False, True])
def test_fitting_finds_the_true_pose_and_matches_float64(each_level, channels, is_inverted):
    true = frame(torch.tensor([31.3, 28.6]), torch.tensor(0.7), 1.1)
    image, edges = ellipse(true, channels)
    image, each = 1 - image if is_inverted else image, torch.zeros(7, dtype=torch.long)
    starts = frame(true[:, 2] + 0.6 * torch.randn(7, 2), 0.7 + 0.05 * torch.randn(7), 1.06)
    got, matches = fit_edges(image, each, starts, edges, each, [1, 1, 1, 1], 1, "fused")
    want = fit_edges(image.double(), each, starts, edges, each, [1, 1, 1, 1], 1, "reference")
    assert_close((got, matches), tuple(t.float() for t in want), atol=1e-3, rtol=0)
    assert_close(got, true.expand(7, 2, 3), atol=0.01, rtol=0)
    assert matches.min() > 0.9


def test_edges_match_noise_by_chance_alone():
    _, edges = ellipse(torch.eye(2, 3), 1)
    frames, each = frame(torch.full((200, 2), 30.0), torch.randn(200)), torch.arange(200)
    _, matches = fit_edges(torch.rand(200, 1, 60, 60), each, frames, edges, 0 * each, [], 1)
    assert abs(matches.mean()) < 0.02
