"""Every command reads a thing as training did."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import sentences, shapes, train_tiny, waves, write_folder

import partwhole as pw

TEXTS, TOPICS = sentences(30)


def write_texts(root):
    paths = [Path(root, label, f"{at}.txt") for at, label in enumerate(TOPICS)]
    for path, text in zip(paths, TEXTS, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return paths


def write_table(name, header, *columns):
    rows = [header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]
    Path(name).write_text("\n".join(rows), encoding="utf-8")
    return name


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return train_tiny("text-cnn", out=tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(
    "name",
    [
        "new reviews.csv",
        "inbox/",
        "./reviews.cvs",
        "reviews.cvs",
        "data/x y.dat",
        "notes.rtf",
        r"C:\me\a",
        "a.xlsx",
    ],
)
def test_a_missing_file_is_never_a_text(reader, name):
    write_table("reviews.csv", "text", TEXTS)
    with pytest.raises(pw.DataError, match="does not exist"):
        reader.predict(name)
    assert len(reader.predict(f"{name} ")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "good and/or great",
        "and/or",
        "10/10",
        "amazon.com",
        "see invoice.pdf",
        "bad service w/",
        "/",
        "...",
        "see https://a.org/b.txt",
    ],
)
def test_a_text_with_a_slash_or_a_dot_stays_one(reader, text):
    assert np.allclose(reader.embed(text), reader.embed({"x": [text, "a cat"]})[:1], atol=1e-6)


def test_a_word_that_is_a_folder_of_texts_is_in_doubt(reader):
    write_texts("inbox")
    with pytest.raises(pw.DataError, match="write inbox/"):
        reader.predict("inbox")
    assert len(reader.predict("inbox/")) == 30


def test_a_txt_table_gets_a_prediction_for_each_row_and_a_txt_text_gets_one(reader):
    for header, columns in ("text,label", (TEXTS, TOPICS)), ("text", (TEXTS,)):
        assert reader.predict(write_table("t.txt", header, *columns)) == reader.predict(TEXTS)
    assert len(reader.predict(write_table("letter.txt", "Dear all\nQuestion", TEXTS))) == 1
    with pytest.raises(pw.DataError, match="one text, or a table"):
        reader.predict(write_table("letter.txt", "Question", TEXTS))


def test_names_of_files_are_refused_as_texts_and_paths_are_read():
    paths = write_texts("d")
    table = write_table("t.csv", "document,label", paths, TOPICS)
    for data in ([*map(str, paths)], TOPICS), table:
        with pytest.raises(pw.DataError, match="names of files"):
            train_tiny("text-cnn", data)
    want = train_tiny("text-cnn", (TEXTS, TOPICS)).embed(TEXTS)
    assert np.array_equal(train_tiny("text-cnn", (paths, TOPICS)).embed(TEXTS), want)
    by_column = train_tiny("text-cnn", table, reading={"path_column": "document"})
    assert np.array_equal(by_column.embed(table), want)


def test_missing_pictures_are_not_inspected_as_texts():
    with pytest.raises(pw.DataError, match=r"gone/0\.png: No such file"):
        pw.inspect(([f"gone/{at}.png" for at in range(9)], list("abc" * 3)))


def test_a_run_reopens_data_behind_a_link_and_data_that_holds_the_run(monkeypatch):
    x, y = shapes(30)
    write_folder(Path("d"), x, y)
    Path("store").mkdir()
    write_table("store/1", "path,label", [f"{name}/{at}.png" for at, name in enumerate(y)], y)
    with Path("store/2").open("wb") as file:
        np.savez(file, x=x, y=y)
    for link, target in ("d/t.csv", "store/1"), ("d/a.npz", "store/2"):
        Path(link).symlink_to(Path(target).resolve())
        run = train_tiny("cnn", link)
        assert pw.load(run.path).evaluate() == run.evaluate()
    write_texts("texts")
    monkeypatch.chdir("texts")
    first, second = (train_tiny("text-cnn", ".") for _ in range(2))
    assert pw.load(first.path).evaluate() == first.evaluate() == second.evaluate()


def test_search_names_the_class_of_each_match(trained, pictures):
    files = sorted(pictures.glob("*/*.png"))
    table = write_table("t.csv", "path,label", files, [file.parent.name for file in files])
    for data in pictures, table:
        matches = trained.search(0, data)
        assert [m["label"] for m in matches] == [Path(m["id"]).parent.name for m in matches]
    x, y = waves(30, 8)
    table = write_table("s.csv", "label,t0,t1,t2,t3,t4,t5,t6,t7", y, *x[:, 0].T)
    matches = train_tiny("cnn", table).search(0, table)
    assert [m["label"] for m in matches] == [y[m["id"]] for m in matches]


def test_a_doubt_about_labels_does_not_stop_a_prediction(trained):
    write_folder(Path("d"), shapes(2)[0], ["a/b/c", "a"])
    write_table("t.csv", "path,label,labels,split", ["d/a/1.png"], "x", "y", "z")
    assert [len(trained.predict(data)) for data in ("d", "t.csv")] == [2, 1]


@pytest.mark.parametrize(
    "place",
    [
        "{c}/{n}.png",
        "{c}/{n}_mask.png",
        "{c}/mask_{n}.jpg",
        "masks/{n}.png",
        "{c}/{n}_lesion.bmp",
        "{c}/{n}.jpg.png",
    ],
)
def test_masks_are_left_out_and_counted(place):
    random = np.random.default_rng(0)
    for at, (shape, label) in enumerate(zip(*shapes(12, (32, 32)), strict=True)):
        mask = Path("d", place.format(c=label, n=at))
        for folder in mask.parent, Path("d", label):
            folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(f"d/{label}/{at}.jpg")
        Image.fromarray((shape > 128) & (at > 0)).convert("L").save(mask, quality=95)
    facts = pw.inspect("d")
    assert facts["classes"] == {"bar": 4, "box": 4, "post": 4}
    assert "Left out 12 masks" in facts["problems"][-1]["message"]
    assert pw.inspect("d", keep_masks=True)["count"] == 24


def test_pictures_that_only_share_a_name_are_no_masks():
    images = shapes(12, (32, 32))[0]
    for label, some in ("mask", images[:6]), ("none", images[6:]):
        write_folder(Path("d"), some, [label] * 6)
    Image.fromarray(images[0].T).save("d/none/1.jpg")
    assert pw.inspect("d")["count"] == 13
