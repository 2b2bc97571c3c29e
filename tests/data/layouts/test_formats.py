"""One table gives the same items in every format."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from offers import numbered, offers, opened, seen, table
from PIL import Image
from samples import sentences, shapes, train_tiny, waves, write_files, write_folder

import partwhole as pw
from partwhole.data.readers import compression

TEXTS, TOPICS = sentences(30)
SIGNALS, SPEEDS = waves(240, 20)
TABLES = {
    "texts": {"text": TEXTS, "label": TOPICS.tolist()},
    "signals": {"label": SPEEDS.tolist(), **numbered(SIGNALS[:, 0] / 7e5)},
}


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name) as book:
        for title, columns in sheets.items():
            (sheet := book.add_worksheet(title)).write_row(1, 1, ["Our data"])
            for at, (header, cells) in enumerate(columns.items()):
                sheet.write_column(3, 1 + at, [header, *cells])


def packed(opener):
    return lambda columns, name: Path(name).write_bytes(opener.compress(table(columns).encode()))


def zipped(columns, name):
    with zipfile.ZipFile(name, "w") as file:
        file.writestr("inside/t.csv", table(columns))


WRITERS = {
    "t.csv.gz": packed(gzip),
    "t.CSV.bz2": packed(bz2),
    "t.csv.xz": packed(lzma),
    "t.csv.zst": packed(compression.zstd),
    "t.csv.zip": zipped,
    "t.parquet": lambda columns, name: pl.DataFrame(columns).write_parquet(name),
    "t.feather": lambda columns, name: pl.DataFrame(columns).write_ipc(name),
    "t.arrow": lambda columns, name: pl.DataFrame(columns).write_ipc_stream(name),
    "t.jsonl": lambda columns, name: pl.DataFrame(columns).write_ndjson(name),
    "t.json": lambda columns, name: pl.DataFrame(columns).write_json(name),
    "t.xlsx": lambda columns, name: workbook(name, one=columns),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_items_of_the_csv(name, kind):
    write_files(".", {"clean.csv": table(TABLES[kind])})
    WRITERS[name](TABLES[kind], name)
    got, want = seen(name), seen("clean.csv")
    if (name, kind) == ("t.xlsx", "signals"):  # Its writer keeps 16 digits.
        np.testing.assert_allclose([row[0] for row in got], [row[0] for row in want], 1e-15)
        got, want = ([row[1:] for row in rows] for rows in (got, want))
    assert got == want and len(got) == len(TABLES[kind]["label"])
    Path(name).write_bytes(Path(name).read_bytes()[:-130])
    with pytest.raises(pw.DataError, match=name):
        seen(name)


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "Trial 4\n\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", " "),
        lambda text: text.replace(",", ", ").replace("\nmid", "\n\n,,\nmid"),
        lambda text: text.replace("slow", '"slow"'),
        lambda text: text + text.partition("\n")[0],
    ],
)
def test_a_long_table_of_numbers_is_read_as_a_short_one_is(saved):
    write_files(".", {"t.csv": saved(table(TABLES["signals"]))})
    assert seen("t.csv") == [
        ((row / 7e5).tolist(), (name,), "train")
        for row, name in zip(SIGNALS[:, 0], SPEEDS, strict=True)
    ]


def test_a_late_fault_in_a_long_table_is_named_by_its_line():
    lines = table(TABLES["signals"]).splitlines()
    lines[200] = lines[200].replace(",", ",x", 9).replace(",x", ",", 8)
    write_files(".", {"t.csv": "\n".join(lines)})
    with pytest.raises(pw.DataError, match="line 201, has 'x0"):
        seen("t.csv")


def test_arff_and_fasttext():
    steps = "".join(f"@attribute att{at} numeric\n" for at in range(20))
    head = f"% Made up.\n@relation w\n{steps}@attribute target {{slow,mid,fast}}\n@data\n"
    rows = table(numbered(SIGNALS[:, 0]) | {"y": SPEEDS}, header=False)
    lines = [f"__label__{name} {text}\n" for text, name in zip(TEXTS, TOPICS, strict=True)]
    write_files(".", {"w.arff": head + rows, "t.txt": "".join(lines)})
    assert seen("w.arff") == seen((SIGNALS[:, 0], SPEEDS)) and seen("t.txt") == seen(
        (TEXTS, TOPICS)
    )


def test_questions_as_trec_has_them():
    lines = [f"{name.upper()}:kind {text}\n" for text, name in zip(TEXTS, TOPICS, strict=True)]
    write_files("d", {"q.train": "".join(lines[:21]), "q.test": "".join(lines[21:])})
    names = np.char.upper(TOPICS)
    assert seen("d") == seen({"train": (TEXTS[:21], names[:21]), "test": (TEXTS[21:], names[21:])})


def test_sheets_are_splits_or_are_chosen(caplog):
    short = {name: cells[:9] for name, cells in TABLES["texts"].items()}
    workbook("a.xlsx", Test=short, Train=TABLES["texts"])
    assert [row[2] for row in seen("a.xlsx")] == ["train"] * 30 + ["test"] * 9
    workbook("b.xlsx", few=short, all=TABLES["texts"])
    assert len(seen("b.xlsx")) == 30 and "--data.table few" in caplog.text
    assert len(seen("b.xlsx", table="few")) == 9


def test_images_inside_parquet_train_as_their_files_do():
    images, names = shapes(30)
    files = sorted(write_folder(Path("d"), images, names).glob("*/*"))
    features = {"label": {"names": ["bar", "box", "post"], "_type": "ClassLabel"}}
    frame = pl.DataFrame(
        {
            "image": [{"bytes": path.read_bytes(), "path": None} for path in files],
            "label": np.repeat([0, 1, 2], 10),
        }
    )
    Path("hub/data").mkdir(parents=True)
    told = {"huggingface": json.dumps({"info": {"features": features}})}
    for at, piece in enumerate(frame.iter_slices(15)):
        piece.write_parquet(f"hub/data/train-0000{at}-of-00002.parquet", metadata=told)
    run = train_tiny("cnn", "hub")
    assert pw.load(run.path).evaluate() == train_tiny("cnn", "d").evaluate()
    assert [row["id"] for row in run.predict("hub")] == [*range(30)]


@pytest.mark.parametrize("form", [list, json.dumps, lambda row: " ".join(map(str, row))])
def test_a_cell_may_hold_a_whole_signal(form):
    cells = [form(row) for row in SIGNALS[:30, 0].tolist()]
    pl.DataFrame({"label": SPEEDS[:30], "reading": cells}).write_parquet("t.parquet")
    assert seen("t.parquet") == seen((SIGNALS[:30, 0], SPEEDS[:30]))


def test_of_two_columns_of_pictures_one_is_chosen():
    Image.fromarray(shapes(1)[0][0]).save(file := io.BytesIO(), "png")
    cells = {"left": [file.getvalue()] * 2, "right": [file.getvalue()] * 2, "label": ["a", "b"]}
    pl.DataFrame(cells).write_parquet("t.parquet")
    assert opened("t.parquet", **offers("t.parquet")[1]).account.columns["items"] == "right"


def test_what_would_unpack_past_the_limit_is_refused():
    Path("t.csv.gz").write_bytes(gzip.compress(b"," * 2**24) * 70)
    with pytest.raises(pw.DataError, match=r"over 1\.0 GB|limit is half"):
        seen("t.csv.gz")
    with xlsxwriter.Workbook("t.xlsx") as book:
        (sheet := book.add_worksheet()).write("A1", "text")
        sheet.write("XFD1048576", "stray")
    with pytest.raises(pw.DataError, match="limit is half"):
        seen("t.xlsx")
    pl.DataFrame({"text": pl.repeat("a", 21_000_000, eager=True)}).write_parquet("t.parquet")
    with pytest.raises(pw.DataError, match="limit is 20,000,000"):
        seen("t.parquet")
    Path("t.csv").write_bytes(b"1," * 2_000_000)
    with pytest.raises(pw.DataError, match="limit is 1,000,000"):
        seen("t.csv")
