"""The model's matrices are too small to gain from threads, and lose much where cores are busy."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_TURN = threading.RLock()  # or one thread would restore the count that another has set


@contextmanager
def one_thread() -> Iterator[None]:
    """The process may be a user's, so its own count comes back afterwards."""
    with _TURN, _libraries("scipy.linalg" in sys.modules).limit(limits=1):
        yield


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """SciPy is imported late, and brings a BLAS of its own."""
    return ThreadpoolController().select(user_api="blas")
