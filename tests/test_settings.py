from dataclasses import make_dataclass

import numpy as np
import pytest
from samples import shapes

import partwhole as pw
from partwhole import SettingError
from partwhole.models import find_system, model_names
from partwhole.settings import read_config, updated

PAPER = find_system("capsnet").preset("paper")


def test_values_are_laid_over_the_preset():
    changed = updated(PAPER, {"Batch-Size": 8.0, "model": {"leaky": True}, "data": {"size": 32}})
    assert (changed.batch_size, changed.model.leaky, changed.data.size) == (8, True, (32,))
    assert (changed.lr, changed.model.stem, changed.data.augment) == (1e-3, "9x256", "shift")


def test_a_budget_replaces_the_presets():
    assert updated(PAPER, {"minutes": 2}).budget == {"minutes": 2}
    assert updated(PAPER, {"minutes": None}).budget == {"steps": 300_000}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"model": {"iteration": 1}}, "Did you mean 'model.iterations'"),
        ({"iterations": 1}, "Did you mean 'model.iterations'"),
        ({"backend": "fuse"}, "Did you mean 'fused'"),
        ({"epochs": 1, "steps": 1}, "one budget"),
        ({"steps": 1.5}, "whole number"),
        ({"steps": True}, "whole number"),
        ({"lr": float("nan")}, "above zero"),
        ({"seed": -1}, "zero or more"),
        ({"model": "capsnet"}, "table of settings"),
        ({"recipe": "paper"}, "Did you mean 'model.recipe'"),
        ({"log-every": 1, "log_every": 2}, "twice"),
        ({"data": {"size": [1, 2, 3]}}, "a height and a width"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(SettingError, match=message):
        updated(PAPER, values)


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    (path := tmp_path / "c.toml").write_bytes(
        b"\xef\xbb\xbfsteps = 3\r\n\r\n[model]\r\nleaky = true"
    )
    assert read_config(path) == {"steps": 3, "model": {"leaky": True}}


@pytest.mark.parametrize(("content", "message"), [(b"a = ", "not valid TOML"), (b"\xff", "UTF-8")])
def test_a_broken_config_is_named(tmp_path, content, message):
    (path := tmp_path / "c.toml").write_bytes(content)
    with pytest.raises(SettingError, match=f"c.toml.*{message}"):
        read_config(path)


def test_the_recipe_follows_the_config_and_keeps_what_the_user_changed():
    clipped = updated(find_system("capsnet").preset("default"), {"recipe": {"clip": 5}})
    recipe = updated(clipped, {"model": {"recipe": "paper"}}).recipe
    assert (recipe.optimizer, recipe.schedule, recipe.clip) == ("adam", PAPER.recipe.schedule, 5)


def test_numbers_may_be_numpys():
    changed = updated(PAPER, {"steps": np.int64(3), "lr": np.float32(0.5), "seed": "7"})
    assert (changed.steps, changed.lr, changed.seed) == (3, 0.5, 7) and type(changed.steps) is int


@pytest.mark.parametrize("name", model_names())
def test_every_preset_has_the_recipe_that_its_config_names(name):
    for preset in find_system(name).presets.values():
        assert preset.recipe == preset.model.training


def test_a_recipe_that_names_no_layer_is_refused():
    with pytest.raises(SettingError, match="Did you mean 'stem'"):
        pw.train("cnn", shapes(30), config={"recipe": {"pretrained": "stems"}}, steps=1)


def test_numbers_may_be_typed_loosely_and_none_may_come_first():
    assert updated(PAPER, {"lr": " .001 "}).lr == 0.001
    config = make_dataclass("Config", [("width", None | int, None)])()
    assert updated(config, {"width": "8 "}).width == 8


def test_evaluate_and_inspect_check_their_numbers_too(trained):
    with pytest.raises(SettingError, match="devices must be a whole number above zero"):
        trained.evaluate(devices=0)
    with pytest.raises(SettingError, match="seed must be"):
        pw.inspect(shapes(30), seed=-1)
