from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from samples import clouds, halves, shapes, train_tiny
from torch.testing import assert_close

import partwhole as pw
from partwhole.cli import main
from partwhole.data import Batch
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.readers.shapes import read_shape
from partwhole.evaluation.segmentation import shape_ious
from partwhole.models import find_system
from partwhole.models.base import count_parameters
from partwhole.tasks.retrieve import Retrieve
from partwhole.tasks.segment import Segment

MODELS = ["point2spatialcapsule", "pointnet"]


def official(classes=40, points=1024, **changes):
    system = find_system("point2spatialcapsule")
    given = ShapeKind(points), [*map(str, range(classes))]
    is_segmenter = "task" in changes
    task = Segment(*given, categories=changes["categories"]) if is_segmenter else Retrieve(*given)
    return system.model_class()(replace(system.preset("official").model, **changes), task)


def test_the_official_network():
    model = official()
    assert count_parameters(model) == 22_947_072
    assert model.routing.weight.abs().max().item() == pytest.approx(0.00175, rel=0.01)
    schedule = find_system("point2spatialcapsule").preset("official").recipe.schedule
    assert [schedule.share(step, 0, 16) for step in (12_499, 12_500, 10**6)] == [1, 0.7, 0.01]


@pytest.mark.parametrize("task", [{}, {"task": "segment", "categories": (0, 0, 1)}])
def test_every_official_weight_gets_a_gradient(task):
    model = official(3, 80, centres=(64, 16), decoded_points=32, **task)
    labels = torch.tensor([0, 2])[:, None].expand(2, 80) if task else torch.tensor([0, 2])
    model.loss(Batch(None, torch.randn(2, 80, 3), labels), 0)["loss"].backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("name", MODELS)
def test_it_classifies_and_retrieves_whatever_the_order_of_points(name):
    run = train_tiny(name, clouds(90), steps=80, batch_size=16, report=True)
    scores = run.evaluate(clouds(30, seed=1))
    assert min(scores["accuracy"], scores["mean_class_accuracy"], scores["map"]) > 0.85
    assert {match["label"] for match in run.search(2, clouds(30, seed=1), 3)} == {"rod"}
    ties = torch.tensor(clouds(3)[0]).float().mul(2).round() / 6
    assert_close(run.model(ties[:, torch.randperm(64)]), run.model(ties), atol=1e-6, rtol=0)
    assert_close(run.model(ties[:1]), run.model(ties)[:1], atol=1e-5, rtol=0)
    larger = clouds(1, 900)[0][0]
    assert run.predict(larger[::-1]) == run.predict(larger)
    assert "Under missing points" in (run.path / "report.html").read_text()


@pytest.mark.parametrize(
    "change",
    [
        {"shuffle": False},
        {"spatial": False},
        {"assignment": "gaussian"},
        {"pooling": "max"},
        {"centre_votes": False},
        {"mixing": 0, "bending": 0},
        {"iterations": 3, "prior": True},
    ],
    ids=str,
)
def test_each_ablation_learns(change):
    run = train_tiny("point2spatialcapsule", clouds(90), change, steps=80, batch_size=16)
    assert run.evaluate(clouds(30, seed=1))["accuracy"] > 0.7


def test_clouds_of_many_sizes_train_with_normals():
    for at, (count, name) in enumerate(zip([5, 300, 9000] * 4, "ab" * 6, strict=True)):
        Path("d", name).mkdir(parents=True, exist_ok=True)
        points = clouds(1, count, at)[0][0]
        np.save(
            f"d/{name}/{at}.npy",
            np.hstack([points, points / np.linalg.norm(points, axis=1)[:, None]]),
        )
    run = train_tiny("point2spatialcapsule", "d", reading={"normals": True})
    assert run.read("d").batch(torch.arange(12)).inputs.shape == (12, 64, 6)


def test_iou_by_hand():
    labels, predicted = (
        torch.tensor([[0, 0, 0, 1], [3, 3, 3, 3]]),
        torch.tensor([[0, 0, 1, 1], [0] * 4]),
    )
    ious = shape_ious(predicted, labels, torch.tensor([0, 0, 0, 1]))
    assert ious.tolist() == pytest.approx([(2 / 3 + 1 / 2 + 1) / 3, 0])


@pytest.mark.parametrize("name", MODELS)
def test_it_segments_and_writes_every_point_with_the_users_numbers(name):
    run = train_tiny(
        name, halves(120), {"task": "segment"}, steps=100, batch_size=16, out="r", report=True
    )
    assert (run.classes, run.model.config.categories) == (["7", "8", "20", "21"], (0, 0, 1, 1))
    assert run.evaluate()["iou"] > 0.75
    rod = clouds(3, 500, seed=1)[0][2]
    for folder in "ab":
        Path(folder).mkdir()
        np.save(f"{folder}/rod.npy", rod * 30 + 5e6)
    assert main(["predict", "r", "a", "b", "--out", "out"]) == 0
    assert np.array_equal(trimesh.load("out/rod.1.ply").vertices, rod * 30 + 5e6)
    assert (read_shape(Path("out/rod.0.ply")).labels == 7 + (rod[:, 2] > 0)).mean() > 0.8
    assert main(["predict", "r", "a", "b", "--out", "out"]) == 2


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (shapes(30), {}, "16 columns, which is no cloud"),
        (halves(30), {}, "--model.task segment"),
        (clouds(30), {"model": {"task": "segment"}}, "for each point"),
        (clouds(30), {"reading": {"points": 8}}, "16 centres cannot be chosen"),
        (clouds(30), {"reading": {"size": 8}}, "--data.size is not for shapes"),
    ],
)
def test_a_mismatch_is_explained_before_training(data, options, message):
    with pytest.raises(pw.UserError, match=message):
        train_tiny("point2spatialcapsule", data, **options)
    assert not Path("runs").exists()


def test_without_kernels_it_gives_the_same_scores():
    plain, fused = (
        train_tiny(MODELS[0], backend=b, steps=1).embed(clouds(3)[0])
        for b in ("reference", "fused")
    )
    assert np.allclose(plain, fused, atol=1e-3)


def test_a_part_of_another_category_earns_no_absent_parts():
    labels, categories = torch.tensor([[0, 0, 1, 1]] * 2), torch.tensor([0, 0, 0, 0, 1])
    predicted = torch.tensor([[4, 4, 4, 4], [0, 0, 0, 0]])
    assert shape_ious(predicted, labels, categories).tolist() == [0, (1 / 2 + 0 + 1 + 1) / 4]


def mugs_and_bikes():
    """Both number their parts from 0: two of them, and six."""
    x = clouds(40, 60)[0]
    counts = np.where(np.arange(40) % 2, 6, 2)
    return x, x[..., 2].argsort(1).argsort(1) * counts[:, None] // 60, counts


def test_categories_that_reuse_numbers_are_scored_over_their_own_parts():
    x, y, counts = mugs_and_bikes()
    paths = [
        Path("d", "bike" if count == 6 else "mug", f"{at}.txt") for at, count in enumerate(counts)
    ]
    for path, points, labels in zip(paths, x, y, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.column_stack([points, labels]))
    run = train_tiny("pointnet", "d", {"task": "segment"}, {"points": 60}, steps=20, report=True)
    items, ious = run.record.open().items, []
    for at in run.record.split.test:
        (found,), own = run.segment(items[at].content), int(items[at].content.stem)
        said = np.array(run.classes, int)[found.labels]
        both, either = (
            [f(said == p, y[own] == p).sum() for p in range(counts[own])]
            for f in (np.logical_and, np.logical_or)
        )
        ious.append(np.mean(np.divide(both, either)))
    scores = pw.load(run.path).evaluate()
    assert run.classes == list("012345") and scores["iou"] == pytest.approx(np.mean(ious))
    assert scores["baselines"]["majority"] == pytest.approx((1 / 4 + 1 / 36) / 2)


def test_unnamed_categories_that_may_reuse_numbers_are_refused_until_they_are_given():
    data = mugs_and_bikes()[:2]
    with pytest.raises(pw.DataError, match=r"--model\.categories 0 0 0 0 0 0"):
        train_tiny("pointnet", data, {"task": "segment"})
    assert (
        train_tiny("pointnet", data, {"task": "segment", "categories": [0] * 6}).evaluate()["count"]
        == 6
    )
