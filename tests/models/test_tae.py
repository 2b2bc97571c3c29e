import numpy as np
import pytest
import torch
from samples import build, shapes, train_tiny
from torch.testing import assert_close

import partwhole as pw
from partwhole.datasets import rendering
from partwhole.evaluation.equivariance import pose_measures
from partwhole.models.base import count_parameters
from partwhole.nn import TransformingCapsules
from partwhole.nn.transforming import Grid


@pytest.mark.parametrize(("transform", "count"), [("shift", 732_210), ("affine", 1_608_850)])
def test_the_published_sizes(transform, count):
    assert count_parameters(build("tae", preset="paper", transform=transform)) == count


def test_the_published_grid():
    with torch.device("meta"):
        layer = TransformingCapsules((2, 96, 96), Grid((96, 96), 11, 3, 22), 9, (32, 64), (128,))
    assert (layer.count, sum(p.numel() for p in layer.parameters()) // 10**6) == (900, 123)


def test_a_grid_draws_each_patch_around_what_it_saw():
    grid, images = Grid((10, 13), 4, 3, 8), torch.rand(1, 1, 10, 13)
    patches = torch.nn.functional.pad(grid.cut(images).unflatten(2, (4, 4)), (2, 2, 2, 2))
    covered = torch.nn.functional.pad(
        grid.cut(torch.ones_like(images)).unflatten(2, (4, 4)), (2,) * 4
    )
    assert_close(
        grid.overlap_add(patches.flatten(2)) / grid.overlap_add(covered.flatten(2)), images
    )


def test_the_batched_layer_is_a_loop_over_capsules():
    layer = TransformingCapsules((1, 3, 3), 2, 2, (4,), (5,), torch.nn.Sigmoid).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    x, want = torch.rand(9).double(), 0
    for k in range(2):
        own = lambda part, v: v @ part.weight[k] + part.bias[k, 0]  # noqa: B023, E731
        hidden = (
            layer.eye.weight[4 * k : 4 * k + 4] @ x + layer.eye.bias[4 * k : 4 * k + 4]
        ).sigmoid()
        units = own(layer.generation[0], own(layer.pose, hidden) + 1).sigmoid()
        pen = layer.pen.weight[:, 6 * k : 6 * k + 6]
        want = want + own(layer.presence, hidden).sigmoid() * (pen[:, :5] @ units + pen[:, 5])
    poses, presence = layer.recognise(x.view(1, 1, 3, 3))
    assert_close(
        layer.generate(poses.double() + 1, presence.double()).flatten(), want, atol=1e-5, rtol=0
    )
    assert not layer.generate(poses.double(), 0 * presence.double()).any()


def test_pose_r2_pools_capsules_by_presence_and_never_averages_them():
    asked, noise = torch.randn(4000, 1, 2).expand(-1, 2, -1), torch.randn(4000, 1, 2)
    before, ones = torch.zeros(4000, 2, 2), torch.ones(4000, 2)
    # The mean of these two capsules follows the shift exactly, and each alone has an R² of a half.
    after = asked + torch.cat([noise, -noise], 1)
    pooled = pose_measures(before, after, asked, ones, ones)
    assert (pooled["pose_r2"], pooled["pose_slope"]) == pytest.approx((0.5, 1), abs=0.03)
    after = torch.cat([asked[:, :1] / 2, 100 * noise], 1)
    weighted = pose_measures(before, after, asked, ones, ones * torch.tensor([1, 0]))
    assert list(weighted.values()) == pytest.approx([1, 0.5, 1, 2 / 3])


def test_recognition_never_sees_the_target(monkeypatch):
    model, seen = build("tae", (1, 12, 12)), []
    model.capsules.eye.register_forward_hook(lambda *_: seen.append(1))
    batch = pw.data.Batch(torch.arange(4), torch.rand(4, 1, 12, 12), None)
    assert (list(model.loss(batch, 0)), len(seen)) == (["loss"], 1)
    assert "pose" in build("tae", (1, 12, 12), pose_weight=1).loss(batch, 0)


def test_it_learns_to_redraw_at_a_new_pose():
    images = shapes(300, (14, 14))[0]
    images[images < 255] = 0
    sizes = {"capsules": 8, "recognition": [24], "generation": [24]}
    run = train_tiny("tae", images, sizes, steps=500, batch_size=32, lr=0.01, report=True)
    assert run.evaluate()["error_ratio"] < 0.6 < run.evaluate()["shuffled_error_ratio"]
    moved = run.transform(images[:50], shift=(2, 0))[:, 0]
    error = [np.square(moved - np.roll(images[:50] / 255, by, 2)).mean() for by in (2, 0, -2)]
    assert error == sorted(error)
    assert "Generative fields" in (run.path / "report.html").read_text()


@pytest.mark.parametrize("transform", ["affine", "lighting", "projective"])
def test_each_variant_trains_and_takes_a_matrix(transform):
    run = train_tiny("tae", model={"transform": transform})
    identity = np.eye(2 if transform == "lighting" else 3)
    assert run.transform(np.zeros((12, 12)), identity).shape == (1, 1, 12, 12)


@pytest.mark.parametrize(
    ("amounts", "message"),
    [
        ({"rotate": 5}, "Choose from: shift"),
        ({"shift": 3}, r"shift is \(x, y\)"),
        ({"matrix": [1]}, "3 x 3"),
    ],
)
def test_an_impossible_transformation_is_explained(amounts, message):
    with pytest.raises(pw.SettingError, match=message):
        train_tiny("tae").transform(np.zeros((12, 12)), **amounts)


@pytest.mark.parametrize("grid", [{}, {"capsules": None, "field": 12, "stride": 10, "reach": 16}])
def test_the_viewpoint_variant_needs_solids(monkeypatch, grid):
    with pytest.raises(pw.DataError, match="Use the data set solids"):
        train_tiny("tae", model={"transform": "viewpoint"})
    monkeypatch.setattr(rendering, "TRAIN", 30)
    monkeypatch.setattr(rendering, "TEST", 10)
    run = train_tiny("tae", "solids", {"transform": "viewpoint"} | grid, report=True)
    assert run.transform(np.zeros((2, 32, 32)), yaw=10).shape == (1, 2, 32, 32)


def test_rendering_gives_the_outline_and_shade_of_known_solids():
    def area(rounded, half, turned):
        piece = torch.tensor([[[rounded, [0, 0, 0], half]]]).float()
        image = rendering.render(piece, turned[None], (201, 201))
        return float((image > 0).sum()) * 1e-4, float(image[0, 100, 100])

    still, turned = torch.eye(3), pw.geometry.Rotation3D().make(yaw=45)
    facing = 0.3 + 0.7 * 0.8
    assert area([1, 1, 1], [0.5] * 3, turned) == pytest.approx((np.pi / 4, facing), rel=0.02)
    assert area([1, 1, 0], [0.5, 0.25, 0.1], still) == pytest.approx((np.pi / 8, facing), rel=0.02)
    assert area([0, 0, 0], [0.5] * 3, turned)[0] == pytest.approx(2**0.5, rel=0.02)
