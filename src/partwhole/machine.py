"""How much memory there is to use."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from partwhole.errors import DataError


def free_memory() -> int:
    """In bytes, within the limits of the container and the process where there are any."""
    process = psutil.Process()
    used, free = process.memory_info(), [psutil.virtual_memory().available]
    for limit in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            free.append(int(Path("/sys/fs/cgroup", limit).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(most - used.vms)
    return max(min(free), 0)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def require_room(size: int, what: str) -> None:
    """Arrays are held twice while they are brought to the model's form."""
    if 2 * size > (free := free_memory()):
        raise DataError(
            f"{what} takes {gigabytes(size)}, and the limit is half of the {gigabytes(free)} of "
            "free "
            "memory.\nSave the items as files in a folder, which is read a batch at a time."
        )


@contextmanager
def without_collecting() -> Iterator[None]:
    """Listing data makes an object for each item, and the collector would go over them all, and
    over torch's, again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
