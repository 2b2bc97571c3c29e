"""A new kind and a new task need nothing but their own classes."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from samples import shapes

import partwhole as pw
from partwhole import models
from partwhole.cli import main
from partwhole.data import KINDS, Kind, Survey
from partwhole.figures import Chart
from partwhole.models import System, register
from partwhole.models.base import Inference, Model
from partwhole.models.classifier import Classifier
from partwhole.optim import Recipe, Schedule
from partwhole.settings import Settings
from partwhole.tasks import Supervised


class ChordSurvey(Survey):
    def fitted(self, train):
        notes = Chords(0).load(self.collection.subset(train))
        return Chords(float(notes.mean()))


@dataclass(frozen=True)
class Chords(Kind):
    """A file holds three pitches."""

    noun, suffixes = "chords", frozenset({".chord"})
    middle: float

    @classmethod
    def survey(cls, collection, settings):
        return ChordSurvey(collection, settings)

    def is_one_item(self, shape):
        return len(shape) == 1

    def load(self, collection):
        return torch.tensor(
            [[*np.loadtxt(item.content) - self.middle] for item in collection.items]
        ).float()


@dataclass(frozen=True)
class Estimate(Supervised):
    """Each class is a number, and the answer may lie between two."""

    unit: str = "semitones"

    def targets(self, items, classes):
        return torch.tensor([float(item.label) for item in items.items])

    def validate(self, held):
        return {"error": float((held.scores[:, 0] - held.truth).abs().mean())}

    def merit(self, measures, *, is_balanced):
        return -measures["error"]

    def figures(self, held):
        dots = {"chords": (held.truth.tolist(), held.scores[:, 0].tolist())}
        yield Chart("Estimates", "", "true", "estimated", dots, dots=True)

    @property
    def labels(self):
        return [self.unit]

    def answers(self, seen):
        return [{"estimate": round(value)} for value in seen.scores[:, 0].tolist()]

    def told(self, prediction):
        return f"about {prediction['estimate']}"


class Span(Model):
    reads, tasks = (Chords,), (Estimate,)

    def __init__(self, config, task):
        super().__init__(config, task)
        self.layer = torch.nn.Linear(3, 1)

    def infer(self, inputs):
        return Inference(self.layer(inputs), inputs)

    def loss(self, batch, progress):
        return {"loss": (self(batch.inputs)[:, 0] - batch.labels).square().mean()}


@dataclass(frozen=True)
class NoSettings:
    pass


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(models, "_systems", dict(models._systems))
    monkeypatch.setitem(KINDS, "chords", Chords)
    recipe = Recipe("adam", 0, Schedule(decline=2))
    register(
        "span", System("", {"default": Settings(model=NoSettings(), recipe=recipe, lr=0.1)}, Span)
    )


def test_they_train_evaluate_predict_and_report(capsys):
    for at, root in enumerate(np.random.default_rng(0).normal(60, 2, 90)):
        (folder := Path("d", str(span := 5 + at % 3))).mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / f"{at}.chord", [root, root + 3, root + span])
    assert pw.inspect("d", out="sheet.html")["read_as"] == "chords"
    pw.train("span", "d", out="r", steps=400, quiet=True)
    run = pw.load("r")
    assert run.record.settings.recipe.optimizer == "adam" and run.evaluate()["error"] < 0.05
    assert "<h2>Estimates</h2>" in Path("r/report.html").read_text()
    np.savetxt("new.chord", [58, 61, 67])
    assert run.predict("new.chord")[0]["estimate"] == 9
    assert main(["predict", "r", "new.chord"]) == 0 and "about 9" in capsys.readouterr().out
    assert main(["predict", "r", "new.chord", "--out", "p.csv"]) == 0
    assert next(csv.DictReader(Path("p.csv").read_text().splitlines()))["estimate"] == "9"
    with pytest.raises(pw.DataError, match="looks like chords, which these models read: span"):
        pw.train("cnn", "d")


def test_a_model_that_names_no_task_learns_features():
    class Rebuilder(Model):
        def __init__(self, config, task):
            super().__init__(config, task)
            self.gain = torch.nn.Parameter(torch.zeros(()))

        def infer(self, inputs):
            return Inference(inputs[:, :0].flatten(1), self.gain * inputs.flatten(1))

        def loss(self, batch, progress):
            return {"loss": (self(batch.inputs) - batch.inputs.flatten(1)).square().mean()}

    register("rebuilder", System("", {"default": Settings(model=NoSettings(), lr=0.1)}, Rebuilder))
    images = shapes(40)[0]
    run = pw.train("rebuilder", images, steps=150, quiet=True)
    assert run.evaluate()["loss"] < 1e-3
    assert run.embed(images[0]) == pytest.approx(images[0].reshape(1, -1) / 255, abs=0.03)


def test_a_models_own_layers_may_have_everyday_names():
    names = (
        "encoder",
        "decoder",
        "features",
        "transform",
        "head",
        "backbone",
        "layers",
        "labels",
        "size",
    )

    class Layered(Classifier):
        def __init__(self, config, task):
            super().__init__(config, task)
            for name in names:
                setattr(self, name, torch.nn.Linear(256, 3))

        def infer(self, inputs):
            rows = inputs.flatten(1)
            return Inference(sum(getattr(self, name)(rows) for name in names), rows)

        def loss(self, batch, progress):
            return {"loss": F.cross_entropy(self(batch.inputs), batch.labels)}

    register("layered", System("", {"default": Settings(model=NoSettings())}, Layered))
    run = pw.load(pw.train("layered", shapes(30), steps=3, quiet=True).path)
    untrained = run.record.build_model("auto")
    assert all((getattr(run.model, n).bias != getattr(untrained, n).bias).all() for n in names)


def test_a_loss_is_first_asked_after_prepare_and_only_for_whole_batches():
    sizes = []

    class Prepared(Classifier):
        def __init__(self, config, task):
            super().__init__(config, task)
            self.layer = torch.nn.Linear(256, 3)

        def prepare(self, train):
            self.weights = 1 / train.labels.bincount()

        def infer(self, inputs):
            return Inference(self.layer(inputs.flatten(1)), inputs.flatten(1))

        def loss(self, batch, progress):
            sizes.append(len(batch.inputs))
            return {"loss": F.cross_entropy(self(batch.inputs), batch.labels, self.weights)}

    register("prepared", System("", {"default": Settings(model=NoSettings())}, Prepared))
    pw.train("prepared", shapes(30), steps=3, batch_size=8, report=False, quiet=True)
    assert sizes == [8, 8, 8]
