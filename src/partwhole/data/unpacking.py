"""Folders in the cache for what comes packed: an archive's files, and the images in a table."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from partwhole.data.cache import DAYS_KEPT, data_home
from partwhole.errors import DataError


def filled_once(name: str, version: str, write: Callable[[Path], None]) -> Path:
    """A folder appears whole or not at all. It replaces the other versions of its name."""
    home = data_home().absolute() / "unpacked"
    own, new = (hashlib.sha256(os.fsencode(key)).hexdigest()[:16] for key in (name, version))
    try:
        (home / own).mkdir(mode=0o700, parents=True, exist_ok=True)
        home.chmod(0o700)
        os.utime(home / own)
        with FileLock(home / own / ".lock"):
            if not (folder := home / own / new).is_dir():
                _remove_stale(home / own)
                with tempfile.TemporaryDirectory(dir=home / own) as scratch:
                    (files := Path(scratch, "files")).mkdir()
                    write(files)
                    files.rename(folder)
    except OSError as error:
        raise DataError(
            f"Cannot unpack into {home}: {error.strerror or error}.\n"
            "Set PARTWHOLE_DATA to a folder that has room."
        ) from error
    return folder


def _remove_stale(own: Path) -> None:
    for folder in own.parent.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > DAYS_KEPT * 86_400:
                shutil.rmtree(folder)
    for folder in filter(Path.is_dir, own.iterdir()):
        shutil.rmtree(folder, ignore_errors=True)
