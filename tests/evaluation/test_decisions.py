import numpy as np
import pytest
import torch
from samples import shapes, train_tiny
from scipy.stats import binomtest
from sklearn import metrics

import partwhole as pw
from partwhole.evaluation import decisions
from partwhole.tasks.classify import balanced_pool, positive_class


def test_areas_and_balanced_accuracy_are_scikit_learns_under_any_weights():
    positive = torch.rand(80) < 0.3
    scores = (torch.randn(80) + positive).round(decimals=1)
    weights = decisions.bootstrap_weights([None] * 80)[:3]
    for row, roc, precision in zip(
        weights, *decisions.areas(weights, scores, positive), strict=True
    ):
        assert float(roc) == pytest.approx(
            metrics.roc_auc_score(positive, scores, sample_weight=row)
        )
        assert float(precision) == pytest.approx(
            metrics.average_precision_score(positive, scores, sample_weight=row)
        )
    balanced = decisions.balanced_accuracy(weights, (scores > 0) == positive, positive.long())
    assert balanced["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(positive, scores > 0)
    )


@pytest.mark.parametrize("right", [0, 31, 40])
def test_an_interval_is_at_least_wilsons(right):
    got = decisions.share("a", decisions.bootstrap_weights([None] * 40), torch.arange(40) < right)
    want = binomtest(right, 40).proportion_ci(method="wilson")
    assert [got["a_low"], got["a_high"]] == pytest.approx(list(want), abs=0.025)


def test_items_of_one_patient_count_as_one():
    right = (torch.arange(400) // 20) % 4 > 0
    alone, grouped = (
        decisions.share("a", decisions.bootstrap_weights(groups), right)
        for groups in ([None] * 400, [str(at // 20) for at in range(400)])
    )
    assert grouped["a_high"] - grouped["a_low"] > 3.5 * (alone["a_high"] - alone["a_low"])


def test_the_threshold_by_hand():
    scores, positive = torch.tensor([0.1, 0.2, 0.3, 0.4, 0.9]), torch.tensor([0, 0, 1, 0, 1]).bool()
    assert decisions.best_threshold(scores, positive) == pytest.approx(0.25)


@pytest.mark.parametrize(
    "classes", [["no", "yes"], ["normal", "pneumonia"], ["0", "1"], ["no_tumor", "glioma"]]
)
def test_the_positive_class_is_found_in_either_order(classes):
    assert (positive_class(classes, None), positive_class(classes, classes[0])) == (1, 0)
    assert positive_class(classes[::-1], None) == 0


def test_two_classes_get_rates_at_a_threshold_from_validation():
    images, names = shapes(150)
    labels = np.where(names == "box", "abnormal", "fine")
    run = pw.load(train_tiny("cnn", (images, labels), steps=12).path)
    scores, split = run.evaluate((images, labels)), run.record.split
    sure = torch.tensor([row["scores"]["abnormal"] for row in run.predict(images)])
    truth = torch.tensor(labels == "abnormal")
    assert scores["threshold"] == pytest.approx(
        decisions.best_threshold(sure[split.validation], truth[split.validation])
    )
    sure, truth = sure[split.test], truth[split.test]
    assert scores["positive"] == "abnormal"
    assert scores["sensitivity"] == pytest.approx(metrics.recall_score(truth, sure > 0.5))
    assert scores["threshold_specificity"] == pytest.approx(
        metrics.recall_score(~truth, sure < scores["threshold"])
    )


def test_a_rare_class_is_drawn_a_third_as_often_as_the_largest():
    labels = torch.tensor([0] * 90 + [1] * 40 + [2] * 3)
    assert labels[balanced_pool(labels)].bincount().tolist() == [90, 40, 30]


def test_a_rare_class_is_learned():
    images, names = shapes(1500, (12, 12))
    kept = (names == "bar") | (names == "box") & (np.arange(1500) < 30)
    fresh, truth = shapes(90, (12, 12), seed=1)
    run = train_tiny("cnn", (images[kept], names[kept]), steps=150, batch_size=16, lr=0.01)
    assert (
        run.evaluate((fresh[truth != "post"], truth[truth != "post"]))["balanced_accuracy"] > 0.85
    )
