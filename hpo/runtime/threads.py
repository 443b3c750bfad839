"""How many threads to train with.

A training's threads wait for each other hundreds of times in a step. Where they share their cores
with other programs, each wait lasts a time slice, and two threads are many times slower than one.
Waiting without spinning does not cure that, so by default only the free cores are used.
"""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from hpo.errors import InputError
from hpo.runtime import cgroups

MOST_THREADS = 256  # or as many as there are cores
LEAST_SECONDS, USUAL_SECONDS = 0.25, 1.0  # over which the load is measured
ENOUGH = 0.8  # of a core for each thread
BUSY = (
    "Other programs are using the cores, so training has fewer threads for now. That changes its "
    "rounding: for a result that repeats exactly, give --threads."
)

LOG = logging.getLogger("hpo")


def allowed_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """Those that the affinity mask allows, and that a container's quota pays for."""
    cores = len(allowed_cpus())
    return max(1, min(cores, int(cgroups.cpu_quota() or cores)))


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


class FreeThreads:
    """Called at any rate, it gives the threads that there are free cores for, from 1 to `most`."""

    def __init__(self, most: int, helpers: Sequence[int] = ()) -> None:
        """The time of this process, its descendants and the `helpers` is no other program's."""
        self.most, self.helpers, self.cpus = most, helpers, allowed_cpus()
        self._threads = 1 if most == 1 else None
        self._since, self._used = time.monotonic(), self._used_by_others() if most > 1 else 0.0

    def __call__(self) -> int:
        if self._threads is None:
            self._threads = self._measure()
        elif self.most > 1 and time.monotonic() - self._since >= USUAL_SECONDS:
            threads = self._measure()
            # Before lowering it, look again while we are idle: the load may have passed.
            self._threads = self._measure() if threads < self._threads else threads
        return self._threads

    def _measure(self) -> int:
        time.sleep(max(0.0, self._since + LEAST_SECONDS - time.monotonic()))
        now, used = time.monotonic(), self._used_by_others()
        free = len(self.cpus) - (used - self._used) / (now - self._since)
        self._since, self._used, threads = now, used, self.most
        while threads > 1 and free < ENOUGH * threads:
            threads //= 2  # so that a load that wavers seldom changes the count
        return threads

    def _used_by_others(self) -> float:
        """CPU seconds, from an arbitrary start."""
        cpus = (each for n, each in enumerate(psutil.cpu_times(percpu=True)) if n in self.cpus)
        used = sum(each.user + each.nice + each.system for each in cpus) - cpu_seconds(os.getpid())
        for pid in self.helpers:
            with suppress(psutil.Error):
                used -= sum(psutil.Process(pid).cpu_times()[:2])
        return float(used)


def cpu_seconds(pid: int, itself: bool = True) -> float:
    """Of a process's descendants, living or waited for, and by default of the process too."""
    process = psutil.Process(pid)
    total = sum(process.cpu_times()[0 if itself else 2 : 4])
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return float(total)
