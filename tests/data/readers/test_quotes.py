from pathlib import Path

import pytest

import partwhole as pw
from partwhole.data.kinds.texts import TextKind
from partwhole.datasets import open_data


def table(changes, count=200, separator=","):
    texts = [changes.get(line, f"review number {line}") for line in range(2, count + 2)]
    rows = [f"{['good', 'bad'][at % 2]}{separator}{text}\n" for at, text in enumerate(texts)]
    Path("t.csv").write_text("".join([f"label{separator}text\n", *rows]))
    return [str(item.content) for item in open_data("t.csv", TextKind).items]


@pytest.mark.parametrize(
    "options",
    [
        {"changes": {102: '"never closed'}},
        {"changes": {102: '"never closed'}, "count": 10_000},
        {"changes": {102: '"one', 150: '"another'}},
        {"changes": {102: '"one', 150: '"a whole cell, with a comma"'}},
        {"changes": {102: '"one', 103: 'a screen of 5"'}},
    ],
)
def test_a_stray_quote_is_refused_by_its_line(options):
    with pytest.raises(pw.DataError, match=r"line 102, opens a quote"):
        table(**options)


@pytest.mark.parametrize("texts", [['"one', '"another'], ['"Great" film', 'a 5"'], ['"a', 'b"']])
def test_a_quote_in_a_tsv_is_text(texts):
    found = table({102: texts[0], 110: texts[1]}, separator="\t")
    assert (len(found), found[100], found[108]) == (200, *texts)


def test_a_spreadsheets_tsv_has_its_quotes_taken_off():
    found = table({5: '"say ""no"""', 9: '"two\nlines"'}, separator="\t")
    assert (len(found), found[3], found[7]) == (200, 'say "no"', "two\nlines")


def test_a_cell_may_be_as_long_as_a_book():
    assert len(table({5: f'"{"word " * 40_000}."'})[3]) == 200_001


def test_a_quoted_cell_spans_lines_and_a_quote_inside_a_cell_is_text():
    texts = table({5: '"first, ""so""\n\ngood\nlast, too"', 9: 'a screen of 5" is small'})
    assert len(texts) == 200
    assert texts[3] == 'first, "so"\n\ngood\nlast, too' and texts[7] == 'a screen of 5" is small'


def read(text):
    Path("t.csv").write_text(text)
    return [str(item.content) for item in open_data("t.csv", TextKind).items]


@pytest.mark.parametrize("start", ["id{},", ""])
def test_a_stray_quote_is_found_without_labels(start):
    texts = {3: '"oops', 9: 'a screen of 12"'}
    rows = [f"{start.format(at)}{texts.get(at, 'fine')}\n" for at in range(12)]
    with pytest.raises(pw.DataError, match="line 5, opens a quote"):
        read("".join([f"{start.format('')}text\n", *rows]))


def test_a_real_cell_that_holds_labels_and_commas_is_no_stray():
    rows = [f"fine,{at % 5}\n" for at in range(10)]
    assert (
        len(read("".join(["text,label\n", *rows, '"Books 1, 2, and 3.\nLoved them." ,4\n']))) == 11
    )
