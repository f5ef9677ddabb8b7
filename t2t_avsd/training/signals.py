"""SIGINT and SIGTERM: held back until training has saved, and obeyed while it only waits."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import TypeVar

Result = TypeVar("Result")

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """A list that receives the first SIGINT or SIGTERM. A second one acts as it always does."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received  # Only the main thread can have handlers.
        return
    previous = {number: signal.getsignal(number) for number in _SIGNALS}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def receive(number: int, _frame: object) -> None:
        received.append(number)
        restore()

    for number in _SIGNALS:
        signal.signal(number, receive)
    try:
        yield received
    finally:
        restore()


def interruptibly(function: Callable[[], Result]) -> Result:
    """Calls a function that blocks inside TensorFlow, so that either signal ends the process."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    with deferred_signals(), futures.ThreadPoolExecutor(1) as pool:  # It restores the handlers.
        result = pool.submit(function)
        while futures.wait([result], timeout=0.1).not_done:
            for number in _SIGNALS:  # Again and again, since TensorFlow takes SIGTERM over.
                signal.signal(number, signal.SIG_DFL)
        return result.result()
