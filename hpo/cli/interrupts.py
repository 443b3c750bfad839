"""Ctrl-C and SIGTERM as a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupt(threading.Event):
    status = 0
    """The exit status for the signal that came: 130 or 143."""


@contextmanager
def interruptible() -> Iterator[Interrupt]:
    interrupt = Interrupt()

    def handle(number: int, _: object) -> None:
        interrupt.status = 128 + number
        # Not set here: the main thread may be inside the event's wait(), holding its lock.
        threading.Thread(target=interrupt.set).start()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interrupt
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
