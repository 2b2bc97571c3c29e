"""Decoding each file once, in parallel, and keeping the result on disk."""

import functools
import hashlib
import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import safetensors.numpy
import torch

from partwhole.data.collection import Array, Collection, Item
from partwhole.errors import MissingExtra, Unreadable

log = logging.getLogger("partwhole")

Decoded = dict[str, Array]
Decoder = Callable[[Item], Decoded]
"""It raises ValueError or OSError, with the reason, for an item that cannot be read."""

ITEMS_AT_ONCE = 128
DAYS_KEPT = 30
BYTES_LEFT_FREE = 2**30


def data_home() -> Path:
    import pooch

    return Path(os.environ.get("PARTWHOLE_DATA") or pooch.os_cache("partwhole")).expanduser()


@functools.cache
def _warn_once(message: str) -> None:
    log.warning(message)


class Cache:
    """One SQLite file for each data set, keyed by each file's content and how it was decoded.

    A changed file has another key, so nothing stale is ever read. The cache only saves time: if
    its disk is full or its file is damaged, decoding goes on without it.
    """

    def __init__(self, location: str | None) -> None:
        self._database: sqlite3.Connection | None = None
        if location is None:
            return
        path = (
            data_home() / "decoded" / f"{hashlib.sha256(os.fsencode(location)).hexdigest()[:16]}.db"
        )
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            self._database = sqlite3.connect(path, timeout=30)
            self._database.execute("pragma secure_delete = on")
            self._database.execute(
                "create table if not exists items (key blob primary key, value blob)"
            )
        except (OSError, sqlite3.Error) as error:
            self.close()
            if type(error) is sqlite3.DatabaseError:  # Damaged, so the next use starts afresh.
                path.unlink(missing_ok=True)
            else:
                _warn_once(f"Decoding without the cache {path}: {error}.")

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def read(self, keys: Sequence[bytes]) -> dict[bytes, Decoded]:
        query = f"select key, value from items where key in ({','.join('?' * len(keys))})"
        with suppress(sqlite3.Error, safetensors.SafetensorError):
            rows = self._database.execute(query, keys) if self._database else []
            return {key: safetensors.numpy.load(value) for key, value in rows}
        return {}

    def keep_only(self, digests: set[bytes]) -> None:
        if self._database:
            with suppress(sqlite3.Error), self._database:
                keys = self._database.execute("select key from items")
                gone = [row for row in keys if row[0][:32] not in digests]
                self._database.executemany("delete from items where key = ?", gone)

    def write(self, decoded: dict[bytes, Decoded]) -> None:
        if self._database and decoded and shutil.disk_usage(data_home()).free > BYTES_LEFT_FREE:
            rows = ((key, safetensors.numpy.save(arrays)) for key, arrays in decoded.items())
            with suppress(sqlite3.Error), self._database:
                self._database.executemany("replace into items values (?, ?)", rows)


def decode_all(collection: Collection, decoder: Decoder, recipe: str) -> Iterator[Decoded]:
    """Each item in order. `recipe` names everything besides the file that decides the result.

    Every item is tried before the error for those that cannot be read.
    """

    def attempt(item: Item) -> Decoded | str:
        try:
            return decoder(item)
        except MissingExtra:
            raise
        except (OSError, ValueError) as error:
            return str(error.strerror if isinstance(error, OSError) and error.strerror else error)

    has_files = any(isinstance(item.content, Path) for item in collection.items)
    results = _cached(collection, attempt, recipe) if has_files else map(attempt, collection.items)
    problems: dict[str, str] = {}
    for item, result in zip(collection.items, results, strict=True):
        if isinstance(result, str):
            problems[item.name] = result
        elif not problems:
            yield result
    if problems:
        raise Unreadable(collection.name, problems)


def _cached(
    collection: Collection, attempt: Callable[[Item], Decoded | str], recipe: str
) -> Iterator[Decoded | str]:
    origin, threads = collection.origin, torch.get_num_threads()
    with closing(Cache(origin)) as cache, ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(collection), ITEMS_AT_ONCE):
            places = range(start, min(start + ITEMS_AT_ONCE, len(collection)))
            # Only data sets are kept. What is given for one prediction leaves no trace.
            keys = [collection.digests[at] + recipe.encode() if origin else b"" for at in places]
            known = cache.read(keys)
            missing = [at for at, key in zip(places, keys, strict=True) if key not in known]
            decoded = pool.map(attempt, (collection.items[at] for at in missing))
            fresh = dict(zip(missing, decoded, strict=True))
            cache.write({keys[at - start]: v for at, v in fresh.items() if not isinstance(v, str)})
            yield from (known.get(key) or fresh[at] for at, key in zip(places, keys, strict=True))


def tidy_cache(collection: Collection) -> None:
    """Forget the files that this data set no longer has, and the data sets that lie unused."""
    with closing(
        Cache(collection.origin if isinstance(collection.items[0].content, Path) else None)
    ) as cache:
        cache.keep_only(set(collection.digests))
    for path in data_home().glob("decoded/*.db"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > DAYS_KEPT * 86_400:
                path.unlink()
