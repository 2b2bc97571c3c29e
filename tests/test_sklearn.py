import gc
import pickle
from pathlib import Path

import numpy as np
import pytest
from samples import TINY, noise, sentences, shapes, waves, write_folder
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import partwhole as pw
from partwhole.sklearn import CapsuleClassifier, CapsuleClusterer, CapsuleEmbedder

TINY_SCAE = {"model": TINY["scae"], "data": {"size": 8}}
ORDINARY = {"steps": 1, "batch_size": 8}
NOT_FOR_TABLES = {"check_clustering": "It asks for clusters of points, and scae looks for strokes."}
IN_FLOAT32 = {"check_methods_sample_order_invariance": "Its tolerance is under float32's rounding."}
LEARNING = ("check_classifiers_train", "check_classifiers_classes")


@parametrize_with_checks(
    [
        CapsuleClassifier(config={"model": TINY["capsnet"]}, **ORDINARY),
        CapsuleEmbedder(config=TINY_SCAE, **ORDINARY),
        CapsuleClusterer(config=TINY_SCAE, n_clusters=2, **ORDINARY),
    ],
    expected_failed_checks=lambda estimator: (
        IN_FLOAT32 if isinstance(estimator, CapsuleEmbedder) else NOT_FOR_TABLES
    ),
    xfail_strict=False,
)
def test_the_checks_of_scikit_learn(estimator, check):
    budget = {"steps": 60, "batch_size": 32, "lr": 0.02} if check.func.__name__ in LEARNING else {}
    check(clone(estimator).set_params(**budget))


def test_the_order_of_rows_changes_an_embedding_only_by_rounding():
    x, order = shapes(20)[0], np.random.default_rng(0).permutation(20)
    embedder = CapsuleEmbedder(config=TINY_SCAE, **ORDINARY).fit(x)
    np.testing.assert_allclose(embedder.transform(x[order]), embedder.transform(x)[order], 1e-5)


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


def tiny(name="cnn", **options):
    return CapsuleClassifier(name, **{"config": {"model": TINY[name]}, **ORDINARY} | options)


@pytest.mark.parametrize(
    ("labels", "names"), [(["dog", "cat", "bird"], "bird cat dog"), ([10, 1, 2], "1 2 10")]
)
def test_the_run_has_the_users_names_for_its_classes(labels, names):
    x, y = shapes(30)[0], np.array(labels * 10)
    fitted = tiny(out="r", steps=10).fit(x, y)
    run = pw.load("r")
    assert run.classes == names.split()
    assert [row["label"] for row in run.predict(x)] == fitted.predict(x).astype(str).tolist()


def test_a_pickled_estimator_holds_none_of_its_data_and_still_knows_it():
    x, y = noise(60, 32)
    fitted = tiny(report=True).fit(x, y)
    content, before = pickle.dumps(fitted), fitted.predict(x)
    assert not any(image.tobytes()[:32] in content for image in x)
    del fitted
    gc.collect()
    again = pickle.loads(content)
    assert np.array_equal(again.predict(x), before) and again.score(x, y) == (before == y).mean()
    with pytest.raises(pw.DataError, match="learned all"):
        again.score(x[:9], y[:9])


def test_marks_may_be_minus_one_and_nothing_else():
    x, names = shapes(30)
    marks = np.stack([names == "bar", names != "box"], 1).astype(int)
    signed, plain = (tiny(steps=10).fit(x, y).predict(x) for y in (2 * marks - 1, marks))
    assert np.array_equal(signed, 2 * plain - 1)
    for y in marks * [1, 2], marks + 1:
        with pytest.raises(pw.DataError, match="has the values"):
            tiny().fit(x, y)


def test_config_counts_unless_a_keyword_is_given():
    config = {"model": TINY["cnn"], "seed": 7, "log_every": 3, "backend": "reference"}
    settings = tiny(config=config, log_every=4).fit(*shapes(30)).run_.record.settings
    assert (settings.seed, settings.log_every, settings.backend) == (7, 4, "reference")
    signals = tiny(config={"data": {"kind": "signals"}}).fit(waves(30, 64)[0][:, 0], shapes(30)[1])
    assert str(signals.run_.record.preprocessing) == "signals of 64 steps"


def test_groups_stay_on_one_side_of_validation():
    split = tiny().fit(*shapes(60), groups=np.arange(60) // 6).run_.record.split
    assert not {at // 6 for at in split.validation} & {at // 6 for at in split.train}


def test_paths_are_read():
    (x, y), texts = shapes(30), sentences(30)[0]
    pictures = [write_folder(Path("d"), x, y) / label / f"{at}.png" for at, label in enumerate(y)]
    notes = [Path(f"{at}.txt") for at in range(30)]
    for path, text in zip(notes, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    for name, paths, items in ("cnn", pictures, x), ("text-cnn", notes, texts):
        fitted = tiny(name).fit(paths, y)
        assert np.allclose(fitted.predict_proba(paths), fitted.predict_proba(items))
