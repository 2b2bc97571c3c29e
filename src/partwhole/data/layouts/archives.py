"""A .zip or .tar file, which is unpacked once into the cache and then read as a folder."""

import errno
import logging
import os
import re
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from partwhole.data.cache import BYTES_LEFT_FREE
from partwhole.data.layouts.place import CLUTTER, Place
from partwhole.data.readers.compression import DAMAGED, opened, plain_name
from partwhole.data.unpacking import filled_once
from partwhole.errors import DataError, UserError, leave_out, log
from partwhole.machine import gigabytes

GROWTH, ALWAYS_ALLOWED, SMALLEST_FILE = 100, 3 * 10**8, 4096
"""An archive may unpack to so many times its size, or to so many bytes. A file takes a block."""
YOURSELF = "Unpack it yourself, and give the folder."


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None
    """None for a link or a device, which is never made."""


def is_archive(path: Path) -> bool:
    suffixes = path.suffix.lower(), plain_name(path).suffix.lower()
    return (suffixes[0] in (".zip", ".tgz") or suffixes[1] == ".tar") and path.is_file()


def unpacked(place: Place) -> Place:
    """The archive's one file, if it has no other, or else the folder that holds everything."""
    path, facts = place.path, place.path.stat()
    version = f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
    folder = filled_once(str(path.resolve()), version, partial(_unpack, path))
    own = [*replace(place, unpacked=folder).inner.iterdir()]
    return replace(place, unpacked=own[0] if len(own) == 1 and own[0].is_file() else folder)


@contextmanager
def by_its_own_name(place: object) -> Iterator[None]:
    """Messages name an archive's files by the archive, and not by where they were unpacked."""
    if not (isinstance(place, Place) and place.unpacked):
        yield
        return

    def rename(record: logging.LogRecord) -> bool:
        record.msg, record.args = shown(place, record.getMessage()), ()
        if hasattr(record, "items"):
            own = vars(record)
            own |= {
                "told": shown(place, own["told"]),
                "items": [shown(place, n) for n in own["items"]],
            }
        return True

    log.filters.insert(0, rename)
    try:
        yield
    except UserError as error:
        error.args = (shown(place, str(error)),)
        raise
    finally:
        log.removeFilter(rename)


def shown(place: Place, text: str) -> str:
    return text.replace(str(place.unpacked), place.given) if place.unpacked else text


def _unpack(path: Path, folder: Path) -> None:
    log.info("Unpacking %s", path)
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zipped:
                members = [_of_zip(zipped, own) for own in zipped.infolist() if not own.is_dir()]
                _write([*_within_limits(members, path, folder)], path, folder)
        else:
            with opened(path) as file, tarfile.open(fileobj=file, mode="r|*") as tar:
                _write(_within_limits(_of_tar(tar), path, folder), path, folder)
    except (
        OSError,
        RuntimeError,
        MemoryError,
        zipfile.BadZipFile,
        tarfile.TarError,
        *DAMAGED,
    ) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        raise DataError(
            f"Cannot unpack {path}: {error}.\nDownload it again, or unpack it yourself."
        ) from error


def _of_zip(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> Member:
    name = member.filename
    with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
        name = name if member.flag_bits & 0x800 else name.encode("cp437").decode()
    is_link = stat.S_ISLNK(member.external_attr >> 16)
    return Member(name, member.file_size, None if is_link else partial(zipped.open, member))


def _of_tar(tar: tarfile.TarFile) -> Iterator[Member]:
    for own in tar:
        if own.isdir():
            yield Member(".", 0, None)
        else:
            yield Member(
                own.name, own.size, partial(tar.extractfile, own) if own.isfile() else None
            )


def _within_limits(members: Iterable[Member], path: Path, folder: Path) -> Iterator[Member]:
    most, total = max(GROWTH * path.stat().st_size, ALWAYS_ALLOWED), 0
    free = shutil.disk_usage(folder).free - BYTES_LEFT_FREE
    for member in members:
        if (total := total + max(member.size, SMALLEST_FILE)) > most:
            raise DataError(
                f"{path} unpacks to over {gigabytes(most)}. The limit is {GROWTH} times its size, "
                f"or {gigabytes(ALWAYS_ALLOWED)}.\n{YOURSELF}"
            )
        if total > max(free, ALWAYS_ALLOWED):
            raise OSError(errno.ENOSPC, f"{path} needs over {gigabytes(total)}")
        yield member


def _write(members: Iterable[Member], path: Path, folder: Path) -> None:
    links = []
    for member in members:
        names = [name for name in re.split(r"[/\\]", member.name) if name not in ("", ".")]
        if ".." in names or any(os.path.splitdrive(name)[0] for name in names):
            raise DataError(f"{path} has {member.name}, which leads out of it. Pack it again.")
        if not names or any(map(CLUTTER.fullmatch, names)) or names[0] == "pax_global_header":
            continue
        if not (source := member.open and member.open()):
            links.append(member.name)
            continue
        (target := folder.joinpath(*names)).parent.mkdir(parents=True, exist_ok=True)
        with source, target.open("wb") as file:
            shutil.copyfileobj(source, file)
    leave_out(links, f"links in {path}:")
