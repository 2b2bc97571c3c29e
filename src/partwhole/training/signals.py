"""Stopping between steps rather than in the middle of one."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a flag, so the step can finish. A second one acts."""
    stop = threading.Event()
    # Only the main thread may handle signals.
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in earlier.items() if is_main else ():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def request(*_: object) -> None:
        stop.set()
        restore()

    for number in earlier if is_main else ():
        signal.signal(number, request)
    try:
        yield stop
    finally:
        restore()
