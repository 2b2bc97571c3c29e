import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import shapes, write_folder

import partwhole as pw
from partwhole.models import System, _systems, find_system, register
from partwhole.models.cnn import CNNConfig
from partwhole.models.cnn.model import CNN
from partwhole.settings import Settings

IMAGES, LABELS = shapes(103, seed=1)


@pytest.fixture
def bare(trained):
    """A copy of a run with only the two files that predicting needs."""
    Path("bare").mkdir()
    for name in "run.json", "model.safetensors":
        shutil.copy(trained.path / name, "bare")
    return Path("bare")


def test_two_files_predict_with_the_users_class_names(trained, bare):
    predictions = pw.load(bare).predict(IMAGES)
    assert predictions == trained.predict(IMAGES)
    assert [p["id"] for p in predictions] == list(range(103))
    assert np.mean([p["label"] for p in predictions] == LABELS) > 0.9


def test_the_model_is_a_plain_module(trained):
    scores = trained.model(torch.from_numpy(IMAGES[:1, None] / 255).float())[0]
    assert (
        dict(zip(trained.classes, scores.tolist(), strict=True))
        == trained.predict(IMAGES[0])[0]["scores"]
    )


def test_batch_mates_do_not_change_a_result(trained):
    together = trained.embed(IMAGES)
    assert trained.embed(IMAGES[40]) == pytest.approx(together[40:41], abs=1e-5)
    assert trained.embed(IMAGES[::-1]) == pytest.approx(together[::-1], abs=1e-5)


def test_evaluation_names_its_split_and_counts_every_item(trained, pictures):
    assert trained.evaluate() == trained.evaluate(pictures)
    assert trained.evaluate().items() >= {"split": "test", "count": 14, "accuracy": 1}.items()
    right = sum(p["label"] == y for p, y in zip(trained.predict(IMAGES), LABELS, strict=True))
    assert (
        trained.evaluate((IMAGES, LABELS)).items()
        >= {
            "split": "all",
            "count": 103,
            "accuracy": right / 103,
        }.items()
    )
    assert trained.evaluate({"x_val": IMAGES, "y_val": LABELS})["split"] == "validation"


def test_wrong_test_labels_lower_the_score(trained):
    assert trained.evaluate({"x_test": IMAGES, "y_test": np.roll(LABELS, 1)})["accuracy"] < 0.1


def test_classes_are_matched_by_name(trained):
    later = LABELS != "bar"
    assert trained.evaluate((IMAGES[later], LABELS[later]))["accuracy"] > 0.9
    with pytest.raises(pw.DataError, match=r"'Boxes' \(did you mean 'box'"):
        trained.evaluate((IMAGES[:2], ["post", "Boxes"]))


def test_changed_data_is_never_scored_as_held_out(tmp_path):
    root = write_folder(tmp_path / "d", *shapes(30))
    pw.train("cnn", root, steps=1, out="run", report=False)
    (root / "bar" / "0.png").unlink()
    for data in None, root:
        with pytest.raises(pw.DataError, match="has changed since training"):
            pw.load("run").evaluate(data)


def test_the_default_folder_is_always_new(pictures):
    first, second = (pw.train("cnn", pictures, steps=1, report=False).path for _ in range(2))
    assert second == first.with_name(f"{first.name}-2")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", None, "model.safetensors is missing"),
        ("model.safetensors", b"junk", "model.safetensors is damaged"),
        ("run.json", None, "has no run.json"),
        ("run.json", b"{", "Cannot open"),
        ("run.json", b'{"format_version": 1}', "lacks 'model'"),
        ("run.json", b'{"format_version": 99}', "Upgrade partwhole"),
    ],
)
def test_a_damaged_run_is_explained(bare, name, content, message):
    (bare / name).unlink()
    if content:
        (bare / name).write_bytes(content)
    with pytest.raises(pw.RunError, match=message):
        pw.load(bare)


def test_a_run_cannot_name_a_module(bare):
    record = json.loads((bare / "run.json").read_text())
    (bare / "run.json").write_text(json.dumps(record | {"model": "partwhole.models.cnn:SYSTEM"}))
    with pytest.raises(pw.RunError, match="Unknown model"):
        pw.load(bare)


def test_a_run_from_a_gpu_opens_on_a_cpu(bare, trained):
    record = json.loads((bare / "run.json").read_text())
    record["config"]["device"] = "cuda:3"
    (bare / "run.json").write_text(json.dumps(record))
    assert pw.load(bare).predict(IMAGES[0]) == trained.predict(IMAGES[0])


def test_an_outside_model_registers_by_a_call(pictures, monkeypatch):
    class Mine(CNN):
        pass

    monkeypatch.setattr("partwhole.models._systems", dict(_systems))
    register("mine", System("Mine.", {"default": Settings(model=CNNConfig(hidden=7))}, Mine))
    run = pw.load(pw.train("mine", pictures, steps=1, report=False).path)
    assert isinstance(run.model, Mine) and run.embed(IMAGES).shape == (103, 7)


def test_an_outside_model_registers_by_an_entry_point(tmp_path, monkeypatch):
    (metadata := tmp_path / "theirs-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[partwhole.models]\ntheirs = partwhole.models.cnn:SYSTEM"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert find_system("theirs") is find_system("cnn")
