"""Decoding each file once, in parallel, and keeping the result on disk."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import safetensors.numpy
import torch

from partwhole.data.collection import Array, Collection, Item
from partwhole.errors import Unreadable

log = logging.getLogger("partwhole")

Decoded = dict[str, Array]
Decoder = Callable[[Item], Decoded]
"""It raises ValueError or OSError, with the reason, for an item that cannot be read."""

ITEMS_AT_ONCE = 256


def data_home() -> Path:
    import pooch

    return Path(os.environ.get("PARTWHOLE_DATA") or pooch.os_cache("partwhole")).expanduser()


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
            self._database = sqlite3.connect(path, timeout=30)
            self._database.execute(
                "create table if not exists items (key blob primary key, value blob)"
            )
        except (OSError, sqlite3.Error) as error:
            log.warning("Decoding without the cache %s (%s). Removing it is safe.", path, error)
            self.close()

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

    def write(self, decoded: dict[bytes, Decoded]) -> None:
        if self._database and decoded:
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
        except (OSError, ValueError) as error:
            return str(error.strerror if isinstance(error, OSError) and error.strerror else error)

    problems: dict[int, str] = {}
    has_files = any(isinstance(item.content, Path) for item in collection.items)
    cache = Cache(collection.origin if has_files else None)
    with closing(cache), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for start in range(0, len(collection), ITEMS_AT_ONCE):
            some = collection.subset(range(start, min(start + ITEMS_AT_ONCE, len(collection))))
            keys = (
                [digest + recipe.encode() for digest in some.digests]
                if has_files
                else range(len(some))
            )
            known = cache.read(keys) if has_files else {}
            missing = {
                key: item for key, item in zip(keys, some.items, strict=True) if key not in known
            }
            fresh = dict(
                zip(
                    missing,
                    (pool.map if has_files else map)(attempt, missing.values()),
                    strict=True,
                )
            )
            cache.write({key: value for key, value in fresh.items() if not isinstance(value, str)})
            for at, key in enumerate(keys, start):
                if isinstance(value := known.get(key) or fresh[key], str):
                    problems[at] = value
                elif not problems:
                    yield value
    if problems:
        raise Unreadable(
            collection.name, {collection.items[at].name: why for at, why in problems.items()}
        )
