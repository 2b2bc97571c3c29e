"""Decoding each file once, in parallel, and keeping the result on disk."""

import hashlib
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import safetensors.numpy
import torch

from partwhole.data.collection import Array, Collection, Item
from partwhole.data.readers.arrays import read_npy
from partwhole.errors import REPAIR, MissingExtra, Unreadable, log

Decoded = dict[str, Array]
Decoder = Callable[[Item], Decoded]
"""It raises ValueError or OSError, with the reason, for an item that cannot be read."""

ITEMS_AT_ONCE = 128
DAYS_KEPT = 30
BYTES_LEFT_FREE, BYTES_KEPT_IN_MEMORY = 2**30, 2**28
T = TypeVar("T")


class Fault(str):
    """Why an item cannot be read."""


def data_home() -> Path:
    import pooch

    return Path(os.environ.get("PARTWHOLE_DATA") or pooch.os_cache("partwhole")).expanduser()


def cache_path(location: str) -> Path:
    return data_home() / "decoded" / f"{hashlib.sha256(os.fsencode(location)).hexdigest()[:16]}.db"


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


class Cache:
    """One SQLite file for each data set, keyed by each file's content and how it was decoded.

    A changed file has another key, so nothing stale is ever read. The cache only saves time: if
    its disk is full or its file is damaged, decoding goes on without it. diskcache writes
    these items 1.7 times as slowly, and unpickles what its file tells it to.
    """

    def __init__(self, location: str) -> None:
        self._database: sqlite3.Connection | None = None
        path = cache_path(location)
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


@dataclass(frozen=True)
class Memory:
    """A cache for as long as a collection lasts."""

    held: dict[Any, Any]
    is_written: bool

    def read(self, keys: Sequence[bytes]) -> dict[bytes, Decoded]:
        return {key: self.held[key] for key in keys if key in self.held}

    def write(self, decoded: dict[bytes, Decoded]) -> None:
        if self.is_written and (size := self.held.get("bytes", 0)) < BYTES_KEPT_IN_MEMORY:
            size += sum(array.nbytes for one in decoded.values() for array in one.values())
            self.held.update([*decoded.items(), ("bytes", size)])

    def close(self) -> None:
        pass


def _attempt(decoder: Callable[[Item], T], item: Item) -> T | str:
    try:
        return decoder(item)
    except MissingExtra:
        raise
    except (OSError, ValueError) as error:
        return Fault(error.strerror if isinstance(error, OSError) and error.strerror else error)


def _readable(
    collection: Collection, results: Iterable[Any], advice: str = REPAIR
) -> Iterator[Any]:
    """Every item is tried before the error for those that cannot be read."""
    problems: dict[str, str] = {}
    for item, result in zip(collection.items, results, strict=True):
        if isinstance(result, Fault):
            problems[item.name] = str(result)
        elif not problems:
            yield result
    if problems:
        raise Unreadable(collection.name, problems, advice)


def read_each(collection: Collection, read: Callable[[Array], T], advice: str = REPAIR) -> list[T]:
    """What `read` makes of each item's array. A .npy file is opened once."""

    def decoder(item: Item) -> T:
        if not isinstance(content := item.content, Path):
            return read(content)
        if content not in collection.decoded:
            collection.decoded[content] = read_npy(content)
        return read(collection.decoded[content])

    return list(_readable(collection, (_attempt(decoder, i) for i in collection.items), advice))


def decode_all(
    collection: Collection, decoder: Decoder, recipe: str, *, keep: bool
) -> Iterator[Decoded]:
    """Each item in order. `recipe` names everything besides the item that decides the result.

    The files of a data set are kept on disk. Anything else leaves no trace there, and stays in
    memory, as far as there is room, if a later step is to `keep` it.
    """

    def results() -> Iterator[Decoded | str]:
        origin = collection.origin if collection.has_files else None
        store = Cache(origin) if origin else Memory(collection.decoded, keep)
        with closing(store), ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start in range(0, len(collection), ITEMS_AT_ONCE):
                some = collection.subset(range(len(collection))[start : start + ITEMS_AT_ONCE])
                names = some.digests if origin else [b"%d " % id(i.content) for i in some.items]
                keys = [name + recipe.encode() for name in names]
                found: dict[bytes, Any] = store.read(keys)
                missing = {k: i for k, i in zip(keys, some.items, strict=True) if k not in found}
                each = pool.map if some.has_files else map
                fresh = each(partial(_attempt, decoder), missing.values())
                found |= zip(missing, fresh, strict=True)
                store.write({k: found[k] for k in missing if not isinstance(found[k], Fault)})
                yield from map(found.__getitem__, keys)

    return _readable(collection, results())


def tidy_cache(collection: Collection) -> None:
    """Forget the files that this data set no longer has, and the data sets that lie unused."""
    if collection.origin and cache_path(collection.origin).exists():
        with closing(Cache(collection.origin)) as own:
            own.keep_only(set(collection.digests))
    for path in data_home().glob("decoded/*.db"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > DAYS_KEPT * 86_400:
                path.unlink()
