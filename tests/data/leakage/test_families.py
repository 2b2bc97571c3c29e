from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import exposed, noise, train_tiny, write_files

import partwhole as pw
from partwhole.cli import main

PIECES, CLASSES = noise(24, 32, coarse=8)


def shots(name, vary=exposed, count=5, pieces=PIECES):
    random = np.random.default_rng(0)
    return {
        f"{CLASSES[piece]}/{name.format(piece=piece, shot=shot, n=piece * count + shot)}.png": vary(
            image, random
        )
        if shot
        else image
        for piece, image in enumerate(pieces)
        for shot in range(count)
    }


def augmented(image, random):
    side, left, top = random.uniform(26, 30), *random.uniform(0, 2, 2)
    turned = Image.fromarray(image).rotate(random.uniform(0, 360), Image.BILINEAR)
    return np.asarray(turned.resize((32, 32), box=(left, top, left + side, top + side)))


def families(files, **settings):
    facts = pw.inspect(write_files("d", files), **settings)
    return sorted(sorted(str(Path(name).relative_to("d")) for name in f) for f in facts["families"])


def by_fives(files):
    return sorted(sorted([*files][at : at + 5]) for at in range(0, len(files), 5))


@pytest.mark.parametrize(
    "name",
    [
        "piece{piece:02}_{shot}",
        "{piece}-{shot}",
        "exp{shot}_tile{piece}",
        "lot1 v{piece} f{n:04}",
        "aug{shot}_{piece}",
    ],
)
def test_the_shots_of_a_piece_are_a_family_however_they_are_named(name):
    files = shots(name)
    assert families(files) == by_fives(files)


def test_turned_and_cropped_shots_are_of_the_family():
    files = shots(
        "img{piece}_{shot}", lambda image, random: exposed(augmented(image, random), random)
    )
    facts = pw.inspect(write_files("d", files))
    assert facts["split"]["test"] % 5 == facts["split"]["validation"] % 5 == 0


@pytest.mark.parametrize("name", ["{n}", "cat_{n:03}", "IMG_2026_{n}"])
def test_names_that_share_no_stem_of_their_own_stay_apart_however_alike(name):
    assert families(shots(name)) == []


def test_a_stem_without_the_content_or_with_the_look_of_its_class_is_no_family():
    others = iter(noise(120, 32, seed=1, coarse=8)[0])
    assert families(shots("piece{piece}_{shot}", lambda *_: next(others))) == []
    assert families(shots("piece{piece}_{shot}", pieces=PIECES[np.arange(24) % 4])) == []


def test_real_families_are_told_from_false_ones_in_one_folder():
    others = iter(noise(120, 32, seed=1, coarse=8)[0])
    real = shots("piece{piece}_{shot}")
    assert families(
        real | shots("piece9{piece}_{shot}", lambda *_: next(others), pieces=~PIECES)
    ) == by_fives(real)


def test_a_lamp_that_gives_each_exposure_a_look_joins_no_pieces():
    lamps = noise(5, 32, seed=2, coarse=8)[0] // 2
    files = shots("piece{piece}_{shot}", lambda image, _: image)
    files = {name: image // 2 + lamps[at % 5] for at, (name, image) in enumerate(files.items())}
    assert {len({name.split("_")[0] for name in family}) for family in families(files)} <= {1}


def test_a_video_is_one_family_across_its_classes():
    scenes, random = noise(8, 96, coarse=24)[0], np.random.default_rng(0)
    files = {
        f"{'ab'[frame < 12]}/video{at}_{frame:03}.png": exposed(
            scene[:32, frame : frame + 32], random
        )
        for at, scene in enumerate(scenes)
        for frame in range(24)
    }
    assert [len(family) for family in families(files)] == [24] * 8


def test_recordings_of_one_subject_are_a_family():
    random = np.random.default_rng(0)
    for subject, wave in enumerate(random.normal(size=(20, 64))):
        Path("d", "ab"[subject % 2]).mkdir(parents=True, exist_ok=True)
        for trial in range(3):
            shot = np.roll(wave, 5 * trial) + random.normal(0, 0.3, 64)
            np.save(f"d/{'ab'[subject % 2]}/s{subject}_trial{trial}.npy", shot)
    assert [len(family) for family in pw.inspect("d")["families"]] == [3] * 20


def test_inspect_shows_families_and_a_flag_turns_them_off(capsys):
    write_files("d", shots("piece{piece:02}_{shot}"))
    assert main(["inspect", "d", "--out", "a.html"]) == 0
    assert "a/piece00_0.png, a/piece00_1.png" in capsys.readouterr().out
    assert "piece00_0.png, piece00_1.png" in Path("a.html").read_text()
    assert main(["inspect", "d", "--data.no-families", "--json"]) == 0
    assert '"families": []' in capsys.readouterr().out


def test_families_that_cross_the_users_split_stay_and_are_counted():
    files = shots("piece{piece:02}_{shot}")
    is_test = {name: name.endswith("4.png") and "piece0" in name for name in files}
    write_files(
        "d", {f"{'test' if is_test[n] else 'train'}/{n}": image for n, image in files.items()}
    )
    run = train_tiny("cnn", "d", report=True)
    scores = pw.load(run.path).evaluate()
    assert (scores["count"], scores["crossing_families"], run.record.split.unused) == (10, 10, ())
    for page in "README.md", "report.html":
        assert "Families that cross the split: 10." in (run.path / page).read_text()


@pytest.mark.parametrize(
    "vary",
    [
        augmented,
        lambda image, random: np.roll(image, random.integers(-3, 4, 2), (0, 1)),
        lambda image, random: np.rot90(image[:: random.choice([1, -1])], random.integers(4)),
    ],
)
def test_arrays_are_joined_where_they_are_copies_of_any_kind(vary):
    x = list(shots("{n}", vary).values())
    assert pw.inspect((x, CLASSES.repeat(5)))["unique"] == 24


def test_arrays_of_other_shots_are_no_copies():
    assert pw.inspect(([*shots("{n}").values()], CLASSES.repeat(5)))["unique"] == 120
