"""Fitting the network's work in this process to the machine's cores and disks."""

import errno
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hpo.errors import StudyError
from hpo.runtime.placement import warn_of_quota
from hpo.runtime.threads import BUSY, FreeThreads, fixed_threads, usable_cores

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG

LOG = logging.getLogger("hpo")

Pause = Callable[[], bool]


@contextmanager
def on_free_cores() -> Iterator[None]:
    """For work that is too short to follow the load. Torch alone would take all the host's."""
    free = FreeThreads(cores := usable_cores())
    from oneshot.nn.threads import using_threads  # the load is measured while torch is imported

    with using_threads(fixed_threads(None, cores) or free()):
        yield


@contextmanager
def training_here(threads: int | None, pause: Pause) -> Iterator[tuple[int, Pause]]:
    """The threads to start with, and a `pause` that also keeps them to the free cores."""
    try:
        if fixed := fixed_threads(threads, usable_cores()):
            yield fixed, pause
        else:
            warn_of_quota()
            yield _following_the_load(FreeThreads(usable_cores()), pause)
    except OSError as error:
        if error.errno not in NO_ROOM or not error.filename:
            raise
        raise StudyError(
            f"Cannot write {error.filename} ({error.strerror}): make room, and the same command "
            "goes on from the last checkpoint."
        ) from None


def _following_the_load(free: FreeThreads, pause: Pause) -> tuple[int, Pause]:
    import torch

    told = False

    def adjust_and_pause() -> bool:
        nonlocal told
        if (threads := free()) != torch.get_num_threads():
            torch.set_num_threads(threads)
        if threads < free.most and not told:
            told = True
            LOG.warning(BUSY)
        return pause()

    return free(), adjust_and_pause
