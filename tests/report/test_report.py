import re
import shutil

import numpy as np
import pytest
from samples import shapes, write_folder

import partwhole as pw


def test_the_page_is_whole_and_offline(trained, pictures):
    page = (trained.path / "report.html").read_text()
    assert re.findall("<h2>(.*)</h2>", page) == [
        "Learning curves",
        "Confusion matrix",
        "Each class",
        "ROC curve",
        "Precision and recall",
        "Worst mistakes",
        "Parts and wholes",
        "Reconstructions",
        "What each dimension holds",
        "A map of the embeddings",
    ]
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="([^"]*)"', page))
    assert "100.00%" in page and str(pictures.parent) not in page


def test_names_stay_text_and_mistakes_are_shown(tmp_path):
    labels = np.random.default_rng(0).choice(["<img onerror=x>", "$a_{", "猫"], 60)
    run = pw.train("cnn", write_folder(tmp_path / "d", shapes(60)[0], labels), steps=2)
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "<img onerror" not in page and "&lt;img onerror=x&gt;" in page and "猫" in page
    scores = run.evaluate()
    assert page.count("<span>said ") == round(scores["count"] * (1 - scores["accuracy"])) > 0
    assert "data:image/png" not in run.report(samples=False).read_text(encoding="utf-8")


def test_many_classes_get_a_list_of_confusions():
    run = pw.train("cnn", (shapes(280)[0], np.arange(280) % 40), steps=1)
    assert "too large to show whole" in (run.path / "report.html").read_text()


def test_without_its_data_a_run_gets_curves_and_never_loses_a_page(tmp_path):
    pw.train("cnn", write_folder(tmp_path / "d", *shapes(30)), steps=1, out="run", report=False)
    shutil.rmtree("d")
    assert "no scores and no pictures" in pw.load("run").report().read_text()
    with pytest.raises(pw.DataError, match="left as it is"):
        pw.load("run").report()
