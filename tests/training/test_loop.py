import json
import math
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import trays
from samples import same_weights, shapes, train_tiny

import partwhole as pw
from partwhole.models.capsnet.model import CapsNet
from partwhole.runs import folder
from partwhole.tasks.classify import Classify
from partwhole.training import loop
from partwhole.training.sampling import batch_indices

DATA = shapes(60, (12, 12))
SMALL = {"stem": "3/2x8,3x8"}
SETTINGS = {
    "capsnet": SMALL,
    "cnn": SMALL,
    "scae": SMALL | {"clusters": 3, "parts": 3, "refresh": [0.2, 0.8]},
}


def train(out, name="capsnet", **options):
    options = {"batch_size": 16, "log_every": 2, "report": False} | options
    return pw.train(name, DATA, out=out, config={"model": SETTINGS[name]}, **options)


def resume(out, **budget):
    return pw.resume(out, data=DATA, report=False, **budget)


def history(out, timed=False):
    lines = [json.loads(line) for line in Path(out, "metrics.jsonl").read_text().splitlines()]
    return [line if timed else line | {"seconds": None} for line in lines]


@pytest.fixture
def at_step(monkeypatch):
    """Arranges for something to happen once, just before a step."""

    def arrange(step, event):
        original = loop.Trainer.step

        def stepping(trainer, progress):
            if trainer.state.step == step:
                monkeypatch.setattr(loop.Trainer, "step", original)
                event(trainer)
            return original(trainer, progress)

        monkeypatch.setattr(loop.Trainer, "step", stepping)

    return arrange


def test_an_epoch_visits_every_item_in_full_batches():
    first, second = (
        torch.stack([batch_indices(10, 4, 0, s) for s in range(e, e + 3)]) for e in (0, 3)
    )
    assert first.unique().tolist() == second.unique().tolist() == list(range(10))
    assert not torch.equal(first, second)


def test_the_schedule_fits_the_budget():
    train("run", epochs=30, log_every=1)
    lines = history("run", timed=True)
    assert [line["step"] for line in lines] == list(range(1, 91))
    rates = [line["lr"] for line in lines]
    assert rates[29] == max(rates) == 3e-3 and rates[-1] < 1e-4
    assert all(np.diff([line["seconds"] for line in lines]) > 0)


def test_minutes_count_preparation_and_validation(monkeypatch):
    now = [0.0]

    def spend(seconds, method):
        def spending(*arguments):
            now[0] += seconds
            return method(*arguments)

        return spending

    monkeypatch.setattr(
        loop,
        "time",
        type("Clock", (), dict.fromkeys(["monotonic", "perf_counter"], lambda: now[0])),
    )
    for owner, name, seconds in (
        (CapsNet, "prepare", 20),
        (loop.Trainer, "_gradients", 1),
        (Classify, "validate", 2),
    ):
        monkeypatch.setattr(owner, name, spend(seconds, getattr(owner, name)))
    train("run", minutes=2)
    last = history("run", timed=True)[-1]
    assert 119 <= now[0] <= 121
    assert last["seconds"] == last["step"] <= 85


@pytest.mark.parametrize("name", SETTINGS)
def test_ctrl_c_then_resume_equals_an_unbroken_run(name, at_step):
    handler = signal.getsignal(signal.SIGINT)
    train("unbroken", name, epochs=7)
    at_step(10, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(pw.Interrupted, match=r"(?s)step 11.*partwhole resume stopped"):
        train("stopped", name, epochs=7)
    assert len(pw.load("stopped").predict(DATA[0])) == 60
    resume("stopped")
    assert same_weights("unbroken", "stopped")
    assert history("unbroken") == history("stopped")
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_finder_resumes_exactly_from_one_crop(at_step):
    trays.crop("key").save("key.png")
    train_tiny("finder", "key.png", out="unbroken", steps=12)
    at_step(6, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(pw.Interrupted):
        train_tiny("finder", "key.png", out="stopped", steps=12)
    assert pw.resume("stopped", report=False).classes == ["key"]
    assert same_weights("unbroken", "stopped")


def test_a_crash_while_saving_leaves_the_earlier_checkpoint(at_step, monkeypatch):
    def crash(*_):
        raise OSError("No space left on device")

    train("unbroken", steps=40)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        at_step(21, lambda _: patch.setattr("os.fsync", crash))
        train("crashed", steps=40)
    resume("crashed")
    assert same_weights("unbroken", "crashed")
    assert history("unbroken") == history("crashed")


def test_a_finished_run_extends_to_a_larger_total_in_a_new_phase():
    train("run", epochs=2, log_every=1)
    assert resume("run").step == resume("run", epochs=2).step <= len(history("run")) == 6
    for budget in {"epochs": 1}, {"steps": 6}:
        with pytest.raises(pw.RunError, match="already trained for 6 steps"):
            resume("run", **budget)
    assert resume("run", epochs=4).record.settings.budget == {"epochs": 4}
    rates = [line["lr"] for line in history("run")]
    assert len(rates) == 12 and rates[6:] == rates[:6]


def test_resuming_on_other_data_is_refused():
    train("run", steps=2)
    with pytest.raises(pw.DataError, match="not the data"):
        pw.resume("run", steps=4, data=(DATA[0], np.sort(DATA[1])))


def test_two_commands_cannot_train_one_run():
    train("run", steps=2)
    with (
        folder.RunFolder(Path("run")).locked(),
        pytest.raises(pw.RunError, match="Another command"),
    ):
        resume("run", steps=4)


def test_the_weights_kept_are_the_best_on_validation(monkeypatch):
    scores = iter([0.2, 0.9, 0.4, 0.5])
    monkeypatch.setattr(Classify, "validate", lambda *_: {"accuracy": next(scores)})
    assert train("run", steps=4).step == 2


def test_test_data_changes_no_weight():
    x, y = DATA
    for out, test in ("a", x[50:]), ("b", 255 - x[50:]):
        data = {"x_train": x[:50], "y_train": y[:50], "x_test": test, "y_test": y[50:]}
        pw.train("capsnet", data, out=out, steps=3, report=False)
    assert same_weights("a", "b")


@pytest.mark.parametrize("name", ["capsnet", "scae"])
@pytest.mark.parametrize("step", [0, 25, 45])
def test_divergence_leaves_good_weights(name, step, at_step):
    at_step(step, lambda trainer: next(trainer.model.parameters()).data.fill_(math.inf))
    with pytest.raises(pw.Diverged, match=f"finite at step {step + 1}"):
        train("run", name, steps=300)
    run = pw.load("run")
    assert step - 20 <= run.step <= step
    assert np.isfinite(run.embed(DATA[0])).all()


def test_a_huge_rate_diverges_rather_than_finishing():
    with pytest.raises(pw.Diverged):
        train("run", steps=20, lr=1e30)
    assert np.isfinite(pw.load("run").embed(DATA[0])).all()


@pytest.mark.parametrize("name", SETTINGS)
def test_mixed_precision_is_close_to_float32(name):
    losses = []
    for precision in "32-true", "bf16-mixed":
        train(precision, name, steps=1, precision=precision)
        losses.append(history(precision)[0]["loss"])
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.1)


def test_training_leaves_the_callers_randomness_alone():
    before = torch.get_rng_state()
    train("run", steps=2, report=True)
    assert torch.equal(torch.get_rng_state(), before)


def test_random_labels_get_a_warning(caplog):
    x, y = shapes(200, (12, 12))
    pw.train("capsnet", (x, np.random.default_rng(0).permutation(y)), steps=10, report=False)
    assert "not clearly above chance" in caplog.text
