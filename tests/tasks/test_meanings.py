"""A measure is what its name says, or is left out with the reason."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import clouds, noise, shapes, train_tiny, write_folder
from sklearn.metrics import roc_auc_score

import partwhole as pw
from partwhole.cli import main
from partwhole.evaluation import decisions
from partwhole.evaluation.clustering import shuffled_accuracy
from partwhole.evaluation.retrieval import mean_average_precision
from partwhole.tasks.classify import Classify
from partwhole.tasks.tag import Tag

X, Y = shapes(90)
NEW, NEW_Y = shapes(90, seed=1)


@pytest.mark.parametrize("task", [Classify(None), Tag(None), Tag(None, objects=2)])
def test_labels_are_a_threshold_of_the_leads(task):
    scores = torch.rand(200, 4)
    assert torch.equal(task.leads(scores) > 0.5, task.calls(scores))


def test_the_area_and_the_threshold_of_two_capsules_follow_their_difference():
    labels, truth = (np.where(names == "box", "yes", "no") for names in (Y, NEW_Y))
    run = pw.load(train_tiny("capsnet", (X, labels), steps=8).path)
    scores = run.evaluate((NEW, truth))
    gaps = np.array([row["scores"]["yes"] - row["scores"]["no"] for row in run.predict(NEW)])
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(truth == "yes", gaps))
    called = (1 + gaps) / 2 >= scores["threshold"]
    assert scores["threshold_sensitivity"] == pytest.approx(called[truth == "yes"].mean())


def test_an_untested_class_is_named_and_one_class_defines_no_comparison(trained):
    two, one = (
        trained.evaluate((NEW[kept], NEW_Y[kept])) for kept in (NEW_Y != "bar", NEW_Y == "bar")
    )
    assert two["untested"] == ["bar"] and two["baselines"]["majority"] == 0.5
    assert not {"balanced_accuracy", "roc_auc"} & one.keys() and "left out" in one["note"]


@pytest.mark.parametrize("name", ["pcae", "rotnet"])
def test_one_class_gets_no_score_by_labels(name):
    run = train_tiny(name, write_folder(Path("d"), X, ["photos"] * 90))
    scores = run.evaluate()
    assert not [
        key
        for key in scores
        if key.endswith(("probe_accuracy", "knn_accuracy", "cluster_accuracy"))
    ]
    assert (
        "class" in scores["note"]
        and "probe_accuracy" not in (run.path / "metrics.jsonl").read_text()
    )


def test_one_class_of_shapes_has_no_map():
    x, y = clouds(30, seed=1)
    assert "map" not in train_tiny("pointnet").evaluate((x[::3], y[::3]))


def test_retrieval_passes_over_the_querys_own_group():
    items, labels = torch.tensor([[0.0], [0.1], [1], [3]]), torch.tensor([0, 0, 1, 0])
    # The first two find the last one second. It finds them second and third.
    want = (1 / 2 + 1 / 2 + (1 / 2 + 2 / 3) / 2) / 3
    assert mean_average_precision(items, labels, torch.tensor([0, 0, 1, 2])) == pytest.approx(want)


def test_validation_is_not_scored_at_the_threshold_that_it_chose():
    scores = train_tiny("cnn", (X, Y == "box"), test=False).evaluate()
    assert "threshold" in scores and "threshold_sensitivity" not in scores
    assert "Validation chose" in scores["note"]


def test_three_groups_that_are_all_right_are_as_sure_as_three_items():
    weights = decisions.bootstrap_weights([at // 20 for at in range(60)])
    low = decisions.share("a", weights, torch.ones(60, dtype=torch.bool))["a_low"]
    assert low == pytest.approx(3 / (3 + 1.96**2), abs=1e-3)


def test_matching_alone_earns_everything_where_each_item_is_a_cluster_and_a_class():
    each = torch.arange(6)
    assert shuffled_accuracy(each, each, each) == 1
    halves = torch.arange(2000)
    assert shuffled_accuracy(halves % 2, halves % 2, halves) == pytest.approx(0.5, abs=0.02)


def test_a_clusterer_has_baselines():
    scores = train_tiny("pcae", X).evaluate((NEW[:40], np.arange(40) < 30))
    assert scores["baselines"].keys() == {"majority", "shuffled", "k_means"}
    assert scores["baselines"]["majority"] == 0.75


@pytest.mark.parametrize("flags", [[], ["--no-report"]])
def test_a_run_that_does_not_beat_the_majority_says_so_everywhere(flags, capsys, trained):
    np.savez("d.npz", x=noise(100)[0], y=np.arange(100) < 80)
    assert main(["train", "cnn", "d.npz", "--steps", "2", "--out", "r", *flags]) == 0
    pages = [path.read_text() for path in Path("r").glob("*") if path.suffix in (".md", ".html")]
    for text in capsys.readouterr().out, *pages:
        assert "does not beat the majority baseline" in text
    assert main(["evaluate", "r", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["baselines"]["majority"] == 0.8
    assert "beat the majority" not in (trained.path / "README.md").read_text()
