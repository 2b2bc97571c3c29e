import json
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import clouds, sentences, shapes, waves
from scipy import stats

import partwhole as pw
from partwhole.cli import main
from partwhole.comparison import rounds, trials
from partwhole.comparison.entrants import choose_entrants
from partwhole.comparison.verdict import decide
from partwhole.data import Collection
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.kinds.signals import SignalKind
from partwhole.data.kinds.texts import TextKind
from partwhole.data.splits import cross_validation
from partwhole.datasets import open_data
from partwhole.evaluation.paired import Design, Estimate, estimate

SMALL = ["capsnet:stem=5/2x4:primary_types=2:decoder=4", "cnn:stem=5/2x4:hidden=8"]


def plain_design(items):
    return Design(torch.full((items,), 1 / items, dtype=torch.float64), torch.arange(items))


def test_with_seeds_that_agree_the_interval_is_students():
    values = torch.randn(30).double()
    want = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate(values.expand(3, -1), plain_design(30))[1:] == pytest.approx(tuple(want))


def test_intervals_cover_items_and_seeds_together():
    """Two equal models, of which each suits some items and each run has its luck."""
    covered = 0
    for _ in range(400):
        chances = 0.7 + 0.1 * torch.randn(2, 1, 300) + 0.04 * torch.randn(2, 3, 1)
        first, second = (torch.rand(2, 3, 300) < chances).double()
        lead = estimate(first - second, plain_design(300))
        covered += lead.low <= 0 <= lead.high
    assert 0.93 <= covered / 400 < 1


def test_copies_of_an_item_add_no_certainty():
    values = torch.randn(1, 20).expand(2, -1)
    repeated = plain_design(100)._replace(groups=torch.arange(100) % 20)
    assert estimate(values.repeat(1, 5), repeated) == pytest.approx(
        estimate(values, plain_design(20))
    )


def test_verdicts():
    clear, unclear = Estimate(0.03, 0.01, 0.05), Estimate(0.01, -0.01, 0.03)
    assert decide("cnn", {"a": clear, "b": clear}, learned=True) == (
        "cnn wins: it is 3.00 points (1.00 to 5.00) ahead of a.",
        "cnn",
    )
    assert decide("cnn", {"a": unclear, "b": clear}, learned=True)[1] is None
    assert decide("cnn", {"a": clear}, learned=False)[1] is None


def test_folds_are_stratified_and_keep_groups_whole():
    items = open_data(shapes(90), ImageKind).items
    data = Collection(
        "d", [item._replace(group=f"g{at // 6}-{at % 3}") for at, item in enumerate(items)]
    )
    splits = cross_validation(data, np.empty((0, 2), int), 0, 5)
    assert sorted(at for split in splits for at in split.test) == list(range(90))
    for split in splits:
        assert np.bincount(np.array(split.test) % 3).tolist() == [6, 6, 6]
        groups = [
            {data.items[at].group for at in part}
            for part in (split.train, split.validation, split.test)
        ]
        assert sum(map(len, groups)) == 45


@pytest.mark.parametrize(
    ("kind", "data", "written", "names"),
    [
        (ImageKind, shapes, [], "capsnet efficient-capsnet matrix-capsnet capsnet:uniform cnn"),
        (ImageKind, shapes, ["Matrix-CapsNet"], "matrix-capsnet matrix-capsnet:uniform cnn"),
        (ImageKind, shapes, ["cnn", "capsnet:em"], "cnn capsnet:em capsnet:uniform"),
        (SignalKind, waves, [], "capsnet capsnet:uniform cnn"),
        (
            TextKind,
            sentences,
            ["text-capsnet:encoder=e"],
            "text-capsnet:encoder=e text-capsnet:encoder=e:uniform text-cnn:encoder=e",
        ),
        (
            ShapeKind,
            clouds,
            [],
            "point2spatialcapsule point2spatialcapsule:iterations=3 pointnet",
        ),
    ],
)
def test_uniform_routing_and_a_baseline_always_take_part(kind, data, written, names):
    entrants = choose_entrants(written, kind, open_data(data(6), kind))
    assert [entrant.name for entrant in entrants] == names.split()
    assert any(entrant.is_uniform for entrant in entrants)


@pytest.mark.parametrize("is_planted", [True, False])
def test_one_budget_finds_a_planted_winner_and_none_among_random_labels(is_planted):
    x, y = waves(60, 16)
    labels = y if is_planted else np.random.default_rng(0).permutation(y)
    models = [f"{SMALL[0]}:lr=1e-9:uniform", "cnn:stem=5/2x8:hidden=16:lr=0.03"]
    results = pw.compare((x, labels), models=models, seeds=2, steps=25, quiet=True)
    assert results["winner"] == (models[1] if is_planted else None)
    assert results["verdict"].startswith("No difference") != is_planted
    assert results["count"] == 60 and len([*Path("runs").glob("*/*/seed-*-fold-*/run.json")]) == 20


def test_it_goes_on_after_a_stop_and_finds_a_real_winner(monkeypatch, capsys):
    monkeypatch.setattr(rounds, "CROSS_VALIDATED_BELOW", 0)
    x, y = shapes(400)
    np.savez("d.npz", x=x, y=y)
    words = [
        "compare",
        "d.npz",
        "--steps",
        "40",
        "--per-class",
        "60",
        "--batch-size",
        "16",
        "--json",
        "--models",
        f"{SMALL[0]}:lr=1e-9",
        "cnn",
    ]
    outcome, seen = trials.Trials._outcome, []

    def stopping(self, run):
        seen.append(run.path)
        if len(seen) == 2:
            raise KeyboardInterrupt
        return outcome(self, run)

    monkeypatch.setattr(trials.Trials, "_outcome", stopping)
    assert main(words) == 130
    assert main(words) == 0
    results = json.loads(capsys.readouterr().out)
    assert len(seen) == 10 and seen[1] == seen[2] and results["winner"] == "cnn"
    assert "180 training items" in results["method"]
    assert results["verdict"] in Path(results["page"]).read_text(encoding="utf-8")
    by_seed = [
        pw.load(path).evaluate()["accuracy"] for path in Path("runs/compare-d/cnn").iterdir()
    ]
    assert results["models"][0]["score"] == pytest.approx(np.mean(by_seed))
    assert main([*words[:3], "41", *words[4:], "--out", "runs/compare-d"]) == 2


def test_what_cannot_train_is_refused_before_anything_is_written():
    for models, message in (
        (["scae"], "does not classify images"),
        (["cnn", "capsnet:emm"], "Did you mean 'em'"),
    ):
        with pytest.raises(pw.SettingError, match=message):
            pw.compare(shapes(60), models=models, steps=1)
    assert not Path("runs").exists()


def test_classes_with_fewer_items_than_folds_are_spread_over_them():
    data = open_data((shapes(40)[0], np.arange(40) % 10), ImageKind)
    for split in cross_validation(data, np.empty((0, 2), int), 0, 5):
        assert len(split.test) == len({at % 10 for at in split.test}) >= 7
