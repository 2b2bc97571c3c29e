"""Every run in tests/stored must open in every later release, and do what it did.

`python tests/runs/test_migrations.py [MODEL ...]` stores these models in today's format, and any
that have no run yet. Never change a run that is there.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from dataclasses import asdict
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import (
    ENCODERS,
    TINY,
    halves,
    photos,
    tiny_data,
    train_tiny,
    waves,
    write_bert,
    write_folder,
)

import partwhole as pw
from partwhole.models import model_names
from partwhole.models.base import count_parameters
from partwhole.runs.migrations import FORMAT_VERSION, migrate
from partwhole.settings import setting_names

STORED = Path(__file__).resolve().parents[1] / "stored"
RUNS = sorted(path.parent for path in STORED.glob("*/*/run.json"))


def data_of(name):
    """By a stored run's name, such as capsnet.photos."""
    own = {".photos": photos, ".signals": waves}.get(Path(name).suffix)
    own = halves if name == "point2spatialcapsule.segment" else own
    return own(30) if own else tiny_data(Path(name).stem)


def inputs(name):
    data = data_of(name.removesuffix(".segment"))
    return (data[0] if isinstance(data, tuple) else data)[:2]


def outputs(run, name):
    given = inputs(name)
    scores = [list(row["scores"].values()) for row in run.predict(given)] if run.classes else []
    return {"embedding": run.embed(given)[:, :16].tolist(), "scores": scores}


def test_every_model_has_a_stored_run():
    assert {path.stem for path in RUNS} == set(model_names())


@pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_opens_whole(path):
    shutil.copytree(path, "r")
    run, want = pw.load("r"), json.loads((path / "outputs.json").read_text())
    for name, got in outputs(run, path.name).items():
        # Its barely trained finder has a tie between two poses of the second piece, which the
        # processor's rounding breaks.
        some = slice(1 if (path.name, name) == ("checker", "embedding") else None)
        assert np.allclose(got[some], want[name][some], atol=2e-4, rtol=1e-3)
    if rows := want.get("predictions"):
        found = json.loads(json.dumps(run.predict(inputs(path.name))))
        assert [{name: row[name] for name in rows[0]} for row in found] == rows
    assert "Learning curves" in run.report().read_text(encoding="utf-8")
    if (path / "checkpoint").exists():
        pw.resume("r", data=data_of(path.name), steps=5, report=False)
        assert json.loads(Path("r/metrics.jsonl").read_text().splitlines()[-1])["step"] == 5


@pytest.mark.parametrize(
    "path", [p for p in RUNS if (p / "learned.safetensors").exists()], ids=lambda path: path.name
)
def test_a_stored_run_still_knows_what_it_learned(path):
    run = pw.load(path)
    data = data_of(path.name)
    unseen = run.unseen({"x": data[0] if isinstance(data, tuple) else data})
    split = run.record.split
    assert not any(unseen[at] for at in split.train)
    assert (split.test or path.stem in ("finder", "checker")) and all(
        unseen[at] for at in split.test
    )


@pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_no_setting_of_a_stored_run_comes_from_todays_defaults(path):
    """A setting that is new, or a recipe that changes, needs its earlier value in a migration."""
    record, document = pw.load(path).record, json.loads((path / "run.json").read_text())
    migrate(document, "", "")
    for name, value in setting_names(record.settings).items():
        if value is not None and not name.startswith("recipe."):
            *tables, field = name.split(".")
            assert field in reduce(getitem, tables, document["config"])
    stored = json.loads((path / "run.json").read_text())["config"].get("recipe")
    recipe = stored or json.loads((STORED / "recipes.json").read_text())[path.stem]
    assert json.loads(json.dumps(asdict(record.settings.recipe))) == recipe


def test_format_1_still_finds_its_split_beside_files_that_it_left_out():
    write_folder(Path("d"), *tiny_data("cnn"))
    run = train_tiny("cnn", "d")
    Image.new("L", (12, 12)).save("d/bar/extra.dat", "png")
    assert pw.load(run.path).evaluate() == run.evaluate()


VARIANTS = {".any": {"orientation": "any"}, ".segment": {"orientation": "any", "task": "segment"}}
VARIANTS[".photos"] = {"encoder": "dinov2", "stem": None}
VARIANTS[".signals"] = {"encoder": "random-convolutions", "stem": None, "primary_types": 1}
VARIANTS[".spans"] = {"encoder": "bert", "encoder_rate": 0, "spans": 4}

if __name__ == "__main__":
    for name in {*sys.argv[1:]} | set(TINY) - {path.name for path in RUNS}:
        path = STORED / f"format-{FORMAT_VERSION}" / name
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_bert("bert"), shutil.copytree(ENCODERS / "dinov2", "dinov2")
            run = train_tiny(path.stem, data_of(name), VARIANTS.get(path.suffix, {}), out=path)
        (run.path / "outputs.json").write_text(json.dumps(outputs(run, name)) + "\n")
        for file in "lock", "items.json":
            (run.path / "checkpoint" / file).unlink(missing_ok=True)
        if path.suffix or count_parameters(run.model) > 20_000:
            shutil.rmtree(run.path / "checkpoint")
