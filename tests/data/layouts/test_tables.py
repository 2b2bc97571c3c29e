from pathlib import Path

import numpy as np
import pytest
from samples import shapes, train_tiny, write_folder

import partwhole as pw
from partwhole.data.kinds.images import ImageKind
from partwhole.datasets import open_data
from partwhole.settings import DataSettings, read_config, updated

CLEAN = "path,label,patient\nscans/é/0.png,yes,p1\nscans/é/1.png,no,p2\nscans/é/2.png,yes,p1\n"
WANT = [("0.png", "yes", "p1"), ("1.png", "no", "p2"), ("2.png", "yes", "p1")]


@pytest.fixture(autouse=True)
def scans(tmp_path):
    write_folder(tmp_path / "d" / "scans", shapes(3)[0], ["é"] * 3)


def read(text, encoding="utf-8", **settings):
    Path("d/t.csv").write_bytes(text.encode(encoding))
    return open_data("d/t.csv", ImageKind, DataSettings(**settings)).items


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n,,\n\n"),
        "sep=;\nMy scans, by file;;\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("path,label,patient", '"File Name", Class ,Patient_ID'),
        CLEAN.replace("2.png,yes,p1", "2.PNG, YES,P1").replace("scans/é/1", "Scans/e\u0301/1"),
        CLEAN.replace("scans/", "C:\\Users\\me\\study\\scans\\"),
        CLEAN.replace(".png", ""),
        CLEAN.replace("patient", "Patient No."),
        CLEAN.replace("\n", ",,\n"),
        CLEAN + ",yes,p3",
        CLEAN.replace("path", "scan"),
        CLEAN.replace("scans/é/", ""),
        CLEAN.replace("scans/", "../input/d/scans/"),
    ],
)
def test_a_table_as_people_save_it(text):
    items = read(text)
    assert [(item.content.name, item.label, item.group) for item in items] == WANT
    assert all(item.content.is_file() for item in items)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_by_name(encoding):
    with pytest.raises(pw.DataError, match=r"--data\.encoding"):
        read(CLEAN, encoding)
    Path("d/t.csv").write_bytes(CLEAN.encode(encoding))
    assert (
        open_data("d/t.csv", ImageKind, DataSettings(encoding=encoding)).items[0].content.exists()
    )


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        (["b; a", "a", "a|b"], [("a", "b"), ("a",), ("a", "b")]),
        (['"a, b"', "b", "a"], [("a", "b"), ("b",), ("a",)]),
        (['"tench, Tinca"', "cat", "cat"], [("tench, Tinca",), ("cat",), ("cat",)]),
        (["1.0", "0", "1"], [("1",), ("0",), ("1",)]),
    ],
)
def test_the_labels_of_a_cell(cells, want):
    text = "path,labels\n" + "\n".join(f"scans/é/{at}.png,{cell}" for at, cell in enumerate(cells))
    assert [item.labels for item in read(text)] == want


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("path", "scan").replace("é", "gone").replace("png", "gif"),
            "no column of files",
        ),
        (CLEAN.replace("no,", "no,maybe,"), "line 3, has more cells"),
        (CLEAN.replace("patient", "labels"), "Choose one:\n  --data.label-column label"),
        (CLEAN.replace("patient", "split"), "line 2, has the split 'p1'"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, message):
    with pytest.raises(pw.DataError, match=f"(?s){message}"):
        read(text)


def test_columns_can_be_named():
    text = CLEAN.replace("path,label,patient", "scan,tumour,who")
    items = read(text, path_column="Scan", label_column="tumour", group_column="who")
    assert [(item.content.name, item.label, item.group) for item in items] == WANT
    with pytest.raises(pw.DataError, match="no column 'whom'"):
        read(CLEAN, group_column="whom")


@pytest.mark.parametrize("name", ["capsnet", "cnn"])
def test_several_labels_are_learned_and_patients_kept_apart(name):
    random = np.random.default_rng(0)
    marks = np.array([[1, 0], [0, 1], [1, 1]])[np.arange(90) % 3]
    images = random.integers(0, 60, (90, 12, 12)) + 190 * marks.repeat(6, 1)[:, None]
    write_folder(Path("e"), images.astype(np.uint8), ["."] * 90)
    cells = ["left", "right", "left;right"]
    Path("e/t.csv").write_text(
        "file,labels,group\n" + "\n".join(f"{n}.png,{cells[n % 3]},{n // 5}" for n in range(90))
    )
    run = train_tiny(name, "e/t.csv", steps=100, lr=0.02, report=True)
    split = run.record.split
    assert not {n // 5 for n in split.train} & {n // 5 for n in split.test + split.validation}
    assert run.evaluate()["accuracy"] == run.evaluate()["f1"] == 1
    assert [row["labels"] for row in run.predict("e/t.csv")[:3]] == [c.split(";") for c in cells]


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffClass-Depth = "2"\r\nskip_bad = TRUE # Yes.\r\nup = “Y”',
        "class_depth = 2.0\nskip-bad = 'True'\nup = 'y'",
    ],
)
def test_a_config_as_people_type_it(text):
    Path("c.toml").write_text(text, encoding="utf-8", newline="")
    assert updated(DataSettings(), read_config(Path("c.toml"))) == DataSettings(
        class_depth=2, skip_bad=True, up="y"
    )


@pytest.mark.parametrize("path", [r"runs\new", r"C:\Users"])
def test_a_backslash_in_a_config_is_never_misread(path):
    Path("c.toml").write_text(f'positive = "{path}"')
    with pytest.raises(pw.SettingError, match="single quotes"):
        updated(DataSettings(), read_config(Path("c.toml")))


@pytest.mark.parametrize("cell", ["", "NaN", "#N/A", "#DIV/0!"])
def test_a_missing_label_is_never_a_class(cell):
    assert [item.label for item in read(CLEAN.replace("no,", f"{cell},"))] == ["yes", None, "yes"]
