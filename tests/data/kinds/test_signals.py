from pathlib import Path

import numpy as np
import pytest
from samples import shapes, train_tiny, waves

import partwhole as pw
from partwhole.data.kinds.signals import SignalKind
from partwhole.datasets import open_data

ROWS = [("1", 0.5, -1.25, 3.0, 0.0), ("2", 2.0, 4.5, -0.5, 1.0), ("1", 1.5, 0.25, 8.0, 2.5)]


def lines(separator, rows=ROWS):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        lines(","),
        lines("\t").replace("\n", "\r\n"),
        lines(";").replace(".", ","),
        "".join("  " + "  ".join(f"{float(n):.7e}" for n in row) + "\n" for row in ROWS),
        "\ufeffRecordings of 2026\n\nLabel,t0,t1,t2,t3\n" + lines(",").replace("\n", "\n,,,,\n"),
        "Recordings,,,,\nMade on,Monday,,,\n" + lines(","),
        "```csv\n" + lines(",") + "```\n",
        "t3,t2,t1,t0,label,note\n" + lines(",", [(*row[::-1], "fine") for row in ROWS]),
        "label,0,1,2,3\n" + lines(","),
        "id,a,b,c,d,Class\n" + lines(",", [(at, *row[1:], row[0]) for at, row in enumerate(ROWS)]),
        ",label,0,1,2,3\n" + lines(",", [(at, *row) for at, row in enumerate(ROWS)]),
        lines(",").replace("\n", ",NaN,\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    Path("d.csv").write_bytes(text.encode())
    assert [(i.label, *i.content) for i in open_data("d.csv", SignalKind).items] == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(",", [row[1:] for row in ROWS]), "line 1, starts with 0.5, which is not a label"),
        (lines(",").replace("4.5", "4.5x"), "line 2, has '4.5x'"),
        (lines(",").replace("4.5", '"4,500"'), "line 2, has '4,500'"),
        (lines(",") + "Total,4,3.5,10.5,3.5", "line 4, is a 'Total' row"),
        (lines(",").replace("4.5", ""), "row 1: has a missing or infinite value at step 2"),
    ],
)
def test_faulty_tables_are_refused_by_their_cause(text, message):
    Path("d.csv").write_text(text)
    with pytest.raises(pw.DataError, match=message):
        train_tiny("capsnet", "d.csv")


def test_a_pair_of_tables_is_train_and_test_and_rows_need_no_label_to_be_predicted():
    x, y = waves(90)
    rows = [(label, *values[0]) for label, values in zip(y, x, strict=True)]
    Path("d").mkdir()
    Path("d/Waves_TRAIN.tsv").write_text(lines("\t", rows[:60]))
    Path("d/Waves_TEST.tsv").write_text(lines("\t", rows[60:]))
    Path("new.csv").write_text(lines(",", x[60:, 0]))
    run = pw.train("capsnet", "d", steps=40, quiet=True)
    assert run.evaluate()["count"] == 30 and run.evaluate()["accuracy"] > 0.9
    assert run.predict("new.csv") == run.predict("d/Waves_TEST.tsv") == run.predict(x[60:])
    assert pw.inspect("d/Waves_TRAIN.tsv", out="a.html")["split"]["test"] == 30


@pytest.mark.parametrize("name", ["capsnet", "cnn"])
def test_channels_come_first_or_last(name):
    x, y = waves(30, channels=3)
    np.savez("d.npz", x=x, y=y)
    run = pw.load(train_tiny(name, "d.npz").path)
    assert str(run.record.preprocessing) == "signals of 40 steps and 3 channels"
    assert np.allclose(run.record.preprocessing.mean, x[run.record.split.train].mean((0, 2)))
    assert np.array_equal(run.embed(x[:2]), run.embed(x[:2].transpose(0, 2, 1)))
    assert run.embed(x[0, :, :25]).shape == run.embed(x[0]).shape
    with pytest.raises(pw.DataError, match="takes 3 channels"):
        run.predict([x[0, :2]])


def test_the_content_decides_the_kind_unless_it_is_named():
    x, y = waves(30, channels=4)
    assert (
        train_tiny("cnn", (x, y), reading={"kind": "images"}).record.preprocessing.noun == "images"
    )
    assert train_tiny("cnn", (shapes(30, (12, 60))[0], y)).record.preprocessing.noun == "images"
    with pytest.raises(pw.SettingError, match="reads images or signals, not texts"):
        train_tiny("cnn", (x, y), reading={"kind": "texts"})
