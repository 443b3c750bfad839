"""What a training process keeps in memory between steps, and between trainings.

A step frees and allocates the same large tensors again and again. By default glibc returns each to
the kernel, and faulting the pages back in takes a tenth of a CPU's training time.
"""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h


def keep_freed_memory() -> None:
    """Keep freed memory for reuse. Only for a process that does nothing but train."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def keep_few_kernels() -> None:
    """Limit oneDNN's cache, before the first convolution. It keeps 1,024 compiled kernels,
    so a process that trains many networks would grow by about 200 MB."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")


def return_freed_memory() -> None:
    """Shrink the process to the work in hand. Using the pages again costs faults."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
