"""No command scores what a run has learned as if it were new."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from PIL import Image
from samples import TINY, exposed, noise, sentences, train_tiny, waves, write_files, write_folder

import partwhole as pw
from partwhole.cli import main
from partwhole.datasets.named import NAMED

X, Y = noise(100)
NEW, NEW_Y = noise(40, seed=1)
SMALL = ["capsnet:stem=5/2x4:primary_types=2:decoder=4", "cnn:stem=5/2x4:hidden=8"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return pw.load(train_tiny("cnn", (X, Y), out=tmp_path_factory.mktemp("run")).path)


def counts(scores):
    return scores["count"], scores.get("left_out", 0)


def started_from(pretrained, data, **options):
    config = {"model": {"init": pretrained.path}}
    return pw.train("cnn", data, config=config, steps=2, report=False, quiet=True, **options)


def as_of_format_3(path):
    """As that format stored it: with no record of what it learned."""
    document = json.loads((path / "run.json").read_text())
    (path / "run.json").write_text(json.dumps(document | {"format_version": 3}))
    (path / "learned.safetensors").unlink()
    return pw.load(path)


@pytest.mark.parametrize(
    "repack",
    [
        lambda: (X[::-1], Y[::-1]),
        lambda: (np.stack([X / 255] * 3, 3), Y),
        lambda: write_folder(Path("d"), X, Y),
        lambda: write_files("d", {f"{y}/{at}.bmp": X[at] for at, y in enumerate(Y)}),
        lambda: {"x_test": X, "y_test": Y},
    ],
)
def test_the_runs_own_data_in_another_form_is_scored_on_its_test_items(run, repack):
    scores = run.evaluate(repack())
    assert counts(scores) == (15, 85) and scores["accuracy"] == run.evaluate((X, Y))["accuracy"]


def test_mirrored_and_turned_pictures_are_known(run):
    for x in X[:, :, ::-1], np.rot90(X, 1, (1, 2)):
        assert counts(run.evaluate((x, Y))) == (15, 85)


def test_pictures_saved_again_as_jpeg_are_known():
    x, y = noise(60, 64, coarse=10)
    run = train_tiny("cnn", (x, y))
    smaller = (np.asarray(Image.fromarray(image).resize((48, 48))) for image in x)
    write_files("d", {f"{y[at]}/{at}.jpg": image for at, image in enumerate(smaller)})
    assert counts(run.evaluate("d")) == (9, 51)


def test_new_data_is_scored_whole_and_learned_data_alone_is_refused(run):
    learned = run.record.split.train[:40]
    assert counts(run.evaluate((NEW, NEW_Y))) == (40, 0)
    assert counts(run.evaluate(([*X[learned], *NEW], [*Y[learned], *NEW_Y]))) == (40, 40)
    assert run.unseen([X[learned[0]], NEW[0]]) == [False, True]
    with pytest.raises(pw.DataError, match="has learned all 40"):
        run.evaluate((X[learned], Y[learned]))


def test_texts_are_known_in_any_case_and_spacing():
    texts, topics = sentences(40)
    run = train_tiny("text-cnn", (texts, topics))
    louder = [f"  {text.upper()}".replace(" ", "  ") for text in texts]
    assert run.evaluate((louder, topics))["count"] == run.evaluate()["count"]


def test_a_learned_group_is_left_out_unless_it_only_shares_the_name(capsys):
    run = train_tiny("cnn", {"x": X, "y": Y, "groups": np.arange(100) // 4})
    np.savez("new.npz", x=NEW, y=NEW_Y, groups=[run.record.split.train[0] // 4] * 8 + [99] * 32)
    assert counts(run.evaluate("new.npz")) == (32, 8)
    assert main(["evaluate", str(run.path), "new.npz"]) == 0
    assert "pass --unrelated" in capsys.readouterr().out
    assert counts(run.evaluate("new.npz", unrelated=True)) == (40, 0)
    beside = {
        "x": [X[run.record.split.train[0]], *NEW],
        "y": ["a", *NEW_Y],
        "groups": [7] * 5 + [None] * 36,
    }
    assert counts(run.evaluate(beside, unrelated=True)) == (36, 5)


def test_groups_that_are_declared_after_training_count(run):
    groups = np.arange(100)
    groups[run.record.split.test[:3]] = run.record.split.train[0]
    assert counts(run.evaluate({"x": X, "y": Y, "groups": groups})) == (12, 3)


def test_the_users_test_stays_whole_and_every_page_counts_what_training_left_out(capsys):
    np.savez(
        "d.npz", x_train=X, y_train=Y, x_test=[*X[:20], *NEW[:20]], y_test=[*Y[:20], *NEW_Y[:20]]
    )
    assert main(["train", "cnn", "d.npz", "--steps", "1", "--out", "r"]) == 0
    run = pw.load("r")
    assert run.evaluate().items() >= {"count": 40, "left_out_of_training": 20}.items()
    assert run.record.split.unused == tuple(range(20))
    pages = [Path("r", name).read_text() for name in ("README.md", "report.html")]
    assert all("Left out of training: 20 " in text for text in [capsys.readouterr().out, *pages])


def test_what_a_run_learned_is_never_held_out_by_any_that_descends_from_it(run):
    second = started_from(run, (X, Y), seed=1)
    assert second.record.split.test == run.record.split.test
    third = started_from(second, (NEW, NEW_Y))
    shutil.rmtree(second.path)
    assert counts(third.evaluate((X, Y))) == (15, 85)
    given = {"x_train": NEW, "y_train": NEW_Y, "x_test": X, "y_test": Y}
    assert counts(started_from(run, given).evaluate()) == (15, 85)
    with pytest.raises(pw.DataError, match="too few items that are new"):
        started_from(run, (X[run.record.split.train], Y[run.record.split.train]))


def test_what_an_init_saw_without_labels_may_validate_but_is_no_test():
    pretrained = train_tiny("rotnet", X)
    seen = pretrained.record.split.train
    assert not set(started_from(pretrained, (X, Y), seed=1).record.split.test) & set(seen)
    assert started_from(pretrained, (X[seen], Y[seen])).evaluate()["split"] == "validation"
    assert pretrained.evaluate((X[::-1], Y[::-1]))["count"] <= 100 - len(seen)


def test_without_its_record_a_run_reads_its_data_again_or_is_refused(run):
    shutil.copytree(run.path, "bare", ignore=shutil.ignore_patterns("learned*", "checkpoint"))
    with pytest.raises(pw.RunError, match=r"learned\.safetensors"):
        pw.load("bare").evaluate((NEW, NEW_Y))
    assert pw.load("bare").evaluate((NEW, NEW_Y), unrelated=True)["count"] == 40
    on_disk = train_tiny("cnn", write_folder(Path("d"), X, Y))
    (on_disk.path / "learned.safetensors").unlink()
    assert counts(pw.load(on_disk.path).evaluate((X, Y))) == (15, 85)


def test_an_older_run_knows_its_items_from_its_checkpoint_or_says_that_it_cannot():
    old = as_of_format_3(train_tiny("cnn", (X, Y)).path)
    scores = old.evaluate((X[::-1], Y[::-1]))
    assert counts(scores) == (15, 85) and "very same bytes" in scores["note"]
    shutil.rmtree(old.path / "checkpoint")
    assert "Nothing tells" in pw.load(old.path).evaluate((NEW, NEW_Y))["note"]


def test_an_older_run_is_not_scored_on_the_copies_that_it_trained_on():
    data = {"x_train": X, "y_train": Y, "x_test": [*X[:20], *NEW], "y_test": [*Y[:20], *NEW_Y]}
    path = train_tiny("cnn", data).path
    document = json.loads((path / "run.json").read_text())
    document["split"]["unused"] = ""
    (path / "run.json").write_text(json.dumps(document))
    assert counts(as_of_format_3(path).evaluate(data)) == (40, 20)


def test_a_run_on_the_hub_fetches_its_record_to_be_scored(run, monkeypatch):
    def download(repository, revision, allow_patterns):
        Path("hub").mkdir(exist_ok=True)
        for name in allow_patterns:
            shutil.copy(run.path / name, "hub")
        return "hub"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert counts(pw.load("hf://me/mine").evaluate((X[::-1], Y[::-1]))) == (15, 85)


@pytest.mark.parametrize("name", ["capsnet-mnist", "scae-mnist"])
def test_the_bundled_runs_know_their_digits(name):
    items = NAMED["mnist-mini"]()[::10]
    unseen = np.array(pw.load(name).unseen([item.content for item in items]))
    assert unseen[500:].all() and unseen[:500].mean() < 0.1


def test_compare_reuses_no_run_after_the_groups_change():
    options = {"models": SMALL, "seeds": 2, "steps": 1, "out": "c", "quiet": True}
    x, y = noise(100, 8)
    pw.compare({"x": x, "y": y, "groups": np.arange(100)}, **options)
    with pytest.raises(pw.RunError, match="other data, groups or budget"):
        pw.compare({"x": x, "y": y, "groups": np.arange(100) % 52}, **options)


def test_compare_keeps_the_users_split_and_what_an_init_learned_out_of_the_test():
    pretrained = train_tiny("cnn", (X, Y), {"stem": TINY["cnn"]["stem"]})
    data = {"x_train": NEW, "y_train": NEW_Y, "x_test": X, "y_test": Y}
    models = [f"capsnet:init={pretrained.path}:primary_types=2:decoder=4"]
    results = pw.compare(data, models=models, seeds=2, steps=1, quiet=True)
    assert results["count"] == 15 and "Left out of the scores: 85" in results["method"]


def bars(count, seed):
    """Plain shapes with a little noise, whose class is how they lie."""
    random, x = np.random.default_rng(seed), np.zeros((count, 24, 24))
    for at, row in enumerate(random.integers(2, 20, count)):
        (x[at].T if at % 2 else x[at])[row : row + 3] = 255
    return (x + random.normal(0, 5, x.shape)).clip(0, 255).astype(np.uint8), np.arange(count) % 2


def ramps(count, seed):
    """Signals beside a channel of times that all share."""
    x, y = waves(count, 64, seed=seed)
    return np.hstack([x, np.tile(100.0 * np.arange(64), (count, 1, 1))]), y


@pytest.mark.parametrize("make", [bars, ramps, lambda count, seed: waves(count, 1000, seed=seed)])
def test_honest_items_that_look_alike_are_neither_copies_nor_learned(make):
    assert pw.inspect(make(100, 0))["unique"] == 100
    assert counts(train_tiny("cnn", make(100, 0)).evaluate(make(60, 1))) == (60, 0)


def test_signals_are_known_in_another_gain_and_texts_in_other_punctuation():
    x = np.random.default_rng(0).normal(size=(100, 64))
    assert counts(train_tiny("cnn", (x, Y)).evaluate(((1.1 * x).round(2), Y))) == (15, 85)
    texts = [f"this is text {at}" for at in range(100)]
    run = train_tiny("text-cnn", (texts, Y))
    assert counts(run.evaluate(([f'"{text}."' for text in texts], Y))) == (15, 85)


def test_crops_and_further_shots_are_told_from_the_runs_own_pictures():
    (x, y), random = noise(60, 48, coarse=10), np.random.default_rng(0)
    run = train_tiny("cnn", write_files("d", {f"{y[n]}/piece{n}_0.png": x[n] for n in range(60)}))
    assert run.evaluate((x[:, 3:-2, 2:-3], y))["count"] < 15
    write_files(
        "later", {f"{y[n]}/piece{n}_1.png": exposed(np.roll(x[n], 2, 0), random) for n in range(60)}
    )
    scores = run.evaluate("later")
    assert (scores["count"], scores["crossing_families"]) == (60, len(run.record.split.train))
