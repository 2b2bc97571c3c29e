from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trays
from PIL import Image, ImageOps

import partwhole as pw
from partwhole.cli import main
from partwhole.data import Item
from partwhole.datasets.named import NAMED
from partwhole.geometry import compose, invert
from partwhole.geometry.frames import angle_of, scale_of
from partwhole.models import find_system
from partwhole.models.finder import FinderConfig
from partwhole.models.finder.refusals import require_crops, require_distinct
from partwhole.models.finder.study import Study
from partwhole.training.planning import Surveyed


def study(**crops):
    items = [
        Item(f"{name}/{at}", np.array(crop), name)
        for name, own in crops.items()
        for at, crop in enumerate(own if isinstance(own, list) else [own])
    ]
    return Study(items, [*crops], FinderConfig())


@pytest.mark.parametrize("name", trays.THINGS)
def test_symmetry_is_that_of_the_drawing(name):
    found = study(thing=trays.crop(name, angle=17))
    require_crops(found)
    assert found.shapes[0].symmetry == trays.SYMMETRY.get(name, 1)


def test_symmetry_is_about_the_objects_centre_and_not_the_crops():
    crop = trays.paste(trays.plain((120, 90)), trays.sprite("nut"), 44, 50, 8)
    found = study(nut=crop)
    assert found.shapes[0].symmetry == 6
    assert found.frames(found.shapes[0])[0, :, 2].dist(torch.tensor([48.0, 54])) < 0.3


@pytest.mark.parametrize("name", ["key", "hook", "chip 47K", "coin", "red pill"])
def test_crops_at_any_angle_and_size_are_aligned(name):
    angles, scales = [20, 200, 95, 301], [1, 1.2, 0.85, 1]
    crops = [
        trays.paste(trays.plain((150, 140)), trays.sprite(name), 75 + at, 70 - at, *pose)
        for at, pose in enumerate(zip(angles, scales, strict=True))
    ]
    found = study(thing=crops)
    frames = found.frames(found.shapes[0])
    moves = compose(frames, invert(frames[0]))
    missed = (angle_of(moves).rad2deg() + torch.tensor(angles) - 20 + 180) % 360 - 180
    assert found.rigid and missed.abs().max() < 1
    assert scale_of(moves).tolist() == pytest.approx(scales, rel=0.01)


def test_handwriting_varies_and_stays_upright():
    found = Study(NAMED["mnist-mini"]()[:200], list("0123456789"), FinderConfig())
    assert (found.rigid, found.keeps_frames, found.polarity, found.colour) == (
        False,
        True,
        1,
        False,
    )
    assert set(found.units) == {1}


def test_colour_is_used_where_there_is_any():
    assert not study(a=trays.crop("key"), b=trays.crop("nut")).colour
    assert study(a=trays.crop("red pill")).colour
    pink, cream = (
        ImageOps.colorize(trays.crop("nut").convert("L"), "black", "white", tint, midpoint=200)
        for tint in ("#dcc3c3", "#d2d2b9")
    )
    require_distinct(pastels := study(pink=pink, cream=cream))
    assert pastels.colour


def test_classes_of_very_different_sizes_are_seen_at_different_resolutions():
    bead, nut, gear, plate = study(
        **{n: trays.crop(n) for n in ("bead", "nut", "gear", "plate")}
    ).units
    assert bead < nut == gear < plate


def test_transparency_is_the_matte():
    found = study(washer=trays.sprite("washer").reduce(trays.FINE))
    shape = found.shapes[0]
    area = float(shape.crops.matte.sum()) * (shape.unit / shape.zoom) ** 2
    assert area == pytest.approx(np.pi * (30**2 - 14**2), rel=0.03)


def noise():
    return Image.fromarray(np.random.default_rng(0).normal(120, 6, (60, 80)).astype(np.uint8))


def tiled():
    return Image.fromarray(np.tile(np.array(trays.crop("chip R10")), (12, 9, 1)))


BAD = {
    "is blank": [lambda: trays.plain((60, 60)), noise],
    "is tiny: 6 x 6": [lambda: trays.crop("nut").resize((6, 6))],
    "tiny object": [
        lambda: trays.paste(trays.plain((60, 60)), trays.sprite("nut"), 30, 30, 0, 0.07)
    ],
    "whole scene": [lambda: trays.tray(["key", "nut"], np.random.default_rng(0))[0], tiled],
}


@pytest.mark.parametrize(("message", "make"), [(m, f) for m, own in BAD.items() for f in own])
def test_a_bad_crop_is_refused_by_name_before_anything_is_written(message, make):
    make().save(trays.write_examples("crops", ["key"]) / "key" / "odd.png")
    with pytest.raises(pw.DataError, match=f"odd.png .*{message}"):
        pw.train("finder", "crops", out="r")
    assert not Path("r").exists()


def test_one_large_object_is_no_scene():
    require_crops(
        study(key=trays.paste(trays.plain((900, 700)), trays.sprite("key"), 450, 350, 30, 6))
    )


@pytest.mark.parametrize("name", ["key", "washer", "coin"])
def test_classes_that_are_one_thing_are_refused(name):
    with pytest.raises(pw.DataError, match="'a' and 'b' cannot be told apart"):
        require_distinct(study(a=trays.crop(name), b=trays.crop(name, shade=70, angle=130)))


def test_mirror_images_are_one_thing_only_if_mirrors_are_found():
    pair = study(left=trays.crop("bracket"), right=ImageOps.mirror(trays.crop("bracket")))
    require_distinct(pair)
    with pytest.raises(pw.DataError, match=r"leave out --model\.mirror"):
        require_distinct(Study(pair.items, pair.classes, FinderConfig(mirror=True)))


def test_a_small_print_tells_classes_apart():
    require_distinct(study(a=trays.crop("chip 47K"), b=trays.crop("chip R10")))


def test_crops_from_a_darker_and_a_lighter_ground_are_aligned():
    found = study(key=[trays.crop("key"), trays.crop("key", shade=255, angle=140)])
    first, second = angle_of(found.frames(found.shapes[0])).rad2deg().tolist()
    assert found.rigid and (first - second) % 360 == pytest.approx(140, abs=1)


def test_the_first_example_by_name_is_never_held_out():
    images = np.random.default_rng(0).integers(0, 256, (150, 12, 12), np.uint8)
    system = find_system("finder")
    for seed in range(12):
        settings = replace(system.preset("default"), seed=seed)
        split = Surveyed.of((images, ["a"] * 150), system, settings).split
        assert 0 in split.train and split.validation and split.test


@pytest.mark.parametrize(
    ("words", "colour"),
    [("--model.colour", True), ("--model.colour false", False), ("--model.no-colour", False)],
)
def test_colour_can_be_asked_for_or_left_out(words, colour):
    trays.crop("key" if colour else "coin").save("a.png")
    assert main(["train", "finder", "a.png", *words.split(), "--steps", "1", "--out", "r"]) == 0
    assert pw.load("r").model.config.colour is colour
