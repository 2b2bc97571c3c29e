import gc

import numpy as np
from samples import TINY, sentences, shapes
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from partwhole.sklearn import CapsuleClassifier, CapsuleClusterer, CapsuleEmbedder

TINY_SCAE = {"model": TINY["scae"], "data": {"size": 8}}
ORDINARY = {"steps": 1, "batch_size": 8}
NOT_FOR_TABLES = {"check_clustering": "It asks for clusters of points, and scae looks for strokes."}
LEARNING = ("check_classifiers_train", "check_classifiers_classes")


@parametrize_with_checks(
    [
        CapsuleClassifier(config={"model": TINY["capsnet"]}, **ORDINARY),
        CapsuleEmbedder(config=TINY_SCAE, **ORDINARY),
        CapsuleClusterer(config=TINY_SCAE, n_clusters=2, **ORDINARY),
    ],
    expected_failed_checks=lambda _: NOT_FOR_TABLES,
    xfail_strict=False,
)
def test_the_checks_of_scikit_learn(estimator, check):
    budget = {"steps": 60, "batch_size": 32, "lr": 0.02} if check.func.__name__ in LEARNING else {}
    check(clone(estimator).set_params(**budget))


def test_the_classifier_learns_flat_rows_in_a_search_and_keeps_the_type_of_its_labels():
    x, y = shapes(90)[0].reshape(90, -1), np.array([10, 2, -1])[np.arange(90) % 3]
    classifier = CapsuleClassifier(steps=40, batch_size=16)
    search = GridSearchCV(classifier, {"lr": [1e-9, 3e-3]}, cv=2).fit(x, y)
    assert search.best_params_ == {"lr": 3e-3} and search.best_score_ > 0.8
    best = search.best_estimator_
    assert str(best.run_.record.preprocessing) == "16 x 16 grey images"
    assert best.run_.record.split.test == [] and best.classes_.tolist() == [-1, 2, 10]
    assert np.array_equal(best.classes_[best.predict_proba(x).argmax(1)], best.predict(x))
    folder = best.run_.path
    del search, best
    gc.collect()
    assert not folder.exists()


def test_texts_and_several_labels():
    texts, names = sentences(120)
    marks = np.stack([names == "food", names != "animal", names == "none"], 1).astype(int)
    model = {"embedding": 16, "filters": 32, "dropout": 0, "word_dropout": 0}
    classifier = CapsuleClassifier("text-cnn", config={"model": model}, steps=60, lr=0.02)
    assert cross_val_score(classifier, texts, marks, cv=2).min() > 0.8


def test_the_embedder_feeds_a_pipeline_and_the_clusterer_takes_its_count():
    x, y = shapes(90)
    embedder = CapsuleEmbedder("aet", config={"model": TINY["aet"]}, steps=3)
    assert (
        cross_val_score(
            make_pipeline(embedder, StandardScaler(), LogisticRegression()), x, y, cv=2
        ).mean()
        > 0.5
    )
    clusterer = clone(
        CapsuleClusterer(config={"model": TINY["scae"]}, steps=2).set_params(n_clusters=4)
    )
    assert set(clusterer.fit_predict(x)) == {0, 1, 2, 3}
