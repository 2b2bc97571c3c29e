"""The sheets of an Excel workbook, as separated text."""

import re
import zipfile
from functools import reduce
from pathlib import Path
from typing import Any

from partwhole.data.readers.compression import DAMAGED, PIECE, require_size
from partwhole.data.readers.delimited import Delimited
from partwhole.data.readers.tables import require_extent
from partwhole.errors import DataError

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
CELL = re.compile(rb"""\br=["']([A-Z]{1,3})(\d{1,9})["']""")


def read_workbook(path: Path) -> dict[str, Delimited]:
    """Those that show, and that hold anything."""
    import fastexcel

    try:
        if zipfile.is_zipfile(path):
            _require_fit(path)
        book = fastexcel.read_excel(path)
        sheets = {name: _as_text(book, name) for name in book.sheet_names}
    except (OSError, zipfile.BadZipFile, fastexcel.FastExcelError, *DAMAGED) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"Cannot read {path} ({reason}).\nSave it again, or as CSV.") from error
    if not any(sheets.values()):
        raise DataError(f"{path} is empty.")
    return {
        name: Delimited(path, text, ",", is_guess=True) for name, text in sheets.items() if text
    }


def _as_text(book: Any, name: str) -> bytes:
    """The library rounds a number that it writes as text, so numbers are read as numbers too."""
    import polars as pl

    words, numbers = (
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)
        for kind in ("string", "float")
    )
    if words.visible != "visible" or not words.width:
        return b""

    def exact(text: pl.Series, value: pl.Series) -> pl.Series:
        is_rounded = (text.cast(pl.Float64, strict=False) != value).fill_null(False)
        return value.cast(pl.String).zip_with(is_rounded, text).alias(text.name)

    cells = pl.DataFrame([*map(exact, words.to_polars(), numbers.to_polars())])
    return cells.write_csv(include_header=False).encode()


def _require_fit(path: Path) -> None:
    """A sheet is held as a full grid, so one stray cell far away can take all the memory."""
    with zipfile.ZipFile(path) as book:
        require_size(f"{path}, unpacked,", sum(member.file_size for member in book.infolist()))
        for name in (name for name in book.namelist() if "worksheets/" in name):
            rows, letters, rest = 0, {b""}, b""
            with book.open(name) as sheet:
                while piece := sheet.read(PIECE):
                    cells, rest = CELL.findall(rest + piece), piece[-20:]
                    letters |= {column for column, _ in cells}
                    rows = max([rows, *(int(row) for _, row in cells)])
            columns = max(reduce(lambda n, letter: 26 * n + letter - 64, own, 0) for own in letters)
            require_extent(rows, 4 * rows * columns, path)
