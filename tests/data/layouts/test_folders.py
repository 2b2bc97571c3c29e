"""Wrapping folders, tables beside files, and archives."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from offers import offers, opened, seen, table
from samples import same_weights, sentences, shapes, train_tiny, write_files

import partwhole as pw
from partwhole.data.cache import data_home

IMAGES, NAMES = shapes(30)
SPLITS = ["train"] * 21 + ["test"] * 9


def laid_out(form, root="d"):
    rows = enumerate(zip(NAMES, SPLITS, strict=True))
    return write_files(root, {form.format(at=at, c=c, s=s): IMAGES[at] for at, (c, s) in rows})


def clean(form="{c}/{at}.png"):
    return sorted(seen(laid_out(form, "clean")))


@pytest.mark.parametrize(
    "form",
    [
        "all/{c}/{at}.png",
        "download/v2/{c}/{at}.png",
        "{c}/images/{at}.png",
        "{c}/{c} photos/{at}.png",
        "all/{s}/{c}/{at}.png",
        "{s}/images/{c}/{at}.png",
        "{s}_set/{s}_set/{c}/{at}.png",
        "{s}/{s}/{c}/{at}.png",
        "all/{c}/{s}/{at}.png",
    ],
)
def test_a_wrapping_folder_changes_nothing(form):
    write_files(laid_out(form), {"notes.txt": "About.", "labels.json": "{}"})
    assert sorted(seen("d")) == clean("{s}/{c}/{at}.png" if "{s}" in form else "{c}/{at}.png")


def test_classes_that_only_sound_like_splits_or_wrappers():
    names = ["bullet_train", "test_tube", "photos"]
    write_files("d", {f"{names[at % 3]}/{at}.png": image for at, image in enumerate(IMAGES)})
    assert opened("d").classes == sorted(names)


@pytest.mark.parametrize("wrapper", ["", "all/"])
def test_each_depth_that_is_offered_reads(wrapper):
    write_files("d", {f"{wrapper}{c}/p{at % 2}/{at}.png": IMAGES[at] for at, c in enumerate(NAMES)})
    assert [len(opened("d", **own).classes) for own in offers("d", "deeper")] == [3, 6]


def test_classes_in_the_names_of_files_are_offered():
    assert sorted(seen("d", **offers(laid_out("train/{c}.{at}.png"))[0])) == clean()


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("train_images/{at:04}.png", "train.csv"),
        ("{at}.png", "labels.csv"),
        ("images/{at}.png", "meta/labels.csv"),
        ("images_00{at}/images/{at}.png", "entries.csv"),
    ],
)
def test_bare_ids_are_found_in_the_folders_beside(form, name):
    write_files(laid_out(form), {name: table({"id": range(30), "breed": NAMES})})
    assert sorted(seen("d")) == sorted(seen(f"d/{name}")) == clean()
    run = train_tiny("cnn", "d")
    assert same_weights(run.path, train_tiny("cnn", "clean").path)
    assert pw.load(run.path).evaluate() == run.evaluate()


def test_an_id_is_never_found_in_another_splits_folder():
    laid_out("train/{at}.png")
    write_files("d", {f"test/{at}.png": IMAGES[at].T for at in range(30)})
    write_files("d", {n: table({"id": range(30), "label": NAMES}) for n in ("train.csv", "a.csv")})
    assert sorted(seen("d/train.csv")) == sorted(seen("d/a.csv", **offers("d/a.csv")[0])) == clean()
    Path("d/train/7.png").unlink()
    with pytest.raises(pw.DataError, match="7: No such file"):
        train_tiny("cnn", "d/train.csv")


def test_each_split_may_have_its_table_among_its_files():
    laid_out("{s}/{at}.png")
    for split, some in ("train", slice(21)), ("test", slice(21, 30)):
        columns = {"file_name": [f"{at}.png" for at in range(30)][some], "label": NAMES[some]}
        write_files("d", {f"{split}/metadata.csv": table(columns)})
    assert sorted(seen("d")) == clean("{s}/{c}/{at}.png")


def test_a_table_adds_groups_to_class_folders_and_its_other_labels_are_named(caplog):
    rows = {"file": [f"{at}.png" for at in range(30)], "patient": np.arange(30) // 3}
    write_files(laid_out("{c}/{at}.png"), {"info.csv": table(rows | {"label": ["a", "b"] * 15})})
    facts = pw.inspect("d")
    assert ([*facts["classes"]], facts["groups"]) == (["bar", "box", "post"], 10)
    assert "--data.layout tables" in facts["problems"][-1]["message"]
    assert opened("d", layout="tables").classes == ["a", "b"]


def test_texts_need_no_suffix():
    texts, topics = sentences(30)
    write_files("d", {f"news-{SPLITS[at]}/{topics[at]}/{at}": texts[at] for at in range(30)})
    want = seen({"train": (texts[:21], topics[:21]), "test": (texts[21:], topics[21:])})
    assert sorted(seen("d")) == sorted(want)


def test_of_several_sets_of_tables_one_is_chosen():
    texts, topics = sentences(30)
    parts = {
        "a_train": slice(20),
        "a_dev": slice(20, 30),
        "b_train": slice(9),
        "b_dev": slice(9, 12),
    }
    for name, some in parts.items():
        write_files("d", {f"{name}.tsv": table({"text": texts[some], "label": topics[some]}, "\t")})
    first, second = offers("d", "several sets")
    assert [row[2] for row in seen("d", **first)] == ["train"] * 20 + ["validation"] * 10
    assert len(seen("d", **second)) == 12


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_read_as_its_folder_and_unpacked_once(form):
    name = Path(shutil.make_archive("set", form, ".", laid_out("{s}/{c}/{at}.png"))).name
    before = {*Path().iterdir(), Path("cache")}
    facts = pw.inspect(name)
    assert facts == pw.inspect("d") | {"layout": facts["layout"]} and {*Path().iterdir()} == before
    assert opened(name).items[0].id == f"{name}/d/test/bar/21.png"
    run = train_tiny("cnn", name)
    shutil.rmtree(data_home())
    assert pw.load(run.path).evaluate() == train_tiny("cnn", "d").evaluate()
    assert len(run.predict(name)) == 30 and len([*data_home().glob("unpacked/*/*/d")]) == 1


def test_a_changed_archive_replaces_what_was_unpacked():
    for form in "{c}/{at}.png", "{c}/{at}.bmp":
        shutil.make_archive("set", "zip", laid_out(form, form[-3:]))
        assert opened("set.zip").items[0].id.endswith(form[-3:])
    assert len([*data_home().glob("unpacked/*/*/bar")]) == 1


def test_an_archive_writes_nothing_outside_the_cache(caplog):
    with zipfile.ZipFile("up.zip", "w") as file:
        file.writestr("a/../../../../../out.png", "x")
    with pytest.raises(pw.DataError, match="leads out of it"):
        opened("up.zip")
    with tarfile.open("link.tar", "w") as file:
        (link := tarfile.TarInfo("a")).type, link.linkname = tarfile.SYMTYPE, str(Path.cwd())
        file.addfile(link)
        for name in "a/out.png", f"{Path.cwd()}/out.png":
            file.addfile(tarfile.TarInfo(name), io.BytesIO())
    assert len(opened("link.tar", class_depth=1)) == 2 and "1 link in" in caplog.text
    assert not Path("out.png").exists()


def test_an_archive_past_the_limit_leaves_nothing_behind():
    with zipfile.ZipFile("big.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("a/zeros.png", bytes(31 * 10**7))
    with pytest.raises(pw.DataError, match="limit is 100 times its size"):
        opened("big.zip")
    assert not [*data_home().rglob("*.png")]
