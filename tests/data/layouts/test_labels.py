from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from samples import sentences, shapes, train_tiny

import partwhole as pw
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.texts import TextKind
from partwhole.datasets import open_data
from partwhole.settings import DataSettings


def written(labels, name="t.csv"):
    texts = sentences(len(labels), seed=len(labels))[0]
    rows = (
        f'{text} {name} {at},"{label}"\n'
        for at, (text, label) in enumerate(zip(texts, labels, strict=True))
    )
    Path(name).write_text("text,label\n" + "".join(rows), encoding="utf-8")
    return name


def classes(labels, **settings):
    items = open_data(written(labels), TextKind, DataSettings(**settings)).items
    return Counter(item.labels for item in items)


@pytest.mark.parametrize(
    "names",
    [
        ["Melanoma", "Melanoma, NOS", "Nevus"],
        ["Carcinoma, ductal", "Carcinoma, lobular"],
        ["Portland, OR", "Salem, OR", "Boston, MA"],
    ],
)
def test_a_comma_in_doubt_is_refused_and_either_answer_settles_it(names):
    with pytest.raises(pw.DataError, match=r"one class or several.*\n.*label-separator none"):
        classes(names * 5)
    assert classes(names * 5, label_separator="none") == {(name,): 5 for name in names}
    assert max(map(len, classes(names * 5, label_separator=","))) == 2


@pytest.mark.parametrize("names", [["a", "b", "a, b", "b, rare"], ["a,b", "b,c", "a,c"]])
def test_commas_part_labels_that_are_found_alone_or_in_other_places(names):
    assert set(classes(names)) == {tuple(name.replace(" ", "").split(",")) for name in names}


@pytest.mark.parametrize("names", [["A", "a", "B", "b"], ["Polish", "polish", "Cz", "CZ"]])
def test_two_common_spellings_are_refused_and_either_answer_settles_it(names):
    with pytest.raises(pw.DataError, match=r"--data\.label-case keep"):
        classes(names * 15)
    assert classes(names * 15, label_case="keep") == {(name,): 15 for name in names}
    assert list(classes(names * 15, label_case="fold").values()) == [30, 30]


def test_a_stray_spelling_joins_its_class_and_is_named(caplog):
    assert classes(["cat"] * 30 + ["Cat"] + ["no", "No"] * 9) == {("cat",): 31, ("no",): 18}
    assert "'Cat' is read as 'cat'" in caplog.text


def test_later_tables_are_read_by_the_classes_of_the_run():
    run = train_tiny("text-cnn", written(["a", "b", "a, b"] * 10))
    assert run.evaluate(written(["A, b"] * 4, "later.csv"))["count"] == 4


@pytest.mark.parametrize("missing", [None, float("nan"), ""])
def test_a_missing_label_in_an_array_is_no_class(missing):
    items = open_data((shapes(3)[0], ["a", missing, "b"]), ImageKind).items
    assert [item.label for item in items] == ["a", None, "b"]


def test_groups_are_read_from_arrays_and_any_other_array_is_named(caplog):
    x, y = shapes(4)
    np.savez("d.npz", x=x, y=y, Groups=[7, 7, 8, 9], weights=np.ones(4))
    assert [item.group for item in open_data("d.npz", ImageKind).items] == ["7", "7", "8", "9"]
    assert "weights" in caplog.text and "Groups" not in caplog.text
    with pytest.raises(pw.DataError, match="a group for each of 4 items"):
        open_data({"x": x, "y": y, "groups": [1]}, ImageKind)
