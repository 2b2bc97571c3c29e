"""An item is read by itself, by what the run stored: its units, its white and its axes."""

import numpy as np
import pytest
from PIL import Image
from samples import clouds, shapes, train_tiny, waves

import partwhole as pw
from partwhole.cli import main

X, Y = shapes(30)
WAVES, SPEEDS = waves(30)


def measurements():
    sets = clouds(30, 7)[0][..., :2]
    return [("cnn", (WAVES - 500, SPEEDS)), ("cnn", (X * 40.0, Y)), ("ccae", (sets, None))]


@pytest.mark.parametrize("factor", [1000, 0.001])
@pytest.mark.parametrize(("name", "data"), measurements())
def test_one_item_in_other_units_is_refused_in_any_company(name, data, factor):
    x, y = data
    run = pw.load(train_tiny(name, x if y is None else data).path)
    is_dark_frame = x.shape[1:] == X.shape[1:] and factor < 1
    for given in [factor * x[:1], np.concatenate([x, factor * x[:1]])][: 2 - is_dark_frame]:
        with pytest.raises(pw.DataError, match=rf"(?s)other units.*row {len(given) - 1}:"):
            run.predict(given)
    assert len(run.predict(2 * x)) == len(run.predict(run.read(factor * x, any_units=True))) == 30


def test_a_spike_is_predicted_and_a_smaller_change_of_most_items_is_refused():
    run, spiky = train_tiny("cnn", (WAVES, SPEEDS)), WAVES.copy()
    spiky[0, 0, 7] += 200
    assert len(run.predict(spiky)) == 30
    for given in WAVES * 0.3048, WAVES + 40, 500 + (WAVES - 500) * 9.81:
        with pytest.raises(pw.DataError, match="other units"):
            run.predict(given)


def test_the_flag_that_a_refusal_of_units_names_goes_on(capsys):
    run = train_tiny("cnn", (WAVES, SPEEDS))
    np.savez("new.npz", x=1000 * waves(9, seed=1)[0], y=SPEEDS[:9])
    for command in "predict", "evaluate":
        assert main([command, str(run.path), "new.npz"]) == 2
        assert "--data.any-units" in capsys.readouterr().err
        assert main([command, str(run.path), "new.npz", "--data.any-units"]) == 0


def test_a_test_part_in_other_units_is_refused_before_training_and_a_stray_item_is_not():
    test = waves(9, seed=1)[0]
    data = {"x_train": WAVES, "y_train": SPEEDS, "x_test": 1000 * test, "y_test": SPEEDS[:9]}
    with pytest.raises(pw.DataError, match="other units"):
        train_tiny("cnn", data)
    test[0] *= 1000
    assert train_tiny("cnn", data | {"x_test": test}).evaluate()["count"] == 9


@pytest.mark.parametrize(
    "trained_on", [X, X * 1.0, X / 255, X * np.geomspace(1, 1e-3, 30)[:, None, None]]
)
def test_a_picture_is_read_the_same_in_any_company(trained_on):
    run = train_tiny("cnn", (trained_on, Y), reading={"size": 12})
    Image.fromarray(X[0]).save("a.png")
    given = [X[1] / 300, X[2] * 0.8, X[3] / 255, X[4], X[5] // 20 * 1.0, "a.png"]
    alone = np.concatenate([run.embed([each]) for each in given])
    assert np.allclose(run.embed(given), alone, atol=1e-5)
    assert np.allclose(run.embed(np.array(given[:3])), alone[:3], atol=1e-5)


def test_faint_floats_are_read_as_training_read_them():
    faint = X * np.geomspace(1, 1e-3, 30)[:, None, None]
    run = train_tiny("cnn", (faint, Y))
    (batch,) = run.read(faint[-1]).batches()
    assert np.allclose(batch.inputs[0, 0], faint[-1] / 255)


def test_wide_integers_are_no_darker_than_the_bytes_that_they_hold(trained):
    assert np.array_equal(trained.embed(X.astype(np.uint16)), trained.embed(X))
    with pytest.raises(pw.DataError, match="no picture's"):
        trained.predict(X.astype(np.uint16) * 16)


def test_measurements_far_from_zero_keep_their_differences():
    near, far = (train_tiny("cnn", (X * 3.0 + offset, Y)) for offset in (1e3, 1e12))
    assert np.allclose(near.read(X[0] * 3.0 + 1e3)._rows, far.read(X[0] * 3.0 + 1e12)._rows)


@pytest.mark.parametrize("size", [None, 8])
def test_an_array_is_one_item_or_many_as_training_had_them(size, trained):
    strips = np.random.default_rng(0).integers(0, 256, (30, 128, 3), np.uint8)
    run = pw.load(train_tiny("cnn", (strips, Y), reading={"size": size}).path)
    assert [len(run.predict(given)) for given in (strips, strips[:3], strips[0])] == [30, 3, 1]
    assert len(trained.predict(np.dstack([X[0]] * 4))) == 1
    with pytest.raises(pw.DataError, match="one image, or 30 flat ones"):
        trained.predict(X.reshape(30, -1))


def test_a_signal_of_other_channels_is_not_many_short_ones():
    run = train_tiny("cnn", (WAVES, SPEEDS))
    assert len(run.predict((WAVES[0, 0], WAVES[1, 0]))) == 2
    with pytest.raises(pw.DataError, match="a signal of 3 channels"):
        run.predict(WAVES[:3, 0].T)


@pytest.mark.parametrize(
    "x", [waves(36, 128, 3)[0].swapaxes(1, 2), np.random.default_rng(0).normal(size=(36, 128, 3))]
)
def test_the_commands_agree_on_signals_and_name_the_doubt(x):
    data = x, np.arange(36) % 3
    facts = pw.inspect(data)
    assert facts["read_as"] == str(train_tiny("cnn", data).record.preprocessing)
    assert "--data.kind shapes" in facts["problems"][0]["message"]


def test_the_commands_agree_on_shapes():
    assert pw.inspect(clouds(36, 128))["read_as"].startswith("clouds")
    with pytest.raises(pw.DataError, match=r"--data\.kind signals"):
        train_tiny("cnn", clouds(36, 128))
