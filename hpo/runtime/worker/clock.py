"""Time that stands still while this process does, as when its machine sleeps or is suspended."""

import threading
import time
from functools import cache

TICK_SECONDS = 0.25
LONGEST_TICK = 1.0  # whatever a tick takes beyond this, the process was not running


class _Clock:
    def __init__(self) -> None:
        self._lock, self._read_at, self._seconds = threading.Lock(), time.monotonic(), 0.0
        threading.Thread(target=self._tick, daemon=True).start()

    def read(self) -> float:
        with self._lock:
            before, self._read_at = self._read_at, time.monotonic()
            self._seconds += min(self._read_at - before, LONGEST_TICK)
            return self._seconds

    def _tick(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            self.read()


_clock = cache(_Clock)


def awake_seconds() -> float:
    """The seconds for which this process has run since the first call."""
    return _clock().read()
