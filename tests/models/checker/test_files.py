"""Layouts, thresholds and refusals, which hold on any encoders."""

import json
import shutil
from pathlib import Path

import boards
import numpy as np
import pytest
import torch
from PIL import Image
from samples import same_weights, tiny_data, train_tiny
from sklearn.metrics import roc_auc_score

import partwhole as pw
from partwhole.cli import main
from partwhole.data import Item
from partwhole.data.layouts.ground_truth import GroundTruth
from partwhole.figures.heat import regions_of
from partwhole.models.checker import learning
from partwhole.tasks.check.labels import are_good


def shots(count, seed=0, spot=0):
    random = np.random.default_rng([seed, abs(spot)])
    pictures = np.full((count, 32, 48), 90.0)
    pictures[:, 8:24, 10:38] = 160
    pictures[:, 12:20, 14:22] += spot
    return (pictures + random.normal(0, 4, pictures.shape)).round().astype(np.uint8)


def train(data, **model):
    return train_tiny("checker", data, {"straighten": None} | model)


def names(run, split):
    items = run.record.open().items
    return [items[at].name for at in getattr(run.record.split, split)]


@pytest.fixture
def mvtec():
    boards.write("d/train/good", shots(20))
    boards.write("d/test/good", shots(8, 1))
    mask = np.zeros((32, 48), np.uint8)
    mask[12:20, 14:22] = 255
    for kind, spot in ("dark", -100), ("faint", 4):
        boards.write(f"d/test/{kind}", shots(5, 2, spot))
        Path("d/ground_truth", kind).mkdir(parents=True)
        for at in range(5):
            Image.fromarray(mask).save(f"d/ground_truth/{kind}/{at:03}_mask.png")
    return Path("d")


def test_evaluate_agrees_with_scikit_learn_on_what_predict_gives(mvtec, caplog):
    run = train(mvtec)
    assert sorted(names(run, "train")) == sorted(map(str, mvtec.resolve().glob("train/good/*")))
    paths = sorted(mvtec.glob("test/*/*"))
    seen, kinds = run.infer(paths), np.array([path.parent.name for path in paths])
    rows, is_faulty = run.predict(seen), kinds != "good"
    scores = np.array([row["scores"]["defective"] for row in rows])
    is_flagged = np.array([row["label"] == "defective" for row in rows])
    heat = np.stack([seen.heat_map(at, 512) for at in range(len(paths))])
    marks = np.zeros(heat.shape, bool)
    marks[is_faulty, 12:20, 14:22] = True
    for got in run.evaluate(), run.evaluate("d/test"):
        assert got["roc_auc"] == pytest.approx(roc_auc_score(is_faulty, scores))
        assert got["roc_auc_low"] < got["roc_auc"] <= got["roc_auc_high"]
        assert got["false_alarms"] == pytest.approx(is_flagged[~is_faulty].mean())
        assert got["misses"] == pytest.approx(1 - is_flagged[is_faulty].mean())
        assert got["pixel_auc"] == pytest.approx(
            roc_auc_score(marks.ravel(), heat.ravel()), abs=1e-3
        )
        assert got["faults"]["dark"] == {"count": 5, "misses": 0, "roc_auc": 1}
        faint = roc_auc_score(is_faulty[kinds != "dark"], scores[kinds != "dark"])
        assert got["faults"]["faint"]["roc_auc"] == pytest.approx(faint)
        assert 0.5 < got["baselines"]["bag_of_patches"] <= 1 and "note" not in got
    assert "WARNING" not in caplog.text


def test_the_bag_of_patches_is_the_nearest_of_all_parts(mvtec):
    cue = train(mvtec).model.examples.cues[0]
    parts = torch.randn(2, *cue.parts.shape[1:])
    want = torch.cdist(parts.flatten(0, 2).double(), (cue.parts * cue.steps).flatten(0, 2).double())
    assert torch.allclose(
        cue.anywhere(parts, torch.arange(20)).flatten().double(), want.amin(1), atol=1e-3
    )


@pytest.mark.parametrize(
    "mask",
    [
        "ground_truth/cut/a_mask.png",
        "ground_truth/cut/A.bmp",
        "Masks/cut/a/0.png",
        "test/cut/a_mask.png",
        "test/gt/cut/a.png",
    ],
)
def test_masks_are_found_as_sets_ship_them(mask):
    for name in mask, "test/cut/a.png", "test/cut/b.png", "ground_truth/other/a_mask.png":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    assert GroundTruth().masks_of(Path("test/cut/a.png")) == [Path(mask).absolute()]
    assert GroundTruth().masks_of(Path("test/cut/b.png")) == []


@pytest.mark.parametrize(
    "good", ["good", "OK", "Normal", "ok_front", "0_good", "no defects", "defect-free"]
)
def test_the_names_that_say_good(good):
    labels = good, "not_good", "NG", "nok", "abnormal", "defective", "passivation"
    items = [Item(label, Path("good-parts", label, "a.png"), label) for label in labels]
    assert are_good(items) == [True] + [False] * 6
    assert not any(are_good(items[1:]))


def test_a_plain_good_beats_a_name_that_starts_like_one():
    assert are_good([Item(0, shots(1), name) for name in ("good", "pass_through")]) == [True, False]


def test_faults_beside_good_ones_only_test():
    boards.write("d/OK", shots(20))
    boards.write("d/dark", shots(3, 1, 80))
    run = train("d")
    assert {Path(name).parent.name for name in names(run, "train")} == {"OK"}
    assert len(names(run, "train")) == 16 and run.evaluate()["count"] == 7
    assert run.evaluate()["faults"]["dark"]["count"] == 3


def test_variants_may_have_folders_within_good():
    for name, spot in ("a", 0), ("b", 80):
        boards.write(f"good/{name}", shots(3, spot=spot))
    assert len(names(train("good"), "train")) == 6
    shutil.move("good", "pieces")
    with pytest.raises(pw.UserError, match="no folder called good or ok"):
        train("pieces")


def test_what_was_learned_is_not_scored_and_what_is_new_is():
    run = train(boards.write("good", shots(4)))
    boards.write("new/good", [*shots(4)[:2], *shots(3, 1)])
    boards.write("new/spot", shots(2, 1, 3))
    got = run.evaluate("new")
    assert (got["count"], got["left_out"]) == (5, 2)
    with pytest.raises(pw.UserError, match="Nothing tells whether"):
        run.evaluate(boards.write("today", shots(2, 5)))


def test_copies_neither_lower_the_threshold_nor_count_towards_the_promise():
    pictures = shots(10)
    once, twice = train(pictures), train([*pictures, *(0.95 * pictures).round().astype(np.uint8)])
    assert "that takes 19, and there are 10" in twice.evaluate()["note"]
    new = shots(30, 1)
    for run in once, twice:
        assert sum(row["label"] == "defective" for row in run.predict(new)) <= 4


def test_the_share_of_false_alarms_holds_and_moves_without_training(capsys):
    run, new = train(shots(60), false_alarms=0.3), shots(200, 1)
    seen = run.infer(new)
    for asked, share in (None, 0.3), (0.05, 0.05), (0.6, 0.6):
        flagged = np.mean(
            [row["label"] == "defective" for row in run.predict(seen, false_alarms=asked)]
        )
        assert (share - 0.05) / 5 <= flagged <= 1.5 * share + 0.03
    np.savez("new.npz", x=new[:1])
    main(["predict", str(run.path), "new.npz", "--false-alarms", "0.001", "--json"])
    printed = capsys.readouterr()
    assert (
        json.loads(printed.out)[0]["threshold"]
        > run.predict(seen, false_alarms=0.05)[0]["threshold"]
    )
    assert "that takes 999, and there are 60" in printed.err


@pytest.mark.parametrize("share", [0, 1, 5, float("nan")])
def test_a_share_must_be_one(share):
    with pytest.raises(pw.UserError, match="a share above 0 and below 1"):
        train(shots(3)).predict(shots(1), false_alarms=share)


def test_only_a_checker_takes_a_share(trained, pictures):
    with pytest.raises(pw.UserError, match="Train a checker"):
        trained.predict(pictures, false_alarms=0.1)


def test_the_run_stops_growing_and_every_picture_is_still_scored(monkeypatch):
    monkeypatch.setattr(learning, "STUDIED", 12)
    few, pictures = train(shots(8), examples=8), shots(60)
    pictures[31, 12:20, 14:22] = pictures[32, 12:20, 28:36] = 0
    many = train(boards.write("good", pictures), examples=8)
    sizes = [(run.path / "model.safetensors").stat().st_size for run in (few, many)]
    assert sizes[1] - sizes[0] < 52 * 40
    page = many.report().read_text(encoding="utf-8")
    assert "unlike the rest" in page and "031.png" in page and "032.png" in page


def test_a_run_predicts_from_its_two_files_alone():
    run = train(shots(5))
    Path("r").mkdir()
    for name in "run.json", "model.safetensors":
        shutil.copy(run.path / name, "r")
    for encoder in "dinov2", "resnet":
        Path(encoder).unlink()
    assert pw.load("r").predict(shots(2, 1)) == run.predict(shots(2, 1))


def test_a_stop_while_it_learns_its_examples_loses_no_step(monkeypatch):
    whole = train_tiny("checker", out="whole")
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(learning, "sampled", lambda *_: 1 / 0)
        train_tiny("checker", out="stopped")
    resumed = pw.resume("stopped", data=tiny_data("checker"), report=False, quiet=True)
    assert resumed.step == whole.step == 3 and same_weights("whole", "stopped")


@pytest.mark.parametrize(
    ("mask", "told"),
    [
        (np.zeros((32, 48), np.uint8), "covers none"),
        (np.full((32, 48), 255, np.uint8), "covers all"),
        (np.eye(48, dtype=np.uint8), "is 48 x 48, and the good pictures are 32 x 48"),
        (shots(1)[0], "is no mask"),
    ],
)
def test_a_mask_that_cannot_be_meant_is_refused(mask, told):
    Image.fromarray(mask).save("mask.png")
    with pytest.raises(pw.UserError, match=told):
        train(shots(3), ignore="mask.png")
    assert not Path("runs").exists()


def test_a_mask_is_the_same_however_it_was_saved():
    marks = np.zeros((32, 48), bool)
    marks[12:20, 14:22] = True
    forms = {
        "bits.png": marks,
        "ones.png": marks.astype(np.uint8),
        "large.bmp": 255 * marks.repeat(3, 0).repeat(3, 1).astype(np.uint8),
        "layer.png": marks[..., None] * np.array([0, 0, 0, 255], np.uint8),
        "red.png": marks[..., None] * np.array([200, 0, 0], np.uint8),
    }
    for name, pixels in forms.items():
        Image.fromarray(pixels).save(name)
        assert np.array_equal(train(shots(2), ignore=name).model.ignored, marks), name


def test_an_encoder_that_is_not_there_names_its_flag():
    with pytest.raises(pw.UserError, match=r"(?s)not a ResNet.*--model.surface-encoder"):
        train(shots(2), surface_encoder="dinov2")


def test_regions_are_in_the_pictures_own_pixels_and_the_hottest_first():
    heat = np.ones((10, 20), np.float32)
    heat[1:3, 2:5], heat[6:9, 15:20], heat[9, 0] = 1.5, 2, 1.25
    assert regions_of(heat, 1.2, (100, 60)) == [[45, 60, 60, 90], [6, 10, 15, 30]]


def test_one_file_is_enough_to_train_on():
    path = boards.write("good", shots(1)) / "000.png"
    good, bad = train(path).predict([*shots(1, 1), *shots(1, 1, 80)])
    assert good["label"] == "good" and bad["scores"]["defective"] > good["scores"]["defective"]


def test_an_empty_frame_among_the_good_does_not_stop_straightening():
    pictures = [np.full((360, 360, 3), 187, np.uint8), *map(boards.lying, range(4))]
    assert train(pictures).model.config.straighten
    with pytest.raises(pw.UserError, match="nothing to straighten"):
        train(pictures[:1], straighten=True)


def test_an_unreadable_file_is_named_without_advice_to_change_the_model():
    (boards.write("good", shots(3)) / "x.png").write_text("x")
    with pytest.raises(pw.UserError, match=r"(?s)x\.png.*skip-bad\.$"):
        train("good")


def test_a_mask_moves_with_the_object_but_for_what_lies_on_the_ground():
    poses = [(180, 180, 0), (170, 190, 70), (190, 170, 200)]
    pictures = [boards.board(at, pose=pose, size=(360, 360)) for at, pose in enumerate(poses)]
    mask = np.zeros((360, 360), np.uint8)
    mask[215:240, 155:210] = mask[:15, :80] = 255
    Image.fromarray(mask).save("mask.png")
    model = train(pictures, ignore="mask.png").model
    assert model.config.cells == (6, 7)  # Over a window that is about 240 pixels wide.
    assert model.fixed[:15, :80].all() and model.fixed.sum() == 15 * 80
    rows, columns = (
        model.hidden.nonzero().float().mean(0) / torch.tensor(model.hidden.shape)
    ).tolist()
    assert rows == pytest.approx(0.5 + 47.5 / (6 * 240 / 7), abs=0.05) and columns == pytest.approx(
        0.5, abs=0.05
    )
