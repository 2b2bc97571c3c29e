"""Writing files so that a crash never leaves half of one."""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

from partwhole.errors import RunError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path beside `path` to write to, and rename it once the writing has succeeded."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        # File names that are not valid text reach here as surrogates.
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def require_new(path: Path, suffix: str) -> None:
    if path.suffix.lower() != suffix:
        raise RunError(f"--out must be a {suffix} file, but is {path}.")
    if path.exists():
        raise RunError(f"{path} already exists. Choose another --out, or remove it.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunError(f"Cannot make {path.parent}: {error.strerror}.") from error


def unused_path(folder: str, name: str, suffix: str = "") -> Path:
    """NAME in `folder`, or else the first of NAME-2, NAME-3, ... that is free."""
    names = (name if n == 1 else f"{name}-{n}" for n in count(1))
    return next(path for each in names if not (path := Path(folder, each + suffix)).exists())


def write_csv(path: Path, rows: Iterable[Iterable[Any]], digits: int = 6) -> None:
    """A spreadsheet would run a text that starts like a formula. An apostrophe keeps it text."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return f"{value:.{digits}g}"
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula and not value[1:].isdigit() else value

    csv.writer(text := io.StringIO()).writerows(map(cell, row) for row in rows)
    write_file(path, text.getvalue())


def without_folders(value: str) -> str:
    """Of an absolute path, only the last name. Anything else as it is."""
    path = PureWindowsPath(value)
    return path.name if path.root or value.startswith("~") else value
