"""Signals of several channels, and pictures, in tables."""

import numpy as np
import pytest
from offers import numbered, offers, opened, seen, table
from samples import noise, shapes, train_tiny, waves, write_files

import partwhole as pw

X, Y = waves(30, 40, channels=3)
AXES = dict(zip(["ax", "ay", "az"], X.swapaxes(0, 1).reshape(3, -1), strict=True))
LOG = {"time": np.tile(np.arange(40) / 50, 30), **AXES, "label": Y.repeat(40)}
IDS = np.arange(30).repeat(40)


def written(columns, name="t.csv", **options):
    write_files(".", {name: table(columns, **options)})
    return name


def scores(run, inputs):
    return [row["scores"] for row in run.predict(inputs)]


@pytest.mark.parametrize("form", ["{0}{1}", "t{1}_{0}", "ch{2}_{1}"])
@pytest.mark.parametrize("is_interleaved", [True, False])
def test_channels_along_a_row(form, is_interleaved):
    places = sorted(np.ndindex(3, 40), key=lambda place: place[is_interleaved])
    columns = {form.format("xyz"[c], at, c): X[:, c, at] for c, at in places}
    assert seen(written({"label": Y} | columns)) == seen((X, Y))
    run = train_tiny("cnn", "t.csv")
    assert scores(run, written(columns, "bare.csv", header=False)) == scores(run, X)


@pytest.mark.parametrize(
    "columns",
    [
        LOG,
        {"recording_id": IDS} | LOG,
        {"id": [f"r{at}" for at in IDS], **AXES, "activity": LOG["label"]},
        {
            name: own[np.argsort(LOG["time"], stable=True)]
            for name, own in ({"trial": IDS} | LOG).items()
        },
        {
            "id": np.tile(IDS, 3),
            "time": np.tile(LOG["time"], 3),
            "channel": np.repeat([*AXES], 1200),
            "value": np.concatenate([*AXES.values()]),
            "label": np.tile(LOG["label"], 3),
        },
    ],
)
def test_a_log_of_recordings(columns):
    assert seen(written(columns)) == seen((X, Y))
    run = pw.load(train_tiny("cnn", "t.csv").path)
    bare = {name: own for name, own in columns.items() if name not in ("label", "activity")}
    assert scores(run, written(bare, "bare.csv")) == scores(run, X)
    assert run.evaluate() == train_tiny("cnn", (X, Y)).evaluate()


def test_a_row_for_each_channel_needs_its_time():
    times = ["", *np.tile(LOG["time"], 3)[1:]]
    columns = {"id": np.tile(IDS, 3), "time": times, "channel": np.repeat([*AXES], 1200)}
    written(
        columns | {"value": np.concatenate([*AXES.values()]), "label": np.tile(LOG["label"], 3)}
    )
    with pytest.raises(pw.DataError, match="times that are missing"):
        opened("t.csv")


def test_a_log_may_have_units_blank_lines_and_gaps_in_its_clock():
    lines = table({"id": IDS} | LOG).splitlines()
    lines[500] = lines[500].replace(",0.38,", ",,")
    write_files(
        ".", {"t.csv": "\n".join([lines[0], ",s,g,g,g,", *lines[1:300], "  ", *lines[300:]])}
    )
    assert ",," in lines[500] and seen("t.csv") == seen((X, Y))


@pytest.mark.parametrize("header", [True, False])
def test_a_running_log_is_cut_into_windows_and_a_stretch_stays_on_one_side(header):
    written(LOG | {"time": np.arange(1200) / 50}, header=header)
    windows = X.reshape(30, 3, 4, 10).swapaxes(1, 2).reshape(120, 3, 10)
    assert seen("t.csv") == seen((windows, Y.repeat(4)), kind="signals")
    assert len(seen("t.csv", window=20)) == 60
    split = (run := pw.load(train_tiny("cnn", "t.csv").path)).record.split
    assert not {at // 4 for at in split.train} & {at // 4 for at in split.test + split.validation}
    assert run.evaluate()["count"] == len(split.test) and len(run.predict("t.csv")) == 120


def test_a_subject_stays_on_one_side_and_one_recording_of_a_class_is_warned_of(caplog):
    written(LOG | {"time": np.arange(1200), "user": IDS // 3})
    assert len({item.group for item in opened("t.csv").items}) == 10
    written(LOG | {"time": np.arange(1200), "label": np.repeat(["a", "b"], 600)})
    assert train_tiny("cnn", "t.csv").evaluate()["count"] and "both sides" in caplog.text


def test_each_of_several_logs_stays_on_one_side(caplog):
    for at in range(5):
        own = {name: column[240 * at : 240 * at + 240] for name, column in LOG.items()}
        rows = table(own | {"time": np.arange(240)}, header=False).replace("\n", ";\n")
        write_files("d", {f"subject{at}.csv": rows})
    assert pw.inspect("d")["groups"] == 5 and len(opened("d")) == 120
    assert "both sides" not in caplog.text


def test_a_table_that_only_looks_like_a_log_can_be_read_along_its_rows():
    assert len(seen(written(LOG), layout="wide")) == 1200


def test_a_folder_of_recordings():
    for at, (signal, name) in enumerate(zip(X, Y, strict=True)):
        written({"t": range(40)} | dict(zip("xyz", signal, strict=True)), f"d/{name}/{at}.csv")
    assert sorted(seen("d")) == sorted(seen((X, Y)))
    run = pw.load(train_tiny("cnn", "d").path)
    assert scores(run, "d/slow/0.csv") == scores(run, X[:1]) and len(run.predict("d/slow")) == 10
    write_files("d", {"slow/bad.csv": "t,x,y,z\n0,1,2,3\n1,2,oops,4\n"})
    assert train_tiny("cnn", "d", reading=offers("d", "oops")[0]).evaluate()["skipped"] == 1


def ts(signals, names, stamps=False):
    def cell(at, value):
        return f"(2020-01-01 00:00:{at:02},{value})" if stamps else str(value)

    rows = [":".join(",".join(map(cell, range(99), row)) for row in own) for own in signals]
    head = f"# Made up.\n@problemName W\n@timeStamps {stamps}\n@classLabel true a b\n@data\n"
    return head + "".join(f"{row}:{name}\n" for row, name in zip(rows, names, strict=True))


@pytest.mark.parametrize("stamps", [False, True])
def test_ts_files(stamps):
    write_files("d", {"W_TRAIN.ts": ts(X[:21], Y[:21], stamps), "W_TEST.ts": ts(X[21:], Y[21:])})
    want = seen({"x_train": X[:21], "y_train": Y[:21], "x_test": X[21:], "y_test": Y[21:]})
    assert seen("d") == seen("d/W_TRAIN.ts") == want
    run = train_tiny("cnn", "d")
    assert scores(run, "d/W_TEST.ts") == scores(run, X[21:])


def test_a_ts_file_may_have_more_channels_than_steps():
    signals = [np.random.default_rng(at).random((12, 8 + at % 9)) for at in range(30)]
    write_files(".", {"v.ts": ts(signals, Y)})
    assert pw.inspect("v.ts")["read_as"] == "signals of 12 steps and 12 channels"


@pytest.mark.parametrize("form", ["pixel{}", "{}", None])
def test_pixels_as_columns(form):
    images, names = shapes(30, (12, 12))
    columns = numbered(images.reshape(30, -1), form or "{}")
    written({"label": names} | columns, header=bool(form))
    assert seen("t.csv") == seen((images, names))
    run = train_tiny("cnn", "t.csv")
    assert scores(run, written(columns, "b.csv", header=bool(form))) == scores(run, images)
    assert seen("b.csv") == seen(images)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_colour_comes_by_pixel_or_by_plane(order):
    images = np.stack([noise(30, 8, seed, coarse=3)[0] for seed in range(3)], 3)
    columns = numbered(images.transpose(order).reshape(30, -1), "pixel{:04}")
    assert seen(written(columns | {"label": Y})) == seen((images, Y))


def test_a_signal_of_a_square_length_stays_one():
    rows = (waves(30, 256)[0][:, 0] - 400).round().astype(int)
    assert "signals" in pw.inspect(written({"label": Y} | numbered(rows)))["read_as"]
    with pytest.raises(pw.DataError, match=r"(?s)--data\.kind images.*looks like signals"):
        train_tiny("scae", "t.csv")
    assert train_tiny("scae", "t.csv", reading={"kind": "images"}).record.task.image_shape[1] == 16
