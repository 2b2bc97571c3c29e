import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from samples import clouds, train_tiny
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

import partwhole as pw
from partwhole.cli import main
from partwhole.data.readers.shapes import read_shape
from partwhole.datasets.solid_parts import sample_solid
from partwhole.datasets.solids import solids
from partwhole.geometry.space import cube_rotations, normalised, rotated
from partwhole.models import find_system
from partwhole.models.point2spatialcapsule.model import neighbourhoods
from partwhole.nn.surfaces import Surface

MODEL, POINTS = "point2spatialcapsule", 256
ANY = {"orientation": "any", "centres": [64, 32], "neighbours": [6, 16]}


def furniture(count, seed=0, points=POINTS):
    """Tables, chairs and cars, with their names and the part of each point."""
    random = np.random.default_rng(seed)
    kept = [s for s in solids(4 * count, seed) if s.family in ("table", "chair", "car")][:count]
    sampled = [sample_solid(solid, points, random) for solid in kept]
    parts = [
        [f"{s.family}/{s.parts[at]}" for at in own]
        for s, (_, own) in zip(kept, sampled, strict=True)
    ]
    x = np.stack([cloud for cloud, _ in sampled]).astype(float)
    return x, np.array([solid.family for solid in kept]), np.array(parts)


def turned(x, seed=0):
    turns = Rotation.random(len(x), seed).as_matrix()
    return x @ turns.transpose(0, 2, 1), turns


def said(run, x):
    rows = run.predict({"x": x})
    scores = [[*row["scores"].values()] for row in rows]
    return np.array(scores), np.array([row["rotation"] for row in rows])


def degrees(a, b):
    return np.degrees(np.arccos((a * b).sum(-1).clip(-1, 1)))


def train_any(data, model=(), reading=(), **options):
    options = {"steps": 150, "batch_size": 16} | options
    return train_tiny(MODEL, data, ANY | dict(model), {"points": POINTS} | dict(reading), **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train_any(furniture(90)[:2], out=tmp_path_factory.mktemp("any") / "r", report=True)


def test_it_learns_upright_shapes_and_knows_turned_ones(run):
    x, names, _ = furniture(30, seed=1)
    lying, turns = turned(x)
    scores, rotations = said(run, lying)
    assert (np.array(run.classes)[scores.argmax(1)] == names).mean() > 0.9
    assert np.allclose(rotations @ rotations.transpose(0, 2, 1), np.eye(3), atol=1e-5)
    assert np.allclose(np.linalg.det(rotations), 1, atol=1e-5)
    assert np.median(degrees((rotations @ turns)[:, 2], [0, 0, 1])) < 5
    measures = run.evaluate()
    assert measures["unchanged"] == 1 and measures["up_error"] < 5 and "note" not in measures
    assert "up_error" not in run.evaluate((lying, names))
    page = (run.path / "report.html").read_text()
    assert "Standing upright" in page and "Under one-sided views" in page


@pytest.mark.parametrize("points", [40, 200, POINTS, 3000])
@pytest.mark.parametrize("step", [1e-9, 1 / 64])
def test_no_turn_place_size_or_order_changes_the_answer(run, points, step):
    x = (furniture(6, seed=2, points=points)[0] / step).round() * step
    lying, turns = turned(x)
    (scores, rotations), after = said(run, x), said(run, 7 * lying[:, ::-1] + 30)
    assert np.allclose(after[0], scores, atol=1e-3)
    assert np.allclose(after[1] @ turns, rotations, atol=1e-3)
    assert np.array_equal(said(run, x)[0], scores)
    assert np.allclose(said(run, x[:1])[0], scores[:1], atol=1e-5)


def ambiguous():
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 8)] * 3), -1).reshape(-1, 3)
    angles = np.repeat(np.arange(32) * np.pi / 16, 8)
    return {
        "cube": grid[abs(grid).max(1) == 1],
        "square": grid[grid[:, 2] == 1],
        "line": np.linspace(0, 1, 100)[:, None] ** 2 * [1, 0, 0],
        "two points": np.eye(3)[:2],
        "tube": np.stack([np.cos(angles), np.sin(angles), np.tile(np.arange(8) / 4, 32)], 1),
        "ball": trimesh.creation.icosphere(2).vertices,
    }


@pytest.mark.parametrize("name", ambiguous())
def test_shapes_with_no_one_frame_get_steady_answers(run, name):
    shape = ambiguous()[name]
    scores, rotations = said(run, np.concatenate([shape[None], turned(np.stack([shape] * 7))[0]]))
    if name in ("cube", "ball"):  # Nothing but rounding can choose which points to drop or repeat.
        assert scores.std(0).max() < 0.15
    else:  # A cloud that is exactly its own mirror image is sampled in one of two mirrored ways.
        others = scores[abs(scores - scores[0]).max(1) > 0.02]
        assert np.allclose(others, others[:1], atol=0.02)
    assert np.allclose(rotations @ rotations.transpose(0, 2, 1), np.eye(3), atol=1e-4)


def test_a_quarter_turn_only_reorders_the_poses(run):
    model, cube = run.model, cube_rotations()
    cloud = normalised(torch.tensor(furniture(2)[0][1:]).float())
    near = neighbourhoods(model, cloud)
    chances = [
        model.poses(Surface.of(rotated(cloud, turn[None]), near, (6, 16)), near).log_chances[0]
        for turn in cube
    ]
    for turn, own in zip(cube, chances, strict=True):
        before = ((cube @ turn)[:, None] == cube).all((2, 3)).int().argmax(1)
        assert_close(own, chances[0][before], atol=1e-3, rtol=0)


def test_shapes_that_share_no_orientation_get_any_and_a_steady_frame():
    x, names, _ = furniture(90)
    run = train_any((turned(x)[0], names), {"orientation": None})
    assert (run.model.config.orientation, run.model.config.aligned) == ("any", False)
    x, names, _ = furniture(45, seed=1)
    lying, turns = turned(x, 1)
    scores, rotations = said(run, lying)
    assert (np.array(run.classes)[scores.argmax(1)] == names).mean() > 0.9
    for name in run.classes:
        ups = (rotations @ turns)[names == name][:, :, 2]
        assert np.median(degrees(ups[:, None], ups)) < 10
    assert "up_error" not in run.evaluate()


def test_quarter_turns_share_no_orientation_and_headings_do():
    x, names, _ = furniture(60)
    quarters = cube_rotations()[np.random.default_rng(0).integers(24, size=60)].numpy()
    headings = Rotation.from_euler("z", np.arange(60.0)[:, None]).as_matrix()
    chosen = [
        train_any((x @ turns, names), {"orientation": None}, steps=1).model.config.orientation
        for turns in (quarters, headings, np.eye(3))
    ]
    assert chosen == ["any", "upright", "upright"]


def test_plates_and_rods_of_one_class_share_their_axis():
    run = train_tiny(MODEL, (clouds(60)[0], np.arange(60) % 2), steps=1)
    assert run.model.config.orientation == "upright"


def test_the_published_preset_stays_upright():
    assert find_system(MODEL).preset("official").model.orientation == "upright"


@pytest.mark.parametrize("name", [MODEL, "pointnet"])
def test_an_upright_run_tells_how_it_falls(name):
    x, names = clouds(90)
    x[names == "ball"] *= [1, 0.1, 0.1]  # A lying rod, which only its orientation tells.
    run = train_tiny(name, (x, names), steps=60, batch_size=16, report=True)
    measures = run.evaluate((x + 0.05 * clouds(90, seed=1)[0], names))
    assert measures["turned_accuracy"] < measures["accuracy"] - 0.2
    for text in (run.path / "report.html").read_text(), (run.path / "README.md").read_text():
        assert "--model.orientation any" in text and "turned accuracy" in text
    assert "rotation" not in run.predict(x[0])[0]


def test_files_are_written_upright_with_all_that_they_held(run, capsys):
    (cloud,), (turn,) = turned(furniture(2, seed=3, points=900)[0][1:])
    normals = np.tile(turn[:, 2], (900, 1))
    np.savetxt("chair.xyz", np.column_stack([cloud + 1e5, normals, np.arange(900) % 3]))
    mesh = trimesh.creation.box([3, 2, 1])
    trimesh.Trimesh(mesh.vertices @ turn.T, mesh.faces).export("box.off")
    words = ["predict", str(run.path), "chair.xyz", "box.off"]
    assert main([*words, "--json", "--out", "out"]) == 0
    chair, box = (np.array(row["rotation"]) for row in json.loads(capsys.readouterr().out))
    stood, boxed = read_shape(Path("out/chair.ply")), trimesh.load("out/box.ply", process=False)
    assert np.allclose(stood.vertices, (cloud + 1e5) @ chair.T, atol=1e-6, rtol=0)
    assert np.allclose(stood.normals, [0, 0, 1], atol=0.15)
    assert np.array_equal(stood.labels, np.arange(900) % 3)
    assert np.allclose(boxed.vertices, mesh.vertices @ turn.T @ box.T, atol=1e-6)
    assert np.array_equal(boxed.faces, mesh.faces)
    assert main([*words, "--out", "out"]) == 2
    assert main([*words, "--out", "table.csv"]) == 0
    row = next(csv.DictReader(Path("table.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert float(row["rotation_23"]) == pytest.approx(chair[1, 2], abs=1e-6)


def test_the_rotation_is_in_the_axes_of_the_files_and_is_exported():
    onnxruntime = pytest.importorskip("onnxruntime")
    x, names, _ = furniture(90)
    run = train_any((x[..., [1, 2, 0]], names), reading={"up": "y"})
    lying, turns = turned(furniture(9, seed=1)[0][..., [1, 2, 0]])
    rotations = said(run, lying)[1]
    assert np.median(degrees((rotations @ turns)[:, 1], [0, 1, 0])) < 5
    assert run.export("m.onnx")["outputs"] == ["scores", "embedding", "rotation"]
    given = {"input": lying.astype(np.float32)}
    (exported,) = onnxruntime.InferenceSession("m.onnx").run(["rotation"], given)
    assert np.median(abs(exported - rotations)) < 1e-5


def test_it_segments_turned_shapes_and_writes_them_upright():
    x, _, parts = furniture(90)
    run = train_any((x, parts), {"task": "segment"}, report=True)
    measures = run.evaluate()
    assert measures["turned_iou"] > measures["baselines"]["majority"] + 0.25
    assert measures["unchanged"] > 0.99
    (cloud,), _ = turned(furniture(2, seed=1)[0][1:])
    (own,), (row,) = run.segment(cloud), run.predict(cloud)
    run.write_predictions(cloud, "one.ply")
    assert np.array_equal(own.points, cloud)
    assert np.allclose(read_shape(Path("one.ply")).vertices, cloud @ np.array(row["rotation"]).T)


def test_normals_turn_with_their_points():
    x, names = clouds(30)
    x = np.concatenate([x, x / np.linalg.norm(x, axis=2, keepdims=True)], 2)
    run = train_tiny(MODEL, (x, names), {"orientation": "any"}, {"normals": True}, steps=20)
    lying = turned(x.reshape(30, -1, 3))[0].reshape(x.shape)
    assert np.allclose(said(run, lying)[0], said(run, x)[0], atol=1e-3)
    assert not np.allclose(said(run, x * [1, 1, 1, -1, -1, -1])[0], said(run, x)[0], atol=1e-3)


def test_resuming_is_exact_where_the_run_chose_its_frames():
    x, names = clouds(40)
    data, options = (turned(x)[0], names), {"model": {"orientation": "any", "aligned": False}}
    first, second = (train_tiny(MODEL, data, **options) for _ in range(2))
    resumed = [pw.resume(r.path, data=data, steps=6, report=False) for r in (first, second)]
    assert np.array_equal(*(r.embed(x) for r in resumed))
    assert not np.array_equal(resumed[0].embed(x), first.embed(x))


def test_settings_that_any_does_not_use_are_named(caplog):
    train_tiny(MODEL, model={"orientation": "any", "iterations": 3}, steps=1)
    assert "--model.iterations" in caplog.text and "--model.centres" not in caplog.text
