"""Imperfect data is no dead end, and a score says what it covers."""

import json
from pathlib import Path

import numpy as np
import pytest
from offers import offers, opened, table
from samples import sentences, shapes, train_tiny, write_files, write_folder

import partwhole as pw
from partwhole.cli import main

TEXTS = [f"{text} {at}" for at, text in enumerate(sentences(60)[0])]
Y, SPLITS = [at % 2 for at in range(60)], ["train"] * 40 + ["val"] * 12 + ["test"] * 8


def written(**columns):
    write_files(".", {"t.csv": table({"text": TEXTS, "label": Y, "split": SPLITS} | columns)})
    return "t.csv"


@pytest.mark.parametrize("hidden", ["-1", "", "?", "unknown"])
def test_a_test_split_without_labels_is_left_out_and_counted(hidden):
    run = pw.load(train_tiny("text-cnn", written(label=Y[:52] + [hidden] * 8)).path)
    found = run.evaluate()
    assert run.classes == ["0", "1"] and found == run.evaluate("t.csv")
    assert (found["split"], found["count"], found["unlabelled"]) == ("validation", 12, 8)
    assert len(run.predict("t.csv")) == 60 and pw.resume(run.path, steps=4, report=False).step == 4


def test_minus_one_stays_a_class_where_training_has_it():
    assert train_tiny("text-cnn", written(label=[2 * y - 1 for y in Y])).classes == ["1", "-1"]


def test_rows_without_a_text_or_a_split_are_left_out_and_named(capsys):
    written(text=["", *TEXTS[1:]], split=[*SPLITS[:-1], "extra"])
    assert main(["train", "text-cnn", "t.csv", "--steps", "1", "--no-report"]) == 0
    assert "a split, which were left out of the data: 2." in capsys.readouterr().out
    named = [own["items"] for own in pw.inspect("t.csv")["problems"] if own["kind"] == "left out"]
    assert sorted(named) == [["line 2"], ["line 61"]]


def test_a_class_that_training_lacks_is_refused_and_the_offer_goes_on():
    (flag,) = offers(written(label=[*Y[:-3], 2, 2, 2]), "not in the model's training data")
    found = pw.load(train_tiny("text-cnn", "t.csv", reading=flag).path).evaluate()
    assert (found["count"], found["unknown"]) == (5, 3)
    run, other = train_tiny("text-cnn", written()), (["a b", "c d", "e f", "g"], [0, 1, 7, None])
    with pytest.raises(pw.DataError, match="skip-unknown"):
        run.evaluate(other)
    found = run.evaluate(other, **flag)
    assert (found["count"], found["unknown"], found["unlabelled"]) == (2, 1, 1)


def test_predict_takes_the_flag_that_it_offers(capsys):
    words = ["predict", str(train_tiny("text-cnn", written()).path), "new.csv"]
    write_files(".", {"new.csv": table({"asked": TEXTS[:5], "answered": TEXTS[5:10]})})
    assert main(words) == 2
    assert main([*words, *capsys.readouterr().err.splitlines()[-1].split(), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pw.load(words[1]).predict(TEXTS[5:10])


def test_a_column_that_holds_no_splits_can_be_turned_off():
    (flag,) = offers(written(split=[at % 5 for at in range(60)]))
    assert {item.split for item in opened("t.csv", **flag).items} == {"train"}


def test_a_model_without_labels_learns_from_all_and_is_scored_on_those_that_have_one():
    images, names = shapes(60, (12, 12))
    run = train_tiny("scae", (images, [name if at % 4 else None for at, name in enumerate(names)]))
    found = run.evaluate()
    assert run.record.split.count == 60 and "cluster_accuracy" in found
    assert found["count"] + found["unscored"] == len(run.record.split.test)


@pytest.mark.parametrize("data", ["d", "d/t.csv"])
def test_an_earlier_run_finds_its_data_as_it_was_listed_then(data):
    images, names = shapes(30, (12, 12))
    write_folder(Path("d"), images, ["images"] * 30)
    files = [f"images/{at}.png" for at in range(30)]
    write_files(
        "d", {"t.csv": table({"path": files, "breed": names, "set": ["train", "test"] * 15})}
    )
    then = {"layout": "folders", "label_column": "none", "split_column": "none"}
    run = train_tiny("scae", data, reading=then)
    document = json.loads((run.path / "run.json").read_text())
    document["config"]["data"] |= dict.fromkeys(then)
    (run.path / "run.json").write_text(json.dumps(document))
    assert pw.load(run.path).evaluate() == run.evaluate()


def test_an_earlier_run_resumes_beside_the_x_dev_that_it_left_out():
    x, y = shapes(40, (12, 12))
    np.savez("d.npz", x_train=x[:30], y_train=y[:30])
    run = train_tiny("cnn", "d.npz")
    np.savez("d.npz", x_train=x[:30], y_train=y[:30], x_dev=x[30:], y_dev=y[30:])
    assert pw.resume(run.path, steps=4, report=False).record.split == run.record.split


def test_inspect_tells_how_it_read_the_data(capsys):
    write_files("d", {"train.csv": table({"v1": np.array(["ham", "spam"])[Y], "v2": TEXTS})})
    assert main(["inspect", "d"]) == 0
    told = " ".join(capsys.readouterr().out.split())
    assert "layout a table of texts files train.csv columns text: v2; label: v1" in told
