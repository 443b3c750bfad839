"""How many threads to train with.

A training's threads wait for each other hundreds of times in a step. Where they share their cores
with other programs, each wait lasts a time slice, and two threads are many times slower than one.
Waiting without spinning does not cure that, so by default only the free cores are used.
"""

import logging
import os
import time
from functools import lru_cache

import psutil

from hpo.errors import InputError

MOST_THREADS = 256  # or as many as there are cores
LOOK_SECONDS, KEPT_SECONDS = 0.1, 10  # for which the load is measured, and then believed
ENOUGH = 0.8  # of a core for each thread
BUSY = (
    "Other programs are using the cores, so training has fewer threads. That changes its "
    "rounding: for a result that repeats exactly, give --threads."
)

LOG = logging.getLogger("hpo")


def allowed_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many cores the affinity mask allows, and a container's quota pays for."""
    import joblib

    return int(joblib.cpu_count())


def fixed_threads(threads: int | None, cores: int) -> int | None:
    """The count that the user has set, as `threads` or else in `OMP_NUM_THREADS`."""
    if threads is not None:
        if not (isinstance(threads, int) and 1 <= threads <= max(MOST_THREADS, cores)):
            raise InputError(f"--threads {threads} cannot be used: give 1 to {cores} here.")
        if threads > cores:
            LOG.warning(f"--threads {threads} will be slow: this process may use {cores} at once.")
        return threads
    if not (text := os.environ.get("OMP_NUM_THREADS", "").strip()):
        return None
    first = text.partition(",")[0].strip()  # any others are for nested regions
    if not (first.isdecimal() and len(first) < 100 and int(first)):
        LOG.warning(f"OMP_NUM_THREADS is ignored: {text!r} is not a number from 1.")
        return None
    if int(first) > cores:
        LOG.warning(f"OMP_NUM_THREADS is {first}, but this process may use {cores} at once.")
    return min(int(first), cores)


def free_threads(most: int) -> int:
    """The threads that there are free cores for, from 1 to `most`."""
    while most > 1 and _free_cores(time.monotonic() // KEPT_SECONDS) < ENOUGH * most:
        most //= 2  # so that a load that wavers seldom changes the count
    return most


def threads_here(asked: int | None = None, warn: bool = False) -> int:
    """The threads for work in this process. Torch alone would take all of the host's cores."""
    if fixed := fixed_threads(asked, cores := usable_cores()):
        return fixed
    if (threads := free_threads(cores)) < cores and warn:
        LOG.warning(BUSY)
    return threads


@lru_cache(1)
def _free_cores(period: float) -> float:
    cpus, free = allowed_cpus(), 0.0
    for _ in range(3):  # a load that is passing changes nothing
        busy = psutil.cpu_percent(LOOK_SECONDS, percpu=True)
        if (free := max(free, sum(1 - busy[n] / 100 for n in cpus))) >= ENOUGH * len(cpus):
            break
    return free
