import numpy as np
import pytest
import torch
import torch.nn.functional as F
from samples import clouds, shapes, train_tiny
from torch.testing import assert_close

import partwhole as pw
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.kinds.shapes.movements import DISTURBANCES, as_scanned, bent, mixed
from partwhole.data.leakage.signatures import values_key
from partwhole.datasets import open_inputs
from partwhole.geometry.space import normalised
from partwhole.settings import DataSettings


def spheres(count=20):
    """With normals, which still tell where a point was once the cloud is centred anew."""
    points = F.normalize(torch.randn(count, 1024, 3), dim=2)
    return normalised(torch.cat([points, points], 2))


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("missing points", 0, 0.1),
        ("uneven density", 0.3, 0.48),
        ("hidden points", 0.35, 0.5),
        ("one-sided views", 0.46, 0.54),  # The centroid of a hemisphere is at half its radius.
    ],
)
def test_half_of_a_sphere_is_left_on_one_side(name, least, most):
    left = DISTURBANCES[name].apply(spheres(), 0.5)
    assert all(len(cloud.unique(dim=0)) == 512 for cloud in left)
    assert least < left[..., 3:].mean(1).norm(dim=1).mean() < most
    assert_close(left[..., :3].mean(1), torch.zeros(20, 3), atol=1e-5, rtol=0)
    assert_close(left[..., :3].norm(dim=2).amax(1), torch.ones(20))


@pytest.mark.parametrize("name", DISTURBANCES)
def test_no_amount_is_no_change(name):
    given = spheres(2)
    assert_close(DISTURBANCES[name].apply(given, 0).sort(1).values, given.sort(1).values)


def test_scans_say_where_their_points_came_from():
    given = spheres(400)
    flawed, rows = as_scanned(given, 0.3)
    assert torch.equal(flawed[..., 3:], given[..., 3:].take_along_dim(rows[..., None], 1))
    kept = torch.tensor([len(own.unique()) / 1024 for own in rows])
    assert (kept < 1).float().mean() == pytest.approx(0.3, abs=0.07)
    assert kept.min() > 0.39 and kept[kept < 1].max() < 0.81


def test_a_large_cloud_keeps_the_key_that_stored_runs_know_it_by():
    cloud, kind = clouds(1, 500)[0][0], ShapeKind(64, thinning="axes")
    collection = open_inputs(cloud, kind, DataSettings(), [])
    (key,) = ShapeKind.survey(collection, DataSettings(points=64)).keys
    assert key == values_key(kind.load(collection)[0].numpy())
    assert not np.allclose(kind.load(collection), ShapeKind(64).load(collection))


def test_turning_in_training_is_for_shapes():
    flat = torch.randn(500, 8, 3) * torch.tensor([1, 1, 0])
    spreads = ShapeKind(augment="turn").vary(flat).var((0, 1))
    assert spreads.min() > 0.8 * spreads.max()
    with pytest.raises(pw.UserError, match="turn is for 3-D shapes"):
        train_tiny("cnn", shapes(30), reading={"augment": "turn"})


def test_bent_normals_stay_square_to_the_bent_surface():
    clouds = spheres(5).double()
    along = F.normalize(
        torch.linalg.cross(clouds[..., 3:], torch.randn_like(clouds[..., :3])), dim=2
    )
    both = bent(torch.cat([clouds, clouds + 1e-6 * F.pad(along, (0, 3))], 1), 0.1)
    moved, beside = both.chunk(2, 1)
    steps = F.normalize(beside[..., :3] - moved[..., :3], dim=2)
    assert (steps * moved[..., 3:]).sum(2).abs().max() < 1e-4
    assert (steps * clouds[..., 3:]).sum(2).abs().max() > 0.1


def test_mixing_swaps_one_ball_of_points_and_tells_which():
    clouds = spheres(400)[:, :100]
    clouds[..., 3] = torch.arange(400)[:, None]
    found, is_foreign = mixed(clouds, 0.5)
    assert torch.equal(found[..., 3], (clouds[..., 3] - is_foreign.float()) % 400)
    shares = is_foreign.float().mean(1)
    assert 0.4 < (shares > 0).float().mean() < 0.6 and 0.45 < shares.max() <= 0.5
    at = shares.argmax()
    inside, outside = found[at, is_foreign[at], :3], found[at, ~is_foreign[at], :3]
    assert inside.mean(0) @ outside.mean(0) < -0.1  # Two halves of a sphere.
