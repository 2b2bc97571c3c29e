"""Separators are told from a header or from numbers, and a wrong guess never loses a cell."""

from pathlib import Path

import pytest

import partwhole as pw
from partwhole.data import KINDS
from partwhole.data.readers.points import read_points
from partwhole.datasets import open_data


def items(text, kind):
    Path("t.csv").write_text(text)
    return open_data("t.csv", KINDS[kind]).items


@pytest.mark.parametrize(
    "text",
    [
        ",x,y,z\n0,1.5,2,3\n1,4,5,7",
        "z\ty\tx\n3 2 1.5\n7 5 4",
        "1.5 2 3\n4\t5\t7",
        "# 2024\n1.5 2 3\n4 5 7",
        '# the "big one\n1.5 2 3;\n4 5 7;',
        "\t1.5\t2\t3\n\t4\t5\t7",
        '"1.5,2,3"\n"4,5,7"',
        '"1,5",2,3\n"4,0",5,7',
        "# A comment\n" * 120 + "1.5,2,3\n# Another\n4,5,7",
        "# cloud 1\n1.5 | 2 | 3\n4 | 5 | 7",
        "x\t\ty\t\tz\n1.5\t\t2\t\t3\n4\t\t5\t\t7",
    ],
)
def test_points_as_they_are_saved(text):
    Path("a.xyz").write_text(text)
    assert read_points(Path("a.xyz"), "xyz").tolist() == [[1.5, 2, 3], [4, 5, 7]]


@pytest.mark.parametrize("mark", ";|\t")
def test_one_column_of_texts_is_not_cut(mark):
    texts = ["nice film", f"loved it {mark})", "fine"]
    assert [str(item.content) for item in items("\n".join(["text", *texts]), "texts")] == texts


def test_a_row_of_a_signal_may_be_indented():
    assert [(i.label, *i.content) for i in items("1 0.5 2 3\n\t2 4 5 6", "signals")] == [
        ("1", 0.5, 2, 3),
        ("2", 4, 5, 6),
    ]


def test_numbers_in_a_label_do_not_choose_the_separator():
    found = items("walk 2 km | 0.5 | 0.1 | 0.3\nsit down | 0.7 | 0.4 | 0.2", "signals")
    assert [(i.label, *i.content) for i in found] == [
        ("walk 2 km", 0.5, 0.1, 0.3),
        ("sit down", 0.7, 0.4, 0.2),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\t0 5 6 7\nb\t0 8 2 4", "no row of numbers"),
        ("a 1 2 3 4\nb\t10\t20\t30\t40", "line 1, has other separators than line 2"),
    ],
)
def test_mixed_separators_among_signals_are_refused(text, message):
    with pytest.raises(pw.DataError, match=message):
        items(text, "signals")


@pytest.mark.parametrize("cell", ["a" * 300, "a" * 300 + "/b.png", "a\0b"])
def test_a_path_that_cannot_exist_is_the_users_error(cell):
    Path("t.csv").write_text(f"path,label\n{cell},yes\n")
    with pytest.raises(pw.DataError):
        pw.inspect("t.csv")
