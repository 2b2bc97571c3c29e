from itertools import permutations

import numpy as np
import pytest

import partwhole as pw
from partwhole.datasets.constellations import generate_constellations


def pairs(count, seed=0):
    """Two short level dashes, anywhere, far from the origin."""
    random = np.random.default_rng(seed)
    starts = random.uniform(0, 10, (count, 2, 1, 2))
    return (500 + starts + [[0, 0], [1, 0]]).reshape(count, 4, 2), np.tile([0, 0, 1, 1], (count, 1))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    small = {"model": {"objects": 2, "votes": 2, "width": 32, "layers": 2}}
    return pw.train(
        "ccae", pairs(1000), config=small, steps=250, out=tmp_path_factory.mktemp("ccae")
    )


def test_it_groups_the_users_own_points(run):
    assert run.evaluate()["point_accuracy"] > 0.9
    assert "Constellations" in (run.path / "report.html").read_text()


def test_order_and_padding_do_not_change_the_groups(run):
    points = np.array([[501.0, 501], [502, 501], [507, 508], [508, 508]])
    padded = np.vstack([[np.nan, np.nan], points[::-1]])
    plain, moved = (prediction["points"] for prediction in run.predict([points, padded]))
    assert plain[0] == plain[1] != plain[2] == plain[3]
    # A half turn maps the scene to itself, so which capsule takes which dash is a tie.
    assert list(moved) == [1, 2, 3, 4] and moved[1] == moved[2] != moved[3] == moved[4]


def test_a_parse_is_in_the_users_units(run):
    points = pairs(1, seed=1)[0][0]
    (parse,) = run.parse(points)
    assert np.array([part.pose for part in parse.parts])[..., 2] == pytest.approx(points, abs=1e-3)
    assert sum(len(found.parts) for found in parse.objects) == 4


@pytest.mark.parametrize("preset", ["default", "official"])
def test_every_preset_takes_constellations_with_empty_scenes(preset):
    sets, shapes = generate_constellations(80, seed=0)
    run = pw.train("ccae", (sets, shapes), preset=preset, steps=2, report=False)
    right = total = 0
    for at in run.record.split.test:
        owners = run.predict(sets[at])[0]["points"]
        assert list(owners) == np.flatnonzero(sets[at, :, 2]).tolist()
        right += max(
            sum(owner == names[shapes[at, row]] for row, owner in owners.items())
            for names in permutations(run.classes)
        )
        total += len(owners)
    assert run.evaluate()["point_accuracy"] == pytest.approx(right / total)
    assert run.predict(np.zeros((3, 3)))[0]["points"] == {}
