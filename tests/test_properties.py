"""What must hold for any data: noise scores chance, and every command reads an item alike."""

from pathlib import Path

import numpy as np
import pytest
import torch
from samples import (
    TINY,
    clouds,
    exposed,
    noise,
    sentences,
    shapes,
    tiny_data,
    train_tiny,
    waves,
    write_files,
    write_folder,
)  # fmt: skip
from scipy.stats import binom
from sklearn.model_selection import ShuffleSplit, cross_val_score
from torch.utils.data import TensorDataset

import partwhole as pw
from partwhole.sklearn import CapsuleClassifier

PIECES, SHOTS = 60, 5
MEMORISE = {"steps": 150, "batch_size": 64, "lr": 0.01, "quiet": True}
NETWORK = {"model": {"stem": "5/2x16", "hidden": 64}, "data": {"augment": "none"}}
OWNERS = np.arange(PIECES).repeat(SHOTS)


def specimens(vary):
    """Several of each random picture, with its arbitrary class."""
    (x, y), random = noise(PIECES, coarse=8), np.random.default_rng(0)
    return np.array([vary(x[at], random) for at in OWNERS]), y[OWNERS]


def turned(image, random):
    return np.rot90(image[:: random.choice([1, -1])], random.integers(4))


def table(x, y, **columns):
    write_files("files", {f"{at}.png": image for at, image in enumerate(x)})
    rows = zip([f"files/{at}.png" for at in range(len(x))], y, *columns.values(), strict=True)
    lines = [("path", "label", *columns), *rows]
    Path("t.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return "t.csv"


def named(x, y):
    names = (f"{y[at]}/piece{at // SHOTS:02}_{at % SHOTS}.png" for at in range(len(x)))
    return write_files("d", dict(zip(names, x, strict=True)))


def assert_chance(accuracy, pieces):
    assert accuracy <= binom.ppf(0.999, pieces, 0.25) / pieces


def memorised(data, **options):
    return pw.train("cnn", data, config=NETWORK, report=False, **MEMORISE | options)


ROUTES = {
    "copies in arrays": lambda: specimens(lambda image, _: image),
    "turned copies in a folder": lambda: write_folder(Path("d"), *specimens(turned)),
    "groups in arrays": lambda: dict(zip("xy", specimens(exposed), strict=True), groups=OWNERS),
    "groups in a table": lambda: table(*specimens(exposed), patient=OWNERS),
    "groups across a split": lambda: table(
        *specimens(exposed), patient=OWNERS, split=np.where(np.arange(300) % 15, "train", "test")
    ),
    "families in a folder": lambda: named(*specimens(exposed)),
    "turned families": lambda: named(*specimens(lambda i, r: turned(exposed(i, r), r))),
    "families in pairs": lambda: (
        files := sorted(Path(named(*specimens(exposed))).glob("*/*")),
        [file.parent.name for file in files],
    ),
}


def test_the_network_here_would_profit_from_a_leak():
    with pytest.raises(AssertionError):
        assert_chance(memorised(table(*specimens(exposed))).evaluate()["accuracy"], 20)


@pytest.mark.parametrize("route", ROUTES)
def test_noise_scores_chance_however_it_is_given(route):
    run = memorised(ROUTES[route]())
    scores, split = run.evaluate(), run.record.split
    pieces = scores["count"] - sum(len(tie) - 1 for tie in split.ties if tie[0] in split.test)
    assert pieces <= 20
    assert_chance(scores["accuracy"], pieces)
    assert scores["accuracy_low"] <= scores["baselines"]["majority"]


def test_noise_scores_chance_when_it_is_evaluated_again_or_started_from():
    x, y = noise(200)
    first = memorised((x, y))
    again = first.evaluate((x[::-1] / 255, y[::-1]))
    config = {"model": {"init": first.path}, "data": {"augment": "none"}}
    second = pw.train("cnn", (x, y), config=config, seed=1, report=False, **MEMORISE).evaluate()
    assert np.mean([row["label"] for row in first.predict(x)] == y) > 0.5
    for scores in again, second:
        assert_chance(scores["accuracy"], scores["count"])


@pytest.mark.parametrize("is_split", [False, True])
def test_noise_scores_chance_under_probes(is_split):
    x, y = specimens(lambda image, _: image)
    data = {"x_train": x[5:], "y_train": y[5:], "x_test": x[::15], "y_test": y[::15]}
    scores = train_tiny("rotnet", noise(30, seed=1)[0]).evaluate(data if is_split else (x, y))
    for name in "probe_accuracy", "knn_accuracy":
        assert_chance(scores[name], 20)


def test_noise_scores_chance_in_the_probe_that_training_logs():
    run = train_tiny("rotnet", specimens(lambda image, _: image))
    assert_chance(run._folder.history()[-1]["validation_probe_accuracy"], 9)


def test_copies_of_a_shape_do_not_retrieve_each_other():
    x, y = np.random.default_rng(0).normal(size=(PIECES, 64, 3)), np.arange(PIECES) % 2
    scores = train_tiny("pointnet", (x, y)).evaluate(((-(x[::-1] ** 3))[OWNERS], y[OWNERS]))
    assert scores["map"] == pytest.approx(0.5, abs=0.06)


def test_noise_scores_chance_in_a_comparison():
    small = ["cnn:stem=5/2x16:lr=0.01", "capsnet:stem=5/2x4:primary_types=2:decoder=4:uniform"]
    data, reading = named(*specimens(exposed)), {"data": {"augment": "none", "size": 8}}
    results = pw.compare(data, models=small, seeds=2, steps=25, config=reading, quiet=True)
    assert_chance(max(model["score"] for model in results["models"]), PIECES)


def test_noise_scores_chance_in_scikit_learns_cross_validation():
    x, y = noise(200)
    x, y = np.concatenate([x, x[:120], x[:120]]), np.concatenate([y, y[:120], y[:120]])
    estimator = CapsuleClassifier("cnn", config=NETWORK, **MEMORISE)
    (score,) = cross_val_score(estimator, x, y, cv=ShuffleSplit(1, test_size=0.4, random_state=0))
    assert_chance(score, 40)


def rows(header, *columns):
    lines = [*[header] * bool(header), *(",".join(map(str, r)) for r in zip(*columns, strict=True))]
    Path("t.csv").write_text("\n".join(lines), encoding="utf-8")
    return "t.csv"


def archive(x, y):
    np.savez("d.npz", x=x, y=y)
    return "d.npz"


def files(x, y, suffix, write):
    for at, (item, label) in enumerate(zip(x, y, strict=True)):
        Path("d", label).mkdir(parents=True, exist_ok=True)
        write(Path("d", label, f"{at}{suffix}"), item)
    return Path("d")


(IMAGES, KINDS), (WAVES, _), (TEXTS, _) = shapes(120), waves(120, 12), sentences(120)
DIMMED = IMAGES * np.geomspace(1, 1e-3, 120)[:, None, None]
STEPS = ",".join(f"t{at}" for at in range(12))
FORMS = {
    "a folder": ("cnn", lambda: write_folder(Path("d"), IMAGES, KINDS)),
    "a table of files": ("cnn", lambda: table(IMAGES, KINDS)),
    "floats that fade": ("cnn", lambda: archive(DIMMED, KINDS)),
    "measurements": ("capsnet", lambda: (IMAGES.astype(np.int32) * 9 - 1000, KINDS)),
    "a Dataset": ("cnn", lambda: TensorDataset(torch.tensor(IMAGES / 255), torch.arange(120) % 3)),
    "signals with an id": (
        "cnn",
        lambda: rows(f"class,run_id,{STEPS}", KINDS, range(120), *WAVES[:, 0].T),
    ),
    "signals without a header": ("cnn", lambda: rows("", np.arange(120) % 3, *WAVES[:, 0].T)),
    "signals of many lengths": (
        "cnn",
        lambda: files([w[0, : 8 + at % 5] for at, w in enumerate(WAVES)], KINDS, ".npy", np.save),
    ),
    "a table of texts": ("text-cnn", lambda: rows("review,label", TEXTS, KINDS)),
    "files of texts": (
        "text-capsnet",
        lambda: files(TEXTS, KINDS, ".txt", lambda p, t: p.write_bytes(t.encode())),
    ),
    "files of shapes": ("pointnet", lambda: files(*clouds(120), ".xyz", np.savetxt)),
}


@pytest.mark.parametrize("form", FORMS)
def test_predict_gives_exactly_the_accuracy_of_evaluate(form):
    name, data = FORMS[form][0], FORMS[form][1]()
    run = pw.load(train_tiny(name, data, steps=10, lr=0.02).path)
    items, test = run.record.open(data).items, run.record.split.test
    predicted = run.predict(data)
    right = [predicted[at]["label"] == items[at].label for at in test]
    assert run.evaluate(data)["accuracy"] == pytest.approx(np.mean(right), abs=1e-12)
    contents = [items[at].content for at in test]
    alone = [run.predict(str(c) if "text" in name else [c])[0]["scores"] for c in contents]
    assert alone == [pytest.approx(predicted[at]["scores"], abs=1e-5) for at in test]


@pytest.mark.parametrize("name", TINY)
def test_shuffling_or_splitting_a_call_changes_nothing(name):
    run, data = train_tiny(name), tiny_data(name)
    x = list(data[0] if isinstance(data, tuple) else data)
    if name == "ccae":
        x = [points[: 3 + at % 5] for at, points in enumerate(x)]
    order = np.random.default_rng(0).permutation(len(x))
    pieces = [run.embed([x[at] for at in some]) for some in np.split(order, [1, 4])]
    assert np.allclose(np.concatenate(pieces), run.embed(x)[order], atol=1e-4)
