"""The bytes of a file that may be compressed, up to a limit."""

import bz2
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from partwhole.errors import DataError
from partwhole.machine import gigabytes, require_room

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
DAMAGED = EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError
PIECE, LARGEST, LARGEST_UNPACKED = 2**24, 2 * 10**9, 10**9


def plain_name(path: Path) -> Path:
    """reviews.csv for reviews.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


def opened(path: Path) -> IO[bytes]:
    opener = OPENERS.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


def read_whole(path: Path) -> bytes:
    try:
        if plain_name(path) == path:
            require_size(path, path.stat().st_size, LARGEST)
            return path.read_bytes()
        pieces = list[bytes]()
        with opened(path) as file:
            while piece := file.read(PIECE):
                require_size(f"{path}, unpacked,", len(pieces) * PIECE + len(piece))
                pieces.append(piece)
        return b"".join(pieces)
    except (OSError, *DAMAGED) as error:
        if reason := getattr(error, "strerror", None):
            raise DataError(f"Cannot read {path}: {reason}.") from error
        raise DataError(f"{path} is damaged or cut off ({error}). Get it again.") from error


def require_size(name: Path | str, size: int, most: int = LARGEST_UNPACKED) -> None:
    if size > most:
        raise DataError(
            f"{name} has over {gigabytes(most)}, which is the limit.\n"
            "Give a part of it, or save the items as files in a folder."
        )
    require_room(size, str(name))
