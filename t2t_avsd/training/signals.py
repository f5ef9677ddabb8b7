"""SIGINT and SIGTERM: held back until training has saved, and obeyed while it only waits."""

import contextlib
import signal
import threading
from collections.abc import Iterator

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


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Lets Ctrl-C end a process that is blocked in TensorFlow, where no handler can run."""
    with deferred_signals():  # It puts the handlers back.
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)
        yield
