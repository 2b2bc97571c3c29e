"""The baselines that a run stores, against the few lines that a user would write."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import SMALL_STEM, clouds, sentences, shapes, train_tiny, waves
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import partwhole as pw
from partwhole.cli import main
from partwhole.comparison import rounds
from partwhole.comparison.writing import describe_comparison
from partwhole.evaluation.linear import fit_logistic, fit_ridge
from partwhole.nn.random_convolutions import KERNELS, RandomConvolutions


def score_of(pipeline, run, x, y):
    train, test = run.record.split.train, run.record.split.test
    return pipeline.fit(x[train], y[train]).score(x[test], y[test])


def test_on_pixels_it_is_logistic_regression_on_the_training_split():
    x, y = shapes(200)
    run = train_tiny("cnn", (x, y))
    plain = make_pipeline(StandardScaler(), LogisticRegression(C=10 / 256))
    want = score_of(plain, run, x.reshape(200, -1) / 255, y)
    assert 0.4 < want < 1 and run.evaluate()["baselines"]["logistic_regression"] == want


def test_on_texts_it_is_tf_idf_and_holds_no_word():
    random, words = np.random.default_rng(0), [f"word{at}" for at in range(40)]
    y = np.arange(400) % 3
    x = np.array([" ".join(random.choice(words[3 * c : 3 * c + 30], 8)) for c in y])
    run = train_tiny("text-cnn", (list(x), y))
    counts = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    want = score_of(make_pipeline(counts, LogisticRegression(C=30)), run, x, y)
    assert 0.45 < want < 1 and run.evaluate()["baselines"]["tf_idf"] == pytest.approx(
        want, abs=0.02
    )
    assert b"word7" not in (run.path / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("model", "data", "name"),
    [
        ("cnn", waves(90, channels=2), "random_convolutions"),
        ("pointnet", clouds(90), "logistic_regression"),
        ("text-cnn", sentences(150), "tf_idf"),
    ],
)
def test_a_baseline_needs_neither_the_training_data_nor_the_other_files(model, data, name):
    x, y = data
    run = train_tiny(model, (x[:-30], y[:-30]))
    Path("copy").mkdir()
    for file in "run.json", "model.safetensors", "learned.safetensors":
        shutil.copy(run.path / file, "copy")
    assert pw.load("copy").evaluate((x[-30:], y[-30:]))["baselines"][name] > 0.9


def test_it_is_in_the_closing_lines_the_report_and_the_card(capsys):
    np.savez("d.npz", **dict(zip("xy", waves(60), strict=True)))
    assert main(["train", "cnn", "d.npz", "--steps", "1", "--out", "r"]) == 0
    pages = (Path("r", name).read_text(encoding="utf-8") for name in ("report.html", "README.md"))
    for text in capsys.readouterr().out, *pages:
        assert "does not beat the" in text and "random convolutions baseline" in text


def test_compare_holds_the_best_model_against_it(monkeypatch):
    monkeypatch.setattr(rounds, "CROSS_VALIDATED_BELOW", 0)
    models = [f"cnn:stem={SMALL_STEM['stem']}", f"capsnet:stem={SMALL_STEM['stem']}:uniform"]
    results = pw.compare(waves(120), models=models, seeds=2, steps=1, quiet=True)
    (baseline,) = results["baselines"]
    assert baseline["name"] == "random_convolutions" and baseline["score"] == pytest.approx(1)
    assert baseline["behind"]["value"] == pytest.approx(results["models"][0]["score"] - 1)
    for text in describe_comparison(results), Path(results["page"]).read_text(encoding="utf-8"):
        assert "No model clearly beats the random convolutions baseline" in text


def test_the_stored_tensors_decide_as_scikit_learn_does():
    x, y = 3 * torch.randn(60, 5) + 7, torch.arange(60) % 3
    marks = torch.stack([y == 0, x[:, 0] > 7, y < 0], 1)
    each = make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression(C=1)))
    want = each.fit(x.numpy(), marks[:, :2].numpy()).decision_function(x.numpy())
    found = fit_logistic(x, marks, 3, strength=2).logits(x)
    assert np.allclose(found[:, :2], want, atol=1e-4) and (found[:, 2] < 0).all()
    ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-3, 3, 10)))
    found = fit_ridge(x, torch.eye(3)[y]).logits(x)
    assert np.allclose(found, ridge.fit(x.numpy(), y).decision_function(x.numpy()), atol=1e-4)


@pytest.mark.parametrize("length", [1, 5, 300])
def test_random_convolutions_give_the_share_of_time_above_a_level(length):
    signals, encoder = torch.randn(20, 1, length), RandomConvolutions(1, length)
    encoder.fit(lambda count: signals)
    features = encoder(signals)
    assert features.shape == (20, 12, 336) and features.isfinite().all()
    if length == 300:
        for kernel in 0, 83:
            filtered = np.correlate(signals[3, 0].numpy(), KERNELS[kernel])
            level = encoder.levels[0, 1, kernel] / encoder.slopes[0, kernel]
            share = (features[3, 0, 84 + kernel] + 1) / 2
            assert float(share) == pytest.approx((filtered > float(level)).mean(), abs=0.02)
