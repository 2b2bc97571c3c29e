import math

import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from torch.testing import assert_close

from partwhole.geometry import compose, invert
from partwhole.geometry.frames import angle_of, frame
from partwhole.nn import Agreement, Ballots, Framed, FrameVotes, RingSampler, edge_parts
from partwhole.nn.frames import Relations

SIDE = 64
MOVES = {
    "turn": (lambda images: images.rot90(1, (2, 3)), [[0, 1, 0], [-1, 0, SIDE]]),
    "shift": (lambda images: images.roll((-3, 5), (2, 3)), [[1, 0, 5], [0, 1, -3]]),
    "mirror": (lambda images: images.flip(3), [[-1, 0, SIDE], [0, 1, 0]]),
}


def blobs(channels, dtype=torch.float64):
    """Smooth, and blank for a ring's radius inside the border."""
    middle = F.interpolate(torch.rand(2, channels, 5, 5), (16, 16), mode="bicubic")
    return F.pad(middle, [24] * 4).to(dtype)


def wholes(images, rings, voter):
    parts = edge_parts(images, mirror=True)
    return Agreement()(voter(rings(images, parts), parts))[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("move", MOVES)
def test_moving_the_image_moves_the_wholes_with_it(move, seed):
    torch.manual_seed(seed)
    images, (apply, matrix) = blobs(channels := 1 + seed), MOVES[move]
    rings = RingSampler(channels).double()
    voter = FrameVotes(rings.features, 4, width=16).double()
    still, moved = (wholes(each, rings, voter) for each in (images, apply(images)))
    before, after = still.weights.argsort(), moved.weights.argsort()
    assert len(before) > 20
    assert_close(moved.frames[after], compose(images.new_tensor(matrix), still.frames[before]))
    assert_close(moved.classes[after], still.classes[before])
    assert moved.image_of[after].equal(still.image_of[before])


@pytest.mark.parametrize("angle", [0.3, 2.0, -1.1])
def test_a_part_looks_the_same_at_any_angle(angle):
    def picture(pose):
        places = torch.cartesian_prod(*[torch.arange(SIDE) + 0.5] * 2).flip(1)
        x, y = (invert(pose) @ F.pad(places, (0, 1), value=1).T).view(2, 1, 1, SIDE, SIDE)
        return (x / 4).sin() * (y / 5 + 1).cos()

    poses = frame(torch.tensor([[32.0, 32.0], [30.3, 33.8]]), torch.tensor([0, angle]))
    seen = RingSampler(1)(torch.cat([*map(picture, poses)]), Framed(torch.arange(2), poses))
    assert_close(seen[0], seen[1], atol=0.05, rtol=0)


def test_agreement_by_hand():
    """Two votes meet. One lies elsewhere, and one at another angle, which symmetry can forgive."""
    frames = frame(
        torch.tensor([[10.0, 10], [11, 10], [30, 10], [10, 10]]),
        torch.tensor([0.1, 0.1, 0, 0.1 + math.pi]),
    )
    weights, classes = torch.tensor([3.0, 1, 2, 0.5]), torch.eye(2)[[0, 1, 0, 0]]
    votes = Ballots(
        torch.zeros(4, dtype=torch.long), frames, weights, classes, torch.ones(4).long()
    )
    agreed, groups = Agreement()(votes)
    assert groups.tolist() == [0, 0, 1, 2]
    assert_close(agreed.weights, torch.tensor([4, 2, 0.5]))
    assert_close(agreed.frames[0], frame(torch.tensor([10.25, 10]), torch.tensor(0.1)))
    assert_close(agreed.classes[0], torch.tensor([0.75, 0.25]))
    assert Agreement()(votes._replace(symmetry=2 * votes.symmetry))[1].tolist() == [0, 0, 1, 0]


def test_the_loss_is_the_mixtures_likelihood():
    """Up to a constant, with the pose's terms at half weight."""
    voter, label = FrameVotes(3, 2, guesses=1), torch.tensor([1])
    voter.symmetry[1] = 2
    row = [[0.0]], [[[0.0, 1, 0]]], [[[1.0, 2]]], [[[0.5, 2]]], [[[3.0, 4]]], [[0.1]]
    said = Relations(*map(torch.tensor, row))
    truth = frame(torch.tensor([[1.5, -1]]), torch.tensor([0.4]), 1.2)
    pose = stats.laplace.logpdf([1.5, -1, math.log(1.2)], [1, 2, 0.1], [0.5, 2, 0.1]).sum()
    pose += stats.vonmises.logpdf(0.8, 5, math.atan2(4, 3)) + math.log(8 * 8 * 0.2 * 2 * math.pi)
    named = 1 - math.log(2 + math.e)
    assert float(voter.loss(said, truth, label)) == pytest.approx(-named - pose / 2, abs=1e-5)
    assert float(voter.loss(said, truth, -label)) == pytest.approx(1 - named, abs=1e-5)


def test_gradients_reach_a_network_below_the_layers():
    below, rings = torch.nn.Conv2d(1, 2, 3, padding=1), RingSampler(2)
    images = blobs(1, torch.float32)
    parts = edge_parts(images)
    agreed, _ = Agreement()(FrameVotes(rings.features, 3)(rings(below(images), parts), parts))
    (agreed.weights * angle_of(agreed.frames)).sum().backward()
    assert below.weight.grad.isfinite().all() and below.weight.grad.abs().min() > 0
