"""A module of the user's own, through the loop, the measures and the report."""

import json
from copy import deepcopy

import numpy as np
import pytest
import torch
from samples import clouds, same_weights, sentences, shapes, waves
from torch import nn

import partwhole as pw
from partwhole.cli import main


class Capsules(nn.Module):
    def __init__(self, gives_lengths=True):
        super().__init__()
        self.primary = pw.nn.PrimaryCapsules(1, 4, 4, 7, 3, batch_norm=True)
        self.routed = pw.nn.RoutedCapsules(self.primary.count(16, 16), 4, 3, 4)
        self.gives_lengths = gives_lengths

    def forward(self, images):
        capsules = self.routed(self.primary(images))
        return pw.nn.capsule_length(capsules) if self.gives_lengths else capsules


def plain(*last, classes=3):
    convolved = nn.Conv2d(1, 8, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()
    return nn.Sequential(*convolved, nn.Linear(8, classes), *last)


def train(module, data=None, **options):
    options = {"steps": 3, "lr": 0.02, "quiet": True, "report": False} | options
    return pw.train(module, shapes(200) if data is None else data, **options)


@pytest.mark.parametrize(
    ("make", "scores", "width"),
    [
        (plain, "logits", 8),
        (lambda: plain(nn.LogSoftmax(1)), "logits", 8),
        (lambda: plain(nn.Softmax(1)), "probabilities", 8),
        (Capsules, "lengths", 12),
        (lambda: Capsules(False), "lengths", 12),
    ],
)
def test_it_learns_by_the_loss_that_its_scores_need(make, scores, width):
    run = train(make(), steps=150, report=True)
    assert run.record.settings.model.scores == scores and run.evaluate()["accuracy"] > 0.85
    assert "Worst mistakes" in (run.path / "report.html").read_text(encoding="utf-8")
    again, images = pw.load(run.path, module=make()), shapes(9, seed=1)[0]
    assert again.predict(images) == run.predict(images) and run.embed(images).shape == (9, width)
    assert all(0 <= s <= 1 for row in run.predict(images) for s in row["scores"].values())


def test_logits_that_start_between_zero_and_one_are_still_logits():
    module = plain()
    nn.init.zeros_(module[-1].weight), nn.init.constant_(module[-1].bias, 0.3)
    assert train(module).record.settings.model.scores == "logits"


def test_the_module_that_was_passed_is_left_alone_and_resuming_is_exact():
    before = deepcopy((module := plain()).state_dict())
    first, second = train(module, steps=4), train(module, steps=4)
    assert same_weights(first.path, second.path) and module.training
    torch.testing.assert_close(module.state_dict(), before)
    for run in first, second:
        pw.resume(run.path, steps=8, data=shapes(200), module=plain(), quiet=True, report=False)
    assert same_weights(first.path, second.path)
    assert json.loads((first.path / "metrics.jsonl").read_text().splitlines()[-1])["step"] == 8


class Mean(nn.Module):
    def __init__(self, each):
        super().__init__()
        self.each = each

    def forward(self, items):
        return self.each(items.clamp_min(0)).mean(1)


@pytest.mark.parametrize(
    ("module", "data"),
    [
        (nn.Sequential(nn.Flatten(), nn.LazyLinear(3)), waves(40)),
        (Mean(nn.Linear(3, 3)), clouds(40)),
        (Mean(nn.Embedding(50, 3)), sentences(40)),
    ],
)
def test_other_kinds_of_data(module, data):
    run = train(module, data, report=True)
    assert pw.load(run.path, module=module).predict(data[0][:2]) == run.predict(data[0][:2])


def test_tied_weights_and_export():
    tied = nn.Linear(3, 3)
    run = train(plain(tied, nn.ReLU(), tied))
    assert run.export("a.onnx")["difference"] < 1e-4


def test_what_cannot_work_is_named(trained, capsys, tmp_path):
    for module, message in [
        (plain(classes=5), r"gives \[5, 5\].*3 classes"),
        (nn.Linear(7, 3), r"cannot take 16 x 16 grey images, as a batch \[5, 1, 16, 16\]"),
        (Capsules, "nn.Module that is built"),
    ]:
        with pytest.raises(pw.SettingError, match=message):
            train(module)
    assert not (tmp_path / "runs").exists()
    run = train(plain())
    with pytest.raises(pw.RunError, match="is not like that of"):
        pw.load(run.path, module=Capsules())
    with pytest.raises(pw.RunError, match="Leave out module"):
        pw.load(trained.path, module=plain())
    np.save("x.npy", shapes(1)[0][0])
    assert main(["predict", str(run.path), "x.npy"]) != 0
    assert "module=" in capsys.readouterr().err
