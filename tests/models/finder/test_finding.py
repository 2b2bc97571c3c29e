"""One finder, trained briefly from a crop of each class, in the hands of a user."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trays
from PIL import Image, ImageOps

import partwhole as pw
from partwhole.cli import main
from partwhole.models.finder import search

NAMES = ["bracket", "nut", "washer"]
POSE = "x", "y", "angle", "scale"


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("finder")
    examples = trays.write_examples(home / "examples", NAMES)
    (examples / "Background").mkdir()
    trays.crop("star").save(examples / "Background" / "star.png")
    return pw.train("finder", examples, out=home / "run", steps=250, quiet=True)


def tray(seed=0, **options):
    return trays.tray(NAMES, np.random.default_rng(seed), **options)


def alone(name, *pose, size=(200, 160), **options):
    return trays.paste(trays.plain(size), trays.sprite(name), *pose, **options)


def objects(run, scene, **options):
    return run.find(scene, **options)[0]["objects"]


def errors(found, truth):
    """Of position, angle and scale, for each true object. There must be no other."""
    assert sorted(o["label"] for o in found) == sorted(name for name, *_ in truth)
    rows = []
    for name, x, y, angle, scale in truth:
        near = min(found, key=lambda o: np.hypot(o["x"] - x, o["y"] - y))
        period = 360 / (trays.SYMMETRY.get(name, 1) or 1e9)
        assert near["label"] == name and 0 <= near["angle"] < period
        turn = abs((near["angle"] - angle + period / 2) % period - period / 2)
        rows.append([np.hypot(near["x"] - x, near["y"] - y), turn, abs(near["scale"] / scale - 1)])
    return np.array(rows)


@pytest.mark.parametrize("seed", range(3))
def test_every_object_is_found_once_at_its_pose(run, seed):
    scene, truth = tray(seed)
    (result,) = run.find(scene)
    assert (errors(result["objects"], truth).max(0) < [0.3, 0.3, 0.01]).all()
    assert result["counts"] == {name: sum(row[0] == name for row in truth) for name in NAMES}
    scores = [o["score"] for o in result["objects"]]
    assert scores == sorted(scores, reverse=True) and scores[0] <= 1


def test_in_other_light_on_a_textured_ground_and_touching(run):
    random = np.random.default_rng(1)
    scene, truth = tray(scene=trays.ground((500, 400), random, 1), gap=0.75)
    assert np.median(errors(objects(run, trays.photographed(scene, random)), truth)[:, 0]) < 0.3


def test_an_example_is_found_in_itself_with_its_own_corners(run):
    crop = trays.crop("bracket")
    (found,) = objects(run, crop)
    width, height = crop.size
    assert np.allclose(
        found["corners"], [[0, 0], [width, 0], [width, height], [0, height]], atol=0.2
    )
    assert [*found] == ["label", "score", *POSE, "mirrored", "corners", "cut"]
    assert not found["cut"] and not found["mirrored"]


def test_a_quarter_turn_anticlockwise_takes_the_top_left_corner_to_the_bottom_left(run):
    (found,) = objects(run, (crop := trays.crop("bracket")).rotate(90, expand=True))
    assert found["angle"] == pytest.approx(90, abs=0.2)
    assert found["corners"][0] == pytest.approx([0, crop.width], abs=0.3)


def test_the_border_cuts_an_object_that_counts_while_half_of_it_shows(run):
    assert [o["cut"] for o in objects(run, alone("nut", 14, 80))] == [True]
    assert [o["cut"] for o in objects(run, alone("nut", 34, 80))] == [False]
    assert objects(run, alone("nut", -10, 80)) == []


def test_a_partly_hidden_object_is_found(run):
    scene = alone("nut", 100, 80, 10)
    scene.paste((20, 20, 20), (112, 30, 160, 130))
    assert errors(objects(run, scene), [("nut", 100, 80, 10, 1)])[0, 0] < 0.5


def test_nothing_is_found_where_nothing_is(run):
    random = np.random.default_rng(0)
    jumbles = [trays.jumble(trays.sprite(name)) for name in NAMES]
    scenes = [
        trays.plain((300, 200)),
        trays.plain((1, 1)),
        random.integers(0, 256, (200, 300), np.uint8),
        *(trays.ground((300, 200), random, kind) for kind in (1, 2, 3)),
        tray(count=0, others=[*jumbles, trays.sprite("star"), trays.sprite("pin")])[0],
        alone("bracket", 100, 80, 40, mirrored=True),
    ]
    assert [result["objects"] for result in run.find(scenes)] == [[]] * len(scenes)
    for row in run.predict(scenes):
        assert (row["label"], row["x"], [*row["scores"]]) == (None, None, NAMES)


def test_mirror_images_are_found_when_asked_for(run, monkeypatch):
    monkeypatch.setattr(run.model, "config", replace(run.model.config, mirror=True))
    for name, mirrored, told in (
        ("bracket", True, True),
        ("bracket", False, False),
        ("nut", True, False),
    ):
        (found,) = objects(run, alone(name, 100, 80, 40, mirrored=mirrored))
        assert found["mirrored"] is told
        assert errors([found], [(name, 100, 80, 40, 1)]).max() < 0.3


def test_scales_widen_and_narrow_the_search(run):
    truth = [("bracket", 110, 150, 70, 2.2), ("nut", 300, 150, 20, 0.6)]
    scene = trays.plain((400, 300))
    for name, *pose in truth:
        trays.paste(scene, trays.sprite(name), *pose)
    assert objects(run, scene) == []
    assert errors(objects(run, scene, scales=(0.5, 2.5)), truth).max() < 0.5


def test_tiles_change_nothing(run, monkeypatch):
    scene, truth = tray(count=25)
    monkeypatch.setattr(search, "TILE", 50)
    assert errors(objects(run, scene), truth).max() < 0.3


def test_the_references_find_the_same(run):
    shutil.copytree(run.path, "r")
    Path("r/run.json").write_text(
        Path("r/run.json").read_text().replace('"backend": "auto"', '"backend": "reference"')
    )
    scene, _ = tray(size=(300, 300), count=4)
    for got, want in zip(objects(run, scene), objects(pw.load("r"), scene), strict=True):
        assert got.pop("corners") and want.pop("corners")
        assert got == pytest.approx(want, abs=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_positions_in_a_reduced_and_turned_jpeg_are_those_of_the_upright_picture(run, orientation):
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}
    scene = alone("bracket", 411.3, 300.6, 33, 5, size=(803, 601))
    (exif := Image.Exif())[274] = orientation
    (scene.transpose(undo[orientation]) if orientation > 1 else scene).save(
        "a.jpg", exif=exif, quality=95
    )
    assert ImageOps.exif_transpose(Image.open("a.jpg")).size == scene.size
    found = objects(run, "a.jpg", scales=(4.5, 5.5))
    assert errors(found, [("bracket", 411.3, 300.6, 33, 5)])[0, 0] < 0.7


def test_any_depth_of_pixel_gives_the_same(run):
    grey = np.array(alone("bracket", 100, 80, 40).convert("L"))
    forms = [grey / 255, grey.astype(np.uint16) * 16, np.dstack([grey] * 3 + [0 * grey + 255])]
    for result in run.find(forms):
        assert errors(result["objects"], [("bracket", 100, 80, 40, 1)]).max() < 0.3


def test_predict_gives_the_best_object_whatever_else_is_in_the_call(run):
    scenes = [alone(name, 100, 80, 10 * at) for at, name in enumerate(NAMES)]
    for name, scene, row in zip(NAMES, scenes, run.predict(scenes), strict=True):
        (found,) = objects(run, scene)
        assert [*row] == ["id", "label", *POSE, "scores"] and row["label"] == name
        assert [row[n] for n in POSE] == pytest.approx([found[n] for n in POSE], abs=0.01)
        assert (
            row["scores"][name]
            == pytest.approx(found["score"], abs=1e-4)
            == max(row["scores"].values())
        )
    assert run.embed(scenes).shape == (3, 128)


@pytest.fixture
def scenes():
    """Two of one name, and one with nothing in it."""
    for folder, seed in ("a", 0), ("b", 1):
        Path("s", folder).mkdir(parents=True)
        tray(seed, size=(400, 300), count=4)[0].save(f"s/{folder}/tray.png")
    trays.plain((90, 70)).save("s/b/void.jpg")
    return "s"


def test_the_table_that_find_writes_is_one_that_evaluate_reads(run, scenes, capsys):
    assert main(["find", str(run.path), scenes, "--out", "out/found.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == run.find(scenes)
    with Path("out/found.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:6] == ["path", "label", *POSE] and len(rows) == 9
    got = run.evaluate("out/found.csv")
    assert (got["count"], got["f1"], got["miscounts"], got["objects"]) == (3, 1, 0, 8)
    assert got["position_error"] < 1e-3


def test_evaluate_counts_what_is_missed_and_what_is_too_many(run, scenes):
    counts = run.find("s/a/tray.png")[0]["counts"]
    cells = ",".join(str(count + (name == "nut")) for name, count in counts.items())
    Path("s/counts.csv").write_text(
        f"path,{','.join(NAMES)}\na/tray.png,{cells}\nb/void.jpg,0,0,2\n"
    )
    want = {"split": "all", "count": 2, "miscounts": 3, "objects": 7, "count_accuracy": 0}
    assert run.evaluate("s/counts.csv") == want


def test_evaluate_on_class_folders_wants_no_label_for_background(run):
    for name, thing in ("nut", "nut"), ("washer", "bracket"), ("background", "pin"):
        Path("t", name).mkdir(parents=True)
        alone(thing, 90, 70, 25, 1.1).save(f"t/{name}/new.png")
    got = run.evaluate("t")
    assert (got["accuracy"], got["best_class_accuracy"]) == (pytest.approx(2 / 3), 0.5)


def test_drawn_pictures_keep_their_sizes_and_overwrite_nothing(run, scenes):
    run.find(scenes, out="drawn")
    assert {p.name for p in Path("drawn").iterdir()} == {
        "objects.csv",
        "tray.png",
        "tray-2.png",
        "void.jpg",
    }
    drawn = np.array(Image.open("drawn/tray.png")).astype(int)
    assert drawn.shape == (300, 400, 3) and np.ptp(drawn, axis=2).max() > 100
    for out in "drawn", "s", "drawn/objects.csv":
        with pytest.raises(pw.RunError, match="already exists"):
            run.find(scenes, out=out)


def test_labels_for_a_detector(run, scenes):
    first = run.find(scenes, out="coco", format="coco")[0]["objects"][0]
    coco = json.loads(Path("coco/annotations.json").read_text())
    assert coco["images"][2] == {"id": 3, "file_name": "void.jpg", "width": 90, "height": 70}
    note, corners = coco["annotations"][0], np.array(first["corners"])
    assert coco["categories"][note["category_id"] - 1]["name"] == first["label"]
    assert note["segmentation"] == [corners.ravel().tolist()]
    assert note["area"] == pytest.approx(
        np.prod(trays.crop(first["label"]).size) * first["scale"] ** 2, rel=1e-3
    )
    run.find(scenes, out="yolo", format="YOLO-OBB")
    index, *box = Path("yolo/labels/tray.txt").read_text().splitlines()[0].split()
    assert NAMES[int(index)] == first["label"] and Path("yolo/labels/void.txt").read_text() == ""
    assert np.allclose(np.array(box, float), (corners / (400, 300)).clip(0, 1).ravel(), atol=1e-5)
    assert Path("yolo/images/tray-2.png").read_bytes() == Path("s/b/tray.png").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("s --scales 2 1", "LOW and HIGH"),
        ("s --threshold 50", "from 0 to 1"),
        ("s --format yolo-obb", "needs --out"),
        ("s --format yolo-obb --out a.csv", "must be a folder"),
        ("s bad.png", "bad.png: is not an image"),
    ],
)
def test_mistakes_are_named(run, scenes, words, message, capsys):
    Path("bad.png").write_text("no")
    assert main(["find", str(run.path), *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_other_runs_do_not_find_and_a_finder_does_not_export(run, trained):
    with pytest.raises(pw.RunError, match="Train a finder"):
        trained.find(trays.plain((20, 20)))
    with pytest.raises(pw.RunError, match="cannot be exported"):
        run.export("a.onnx")


def test_its_own_score_is_on_made_up_scenes_and_says_so(run):
    got = pw.load(run.path).evaluate()
    assert got == run.evaluate() and got["split"] == "made-up" and "flatter" in got["note"]
    assert got["f1"] > 0.85 and len(run.record.split.train) == 4
    assert "Parts vote for their whole" in (run.path / "report.html").read_text(encoding="utf-8")
