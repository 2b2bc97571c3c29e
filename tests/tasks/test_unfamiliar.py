import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from samples import clouds, noise, sentences, shapes, train_tiny, waves

import partwhole as pw
from partwhole.cli import main
from partwhole.evaluation.familiarity import SHRINKAGE, Cloud, are_unfamiliar, limit_for


def share(run, inputs):
    return np.mean([row["unfamiliar"] for row in run.predict(inputs)])


@pytest.mark.parametrize("name", ["capsnet", "cnn", "matrix-capsnet"])
def test_noise_is_flagged_and_a_twentieth_of_ordinary_images(name):
    run = train_tiny(name, shapes(1500), steps=30)
    assert share(run, noise(50)[0]) == 1
    assert 0.02 < share(run, shapes(1000, seed=1)[0]) < 0.1  # Three deviations, for 225 items.


@pytest.mark.parametrize(
    ("name", "make"), [("cnn", waves), ("pointnet", clouds), ("text-cnn", sentences)]
)
def test_every_kind_of_classifier_tells(name, make):
    run = train_tiny(name, make(600), steps=10)
    assert 0 < share(run, make(600, seed=1)[0]) < 0.13


def test_a_flag_depends_on_its_own_input_alone(trained):
    images = np.concatenate([shapes(20, seed=3)[0], noise(3)[0]])
    together = [row["unfamiliar"] for row in trained.predict(images)]
    assert together == [trained.predict(image)[0]["unfamiliar"] for image in images]
    assert True in together and False in together


def test_it_shows_in_the_terminal_the_json_and_the_table(trained, capsys):
    Image.fromarray(noise(1)[0][0]).save("noise.png")
    assert main(["predict", str(trained.path), "noise.png"]) == 0
    assert capsys.readouterr().out.rstrip().endswith("  unfamiliar")
    assert main(["predict", str(trained.path), "noise.png", "--json", "--out", "p.csv"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["unfamiliar"] is True
    assert next(csv.DictReader(Path("p.csv").read_text().splitlines()))["unfamiliar"] == "True"


def test_it_is_null_for_a_run_that_was_stored_without_it():
    run = pw.load(Path(__file__).parents[1] / "stored/format-7/capsnet")
    assert run.predict(noise(1, 12)[0])[0]["unfamiliar"] is None


def test_the_distance_is_mahalanobis():
    labels = torch.arange(400) % 2
    points = torch.randn(400, 6) @ torch.randn(6, 6) + 9 * labels[:, None]
    means = torch.stack([points[labels == at].mean(0) for at in (0, 1)]).double()
    covariance = (points - means[labels]).T.cov(correction=0)
    inverse = (covariance + SHRINKAGE * covariance.diag().mean() * torch.eye(6)).inverse()
    gaps = (queries := 5 * torch.randn(9, 6))[:, None] - means
    want = (gaps @ inverse * gaps).sum(2).amin(1).sqrt()
    found = Cloud.fitted(points, labels, points).log_distances(queries).exp()
    assert torch.allclose(found.double(), want, rtol=1e-3)


@pytest.mark.parametrize("held", [3, 10, 40])
def test_few_validation_items_do_not_flag_many(held):
    shares = []
    for _ in range(60):
        train, validation, new = (torch.randn(count, 8) for count in (50, held, 200))
        fitted = {"a": Cloud.fitted(train, torch.zeros(50), validation)}
        limit = limit_for(fitted, {"a": validation})
        shares.append(float(are_unfamiliar(fitted, limit, {"a": new}).float().mean()))
    assert 0.01 < np.mean(shares) < 0.08
