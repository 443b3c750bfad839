"""The C files of this package, compiled on first use for the CPU at hand, in about a second."""

import ctypes
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

COMPILE = "cc", "-O3", "-march=native", "-fno-strict-aliasing", "-shared", "-fPIC"


@cache
def library(source: str) -> ctypes.CDLL | None:
    """None if there is no compiler, or the source does not suit this CPU."""
    try:
        with TemporaryDirectory() as folder:
            file = str(Path(folder, "library.so"))
            command = [*COMPILE, str(Path(__file__).with_name(source)), "-o", file]
            subprocess.run(command, capture_output=True, check=True)
            return ctypes.CDLL(file)
    except (OSError, subprocess.CalledProcessError):
        return None


def call(source: str, name: str, *arguments: Tensor | int) -> int:
    values = (each.data_ptr() if isinstance(each, Tensor) else each for each in arguments)
    return int(getattr(library(source), name)(*map(ctypes.c_long, values)))
