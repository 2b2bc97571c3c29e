"""scae on an encoder, counting clusters, and sorting files by them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from samples import photos, shapes, train_tiny, write_files
from torch.testing import assert_close

import partwhole as pw
from partwhole.cli import main
from partwhole.evaluation.clustering import count_clusters
from partwhole.models.scae.photos import moments


@pytest.mark.parametrize(("count", "each"), [(2, 15), (3, 200), (7, 60), (16, 50)])
def test_blobs_are_counted(count, each):
    centres = torch.randn(count, 30)
    assert count_clusters(centres.repeat(each, 1) + 0.6 * torch.randn(count * each, 30)) == count


@pytest.mark.parametrize("items", [2, 3, 5, 9])
def test_a_few_items_get_no_more_clusters_than_they_can_fill(items):
    assert 1 <= count_clusters(torch.randn(items, 4)) <= items // 2


def test_photographs_are_clustered_parsed_and_exported():
    x, y = photos(300)
    np.savez("d.npz", x=x, y=y)
    assert (
        main(["train", "scae", "d.npz", "--model.clusters", "3", "--steps", "80", "--out", "r"])
        == 0
    )
    scores = (run := pw.load("r")).evaluate()
    assert scores["cluster_accuracy"] > 0.9 and scores["baselines"]["k_means"] > 0.9
    (parse,) = run.parse(x[0])
    present = [part for part in parse.parts if part.presence > 0.5]
    assert present and all(abs(row[2]) < 1 for part in present for row in part.pose)
    assert "What each part finds" in Path("r/report.html").read_text(encoding="utf-8")
    assert run.export("a.onnx")["difference"] < 1e-4


@pytest.mark.parametrize(("name", "side"), [("scae", "32"), ("pcae", "16")])
def test_auto_counts_on_features_or_on_pixels(name, side):
    random, kinds = np.random.default_rng(0), photos(4, classes=4)[0]
    x = (kinds.repeat(30, 0) + random.normal(0, 25, (120, 32, 32, 3))).clip(0, 255)
    np.savez("d.npz", x=x.astype("u1"))
    flags = ["--model.clusters", "auto", "--data.size", side, "--data.no-families", "--no-report"]
    assert main(["train", name, "d.npz", "--steps", "1", "--out", "r", *flags]) == 0
    assert (run := pw.load("r")).record.settings.model.clusters == len(run.classes) == 4


def test_a_word_that_is_not_auto_is_refused():
    with pytest.raises(pw.SettingError, match="clusters must be"):
        train_tiny("pcae", None, {"clusters": "many"})


def test_a_parts_pose_is_the_ellipse_of_its_cells():
    shares = torch.zeros(1, 4, 4, 1)
    shares[0, 0] = 1  # The top row: a box of 2 x 0.5, whose variances are a twelfth of the squares.
    pose, cells = moments(shares.flatten(1, 2), 4)
    want = torch.tensor([[2 * 2 / 12**0.5, 0, 0], [0, 2 * 0.5 / 12**0.5, -0.75]])
    assert_close(pose[0, 0], want, atol=5e-3, rtol=0)
    assert cells.item() == 4


def test_predict_sorts_copies_into_a_folder_for_each_cluster(capsys):
    run, x = train_tiny("scae"), shapes(6, (12, 12), seed=4)[0]
    files = {f"{'ab'[at % 2]}/{at // 2}.png": image for at, image in enumerate(x)}
    write_files("in", files)
    assert main(["predict", str(run.path), "in", "--out", "sorted"]) == 0
    copies = {path.read_bytes(): path.parent.name for path in Path("sorted").glob("*/*")}
    assert copies == {Path(row["id"]).read_bytes(): row["label"] for row in run.predict("in")}
    assert len(copies) == 6 and Path("sorted/predictions.csv").exists()
    assert main(["predict", str(run.path), "in", "--out", "sorted"]) != 0
    run.write_predictions(x, "arrays")
    assert np.array_equal(Image.open(next(Path("arrays").glob("*/2.png"))), x[2])
