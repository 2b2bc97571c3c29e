"""Files whose columns have types: Parquet, Arrow, JSON, ARFF, and lines that start with labels."""

import io
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from partwhole.data.readers.frames import as_table, class_names, from_records
from partwhole.data.readers.tables import Table, require_extent
from partwhole.errors import DataError
from partwhole.machine import require_room

if TYPE_CHECKING:
    import polars as pl

FASTTEXT = re.compile(r"__label__(\S+)")


def read_typed(path: Path) -> Table:
    """A Parquet or Arrow file. Its size is checked before its rows are read."""
    import polars as pl

    try:
        with path.open("rb") as file:
            if (start := file.read(6)).startswith(b"PAR1"):
                told = pl.read_parquet_metadata(path).get("huggingface", "{}")
                features = json.loads(told).get("info", {}).get("features")
                scan = pl.scan_parquet(path, glob=False)
            else:
                features = _features_beside(path)
                scan = (
                    pl.scan_ipc(path, glob=False)
                    if start == b"ARROW1"
                    else pl.read_ipc_stream(path.read_bytes()).lazy()
                )
        rows = scan.select(pl.len()).collect().item()
        require_extent(rows, rows * len(scan.collect_schema()), path)
        frame = _within_memory(scan.collect_batches(chunk_size=1024), scan, path)
    except DataError:
        raise
    except (OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"Cannot read {path}: {error}.\nSave or download it again.") from error
    return as_table(frame.to_dict(), path, class_names(features))


def _within_memory(
    batches: "Iterable[pl.DataFrame]", scan: "pl.LazyFrame", path: Path
) -> "pl.DataFrame":
    import polars as pl

    kept, size, checked = [scan.clear().collect()], 0.0, 0.0
    for batch in batches:
        kept.append(batch)
        if (size := size + batch.estimated_size()) > checked + 2**26:
            require_room(int(checked := size), f"{path}, unpacked,")
    return pl.concat(kept, rechunk=False)


def _features_beside(path: Path) -> Any:
    with suppress(OSError, ValueError, AttributeError):
        return json.loads((path.parent / "dataset_info.json").read_bytes()).get("features")
    return None


def read_json(text: str, path: Path) -> Table:
    """An object on each line, or one list of objects."""
    require_room(4 * len(text), str(path))
    try:
        records = _listed(json.loads(text))
    except (ValueError, RecursionError):
        lines = enumerate(io.StringIO(text, None), 1)
        records = [_line(own, at, path) for at, own in lines if own.strip()]
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f"{path} is JSON, but no table. Give it an object for each item.")
    return from_records(records, path, {})


def _listed(document: Any) -> list[Any]:
    """The records may be the one list of objects in a larger object, or be given by columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [own for own in document.values() if isinstance(own, list) and own]
    if len(inner := [own for own in lists if isinstance(own[0], dict)]) == 1:
        return inner[0]
    columns = [[*own.values()] if isinstance(own, dict) else own for own in document.values()]
    if all(isinstance(own, list) for own in columns) and len({*map(len, columns)}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return [document]


def _line(text: str, line: int, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "it is nested too deeply")
        raise DataError(f"{path}, line {line:,}, is not JSON: {reason}. Correct it.") from error


def read_arff(text: str, path: Path) -> Table:
    """A relational attribute holds a signal, with a row for each channel."""
    from scipy.io import arff

    try:
        rows, about = arff.loadarff(io.StringIO(text))
    except (arff.ArffError, ValueError, LookupError, NotImplementedError, StopIteration) as error:
        raise DataError(f"Cannot read {path} as ARFF ({error}). Save it as CSV.") from error

    def cells(name: str, kind: str) -> Any:
        if kind == "relational":
            return [np.array(own.tolist(), float) for own in rows[name]]
        return np.char.decode(rows[name]) if kind == "nominal" else rows[name]

    return as_table({n: cells(n, k) for n, k in zip(about, about.types(), strict=True)}, path, {})


def read_labelled_lines(data: bytes, path: Path) -> Table | None:
    """Texts that start with __label__NAME, as for fastText, or with CLASS:kind, as TREC's do."""
    is_fasttext = data.startswith(b"__label__")
    if not (is_fasttext or re.match(rb"([A-Z]+:[a-z]+ .*\n){3}", data[:10_000])):
        return None
    lines = [*filter(str.strip, data.decode().split("\n"))]
    if is_fasttext:
        texts = [FASTTEXT.sub("", line).strip(" ,\t") for line in lines]
        return as_table({"text": texts, "label": [*map(FASTTEXT.findall, lines)]}, path, {})
    fine, _, texts = map(list, zip(*(line.partition(" ") for line in lines), strict=True))
    labels = [own.partition(":")[0] for own in fine]
    return as_table({"text": texts, "label": labels, "fine": fine}, path, {})
