import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from samples import train_tiny, waves

import partwhole as pw
from partwhole.cli import main
from partwhole.data.kinds.signals import SignalKind
from partwhole.datasets import open_data

X, Y = waves(30, 8)
X, ROWS = X[:, 0], np.arange(30)
STEPS = {f"t{at}": column for at, column in enumerate(X.T)}
MONTHS = dict(zip(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug"], X.T, strict=True))


def written(columns, name="d.csv", header=True):
    rows = [list(columns)] * header + list(zip(*columns.values(), strict=True))
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return name


def scores(run, inputs):
    return np.array([list(row["scores"].values()) for row in run.predict(inputs)])


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"label": Y, "sample_id": ROWS, **STEPS}, "sample_id"),
        ({"label": Y, "timestamp": 1.7e9 + ROWS, **STEPS}, "timestamp"),
        ({**STEPS, "age": 20 + ROWS % 7, "label": Y}, "age"),
        ({"recordNo": ROWS, "activity": Y, **STEPS}, "recordNo"),
        ({"gesture_name": Y, **STEPS}, ""),
        ({"label": Y, "sampleid": ROWS // 2, **MONTHS}, "sampleid"),
        ({"label": Y, **{str(4000 - 4 * at): column for at, column in enumerate(X.T)}}, ""),
        ({"label": Y, "Sample ID": ROWS, **MONTHS}, "Sample ID"),
        ({"species": Y, **{str(400 + 2 * at): column for at, column in enumerate(X.T)}}, ""),
    ],
)
def test_a_column_outside_the_signal_is_left_out_by_name(columns, named, caplog):
    items = open_data(written(columns), SignalKind).items
    assert np.array_equal([item.content for item in items], X)
    assert [item.label for item in items] == Y.tolist() and named in caplog.text


@pytest.mark.parametrize(
    ("columns", "header"),
    [
        ({"y": Y, "id": ROWS, **STEPS}, False),
        ({"y": Y, **STEPS, "who": ROWS % 5}, False),
        ({"y": Y, "time": 1.7e9 + X[:, 0], **STEPS}, False),
        ({"label": Y, "counter": ROWS // 2, **MONTHS}, True),
        ({f"V{at}": column for at, column in enumerate([Y, ROWS, *X.T], 1)}, True),
        ({"activity": Y, "wearer": ROWS % 5, **STEPS}, True),
    ],
)
def test_a_column_in_doubt_is_refused_and_the_offered_flag_settles_it(columns, header, capsys):
    words = ["train", "cnn", written(columns, header=header), "--steps", "1", "--no-report"]
    assert main(words) == 2
    offer = re.search(r"--data\..*", capsys.readouterr().err)[0]
    assert main([*words, *shlex.split(offer), "--out", "r"]) == 0
    run = pw.load("r")
    assert run.classes == sorted(set(Y)) and run.record.preprocessing.length == 8
    bare = written(STEPS, "bare.csv", header=False)
    assert np.array_equal(scores(run, "d.csv"), scores(run, X))
    assert np.array_equal(scores(run, bare), scores(run, X))


def test_predict_reads_a_table_by_the_columns_of_the_run():
    columns = {"activity": Y, "wearer": 100_001 + ROWS // 3}
    reading = {"label_column": "activity", "group_column": "wearer"}
    run = train_tiny("cnn", written(columns | STEPS), reading=reading)
    for given in columns | STEPS, {"wearer": ROWS} | STEPS, dict(reversed(STEPS.items())):
        assert np.array_equal(scores(run, written(given, "new.csv")), scores(run, X))


def test_named_steps_are_found_in_any_order_and_must_all_be_there():
    run = train_tiny("cnn", written({"label": Y} | MONTHS))
    mixed = written({"extra": ROWS} | dict(sorted(MONTHS.items())), "mixed.csv")
    assert np.array_equal(scores(pw.load(run.path), mixed), scores(run, X))
    with pytest.raises(pw.DataError, match="no column 'jan'"):
        run.predict(written(dict(list(MONTHS.items())[1:]), "short.csv"))


@pytest.mark.parametrize("length", [None, 9, 16])
def test_a_leading_label_is_never_a_step_whatever_the_models_length(length):
    whole = {name: column.round() for name, column in STEPS.items()}
    labelled = written({"y": ROWS % 3} | whole, header=False)
    run = train_tiny("cnn", labelled, reading={"length": length})
    shorter = written(dict(list(whole.items())[:5]), "short.csv", header=False)
    assert np.array_equal(scores(run, labelled), scores(run, X.round()))
    assert np.array_equal(scores(run, written(whole, "bare.csv", False)), scores(run, X.round()))
    assert np.array_equal(scores(run, shorter), scores(run, X.round()[:, :5]))


def test_a_falling_scale_keeps_its_order_in_any_later_table():
    falling = {str(4000 - 4 * at): column for at, column in enumerate(X.T)}
    run = train_tiny("cnn", written({"label": Y} | falling))
    assert np.array_equal(scores(run, written(dict(sorted(falling.items())))), scores(run, X))


def test_a_row_of_units_hides_no_header():
    lines = Path(written({"sample_id": ROWS, "label": Y} | STEPS)).read_text().splitlines()
    Path("d.csv").write_text("\n".join([lines[0], "-,-" + ",mV" * 8, *lines[1:]]))
    assert np.array_equal([item.content for item in open_data("d.csv", SignalKind).items], X)


def test_row_numbers_are_no_labels_and_missing_steps_are_no_shorter_signal():
    with pytest.raises(pw.DataError, match=r"--data\.label-column 2"):
        open_data(written({"row": ROWS, "y": ROWS % 3} | STEPS, header=False), SignalKind)
    run = train_tiny("cnn", written({"label": Y} | STEPS))
    with pytest.raises(pw.DataError, match="lacks steps after t2"):
        run.predict(written({name: STEPS[name] for name in ("t0", "t1", "t2", "t7")}))
