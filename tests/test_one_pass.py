"""An item is listed once, decoded once, and goes through the network once for each command."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from samples import SMALL_STEM, clouds, sentences, shapes, train_tiny, waves, write_folder

import partwhole as pw
from partwhole.cli import main
from partwhole.comparison import rounds, trials
from partwhole.data import cache
from partwhole.data.kinds import shapes as shape_kind
from partwhole.data.kinds.images import blocks
from partwhole.data.leakage.signatures import key_of
from partwhole.data.readers import delimited


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of a function, by their first argument."""

    def count(owner, name, key=str):
        counts, original = Counter(), getattr(owner, name)

        def counted(first, *others, **options):
            counts[key(first)] += 1
            return original(first, *others, **options)

        monkeypatch.setattr(owner, name, counted)
        return counts

    return count


def test_a_folder_is_listed_once_and_its_files_are_decoded_once(calls):
    write_folder(Path("d"), *shapes(30))
    listed, decoded = calls(os, "scandir"), calls(blocks, "read_pixels")
    train_tiny("cnn", "d", report=True)
    assert [listed[f"d/{name}"] for name in ("bar", "box", "post")] == [1, 1, 1]
    assert list(decoded.values()) == [1] * 30


def test_so_are_files_that_belong_to_no_data_set(calls):
    paths = sorted(write_folder(Path("d"), *shapes(30)).glob("*/*"))
    decoded = calls(blocks, "read_pixels")
    train_tiny("cnn", (paths, [path.parent.name for path in paths]), report=True)
    assert list(decoded.values()) == [1] * 30 and not list(Path("cache").glob("decoded/*"))


def test_and_signals_and_segmented_shapes(calls):
    for at, (signal, label) in enumerate(zip(*waves(30), strict=True)):
        Path("d", label).mkdir(parents=True, exist_ok=True)
        np.save(f"d/{label}/{at}.npy", signal)
    signals, sampled = calls(cache, "read_npy"), calls(shape_kind, "read_shape", np.ndarray.tobytes)
    train_tiny("cnn", "d", report=True)
    train_tiny("pointnet", (x := clouds(30)[0], x[..., 0] > 0), {"task": "segment"}, report=True)
    assert list(signals.values()) == list(sampled.values()) == [1] * 30


@pytest.mark.parametrize("name", ["cnn", "text-cnn"])
def test_a_table_is_read_once(calls, name):
    x, y = waves(30) if name == "cnn" else sentences(30)
    cells = [",".join(map(str, row[0])) for row in x] if name == "cnn" else x
    rows = [f"{label},{cell}" for label, cell in zip(y, cells, strict=True)]
    Path("t.csv").write_text("\n".join(["label,text"] * (name != "cnn") + rows))
    read = calls(delimited, "read_whole")
    run = train_tiny(name, "t.csv", report=True)
    assert read == {"t.csv": 1}
    assert pw.inspect("t.csv")["count"] == len(run.predict("t.csv")) == 30 and read == {"t.csv": 3}


def passes(stem):
    """How often each input reaches a layer."""
    counts = Counter()
    stem.register_forward_pre_hook(
        lambda _, given: counts.update(key_of(x.numpy().tobytes()) for x in given[0])
    )
    return counts


@pytest.mark.parametrize(
    ("name", "layer", "shown"),
    [
        ("cnn", "stem", 0),
        ("capsnet", "stem", 12),
        ("pcae", "encoder", 0),
        ("rotnet", "backbone.stem", 0),
    ],
)
def test_the_scores_the_probes_and_the_report_share_one_pass(name, layer, shown):
    np.savez("d.npz", **dict(zip("xy", shapes(200), strict=True)))
    run = pw.load(train_tiny(name, "d.npz").path)
    counts = passes(run.model.get_submodule(layer))
    run.evaluate()
    if name != "pcae":  # Its pictures of templates take a sample of their own.
        run.report()
    assert len(counts) >= 30 and sum(counts.values()) - len(counts) == shown


def test_predict_writes_and_prints_from_one_pass(trained, pictures, calls):
    inferred = calls(type(trained.model), "infer", type)
    assert main(["predict", str(trained.path), str(pictures), "--json", "--out", "p.csv"]) == 0
    assert inferred.total() == 1


def test_compare_plans_each_run_once(calls, monkeypatch):
    monkeypatch.setattr(rounds, "CROSS_VALIDATED_BELOW", 0)
    planned = calls(trials, "plan")
    stem = f"stem={SMALL_STEM['stem']}"
    pw.compare(
        shapes(60), models=[f"capsnet:{stem}:uniform", f"cnn:{stem}"], seeds=2, steps=1, quiet=True
    )
    assert planned == {"capsnet": 2, "cnn": 2}
