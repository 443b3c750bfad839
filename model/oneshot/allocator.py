"""Keeping freed memory for the next step, on Linux.

A step frees and allocates the same large tensors again and again. By default glibc returns each to
the kernel, and faulting the pages back in takes a tenth of a CPU's training time.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h


def keep_freed_memory() -> None:
    """For a process that does nothing but train: this changes all of its allocations."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def return_freed_memory() -> None:
    """Between trainings, so that a worker's size is that of its current trial."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
