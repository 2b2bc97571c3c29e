"""Labels in any column, and in any of the ways that people write them."""

import numpy as np
import pytest
from offers import numbered, offers, opened, seen, table
from samples import sentences, train_tiny, waves, write_files

TEXTS, TOPICS = sentences(30)
TAGS = [["cost"], ["late"], ["worn"], ["cost", "late"], ["late", "worn"]] * 6
MARKS = {name: [int(name in own) for own in TAGS] for name in ("cost", "late", "worn")}
X, Y = waves(60, 12)[0][:, 0], np.arange(60) % 3


def written(columns, **options):
    write_files(".", {"t.csv": table(columns, **options)})
    return "t.csv"


def labels(columns, **settings):
    return [list(item.labels) for item in opened(written(columns), **settings).items]


@pytest.mark.parametrize(
    "form",
    [
        repr,
        lambda own: repr(tuple(own)),
        lambda own: repr(np.array(own).tolist()).replace(",", ""),
        lambda own: repr(own).replace("'", ""),
        lambda own: repr(set(own)),
        " ".join,
    ],
)
def test_several_labels_in_a_cell(form):
    columns = {"text": TEXTS, "labels": [*map(form, TAGS)]}
    assert labels(columns) == TAGS
    assert (
        train_tiny("text-cnn", "t.csv").evaluate()
        == train_tiny("text-cnn", (TEXTS, TAGS)).evaluate()
    )


def test_a_cell_of_zeros_and_ones_marks_classes_and_one_of_numbers_lists_them():
    cells = ["[1, 0, 1]", "[0, 1, 0]", "[0, 0, 0]"]
    assert labels({"text": TEXTS[:3], "labels": cells}) == [["0", "2"], ["1"], []]
    assert labels({"text": TEXTS[:2], "labels": ["[16, 0]", "[3]"]}) == [["0", "16"], ["3"]]


def test_words_of_one_name_stay_together():
    names = ["very good", "good", "very bad", "bad", "red car", "red bus", "blue car"]
    assert labels({"text": TEXTS[:7], "label": names}) == [[name] for name in names]


@pytest.mark.parametrize("form", [int, float, bool, lambda mark: 2 * mark - 1])
def test_a_column_for_each_class(form):
    marks = {name: [*map(form, own)] for name, own in MARKS.items()}
    assert labels({"id": range(30), "text": TEXTS} | marks) == TAGS
    run = train_tiny("text-cnn", "t.csv")
    assert run.evaluate("t.csv") == run.evaluate()


def test_one_hot_columns_beside_a_signal():
    marks = {name: (at == Y) * 1 for at, name in enumerate("abc")}
    assert seen(written(numbered(X) | marks)) == seen((X, np.array(list("abc"))[Y]))


def test_two_flags_may_be_one_label_or_two():
    columns = {"text": TEXTS, "cost": MARKS["cost"], "late": MARKS["late"]}
    first, _, both = offers(written(columns))
    assert labels(columns, **first) == [[str(mark)] for mark in MARKS["cost"]]
    assert labels(columns, **both) == [[name for name in own if name != "worn"] for own in TAGS]


@pytest.mark.parametrize(
    ("names", "header"),
    [(("v1", "v2"), True), (("a", "b"), False), (("Kind", "Review Text"), True)],
)
@pytest.mark.parametrize("separator", ",\t")
def test_columns_of_any_names_or_none(names, header, separator):
    columns = dict(zip(names, (TOPICS, TEXTS), strict=True))
    assert seen(written(columns, header=header, separator=separator)) == seen((TEXTS, TOPICS))


def test_columns_in_doubt_are_offered():
    columns = {"asked": TEXTS, "answered": TEXTS[::-1], "desk": TOPICS, "shift": ["am", "pm"] * 15}
    text = offers(written(columns), "several columns of texts")[0]
    label = offers("t.csv", "has no labels", **text)[0]
    assert seen("t.csv", **text, **label) == seen((TEXTS, TOPICS))


@pytest.mark.parametrize("rows", [X, (10 * X).round().astype(int), np.pad(X, ((0, 0), (0, 4)))])
@pytest.mark.parametrize("y", [Y, Y * 1.0, np.array(list("abc"))[Y]])
def test_a_signals_label_may_come_last(rows, y):
    assert seen(written(numbered(rows) | {"y": y}, header=False)) == seen((rows * 1.0, y))
    run = train_tiny("cnn", "t.csv")
    assert run.predict("t.csv") == run.predict(rows) and run.evaluate("t.csv") == run.evaluate()
    assert run.predict(written(numbered(rows), header=False)) == run.predict(rows)


def test_a_label_that_is_given_by_its_place_takes_no_step_from_rows_without_one():
    run = train_tiny("cnn", written(numbered(X) | {"y": Y}), reading={"label_column": "last"})
    assert run.predict("t.csv") == run.predict(written(numbered(X))) == run.predict(X)


def test_a_label_in_the_middle_is_offered():
    columns = numbered(X[:, :6]) | {"y": Y} | numbered(X[:, 6:], "u{}")
    assert seen("t.csv", **offers(written(columns, header=False))[0]) == seen((X, Y))


@pytest.mark.parametrize("cell", ["NA", "?", "n/a", "<NA>"])
def test_a_blank_is_no_class(cell):
    assert labels({"text": TEXTS[:3], "label": ["cat", cell, "dog"]}) == [["cat"], [], ["dog"]]


def test_among_codes_na_may_be_a_class():
    columns = {"text": TEXTS[:3], "label": ["EU", "NA", "AS"]}
    as_class, as_missing = offers(written(columns), "may be a class")
    assert labels(columns, **as_class) == [["EU"], ["NA"], ["AS"]]
    assert labels(columns, **as_missing) == [["EU"], [], ["AS"]]
    assert labels({"text": TEXTS[:3], "label": ["+", "-", "None"]}) == [["+"], ["-"], ["None"]]
