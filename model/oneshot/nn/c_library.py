"""The C files of this package, compiled on first use for the CPU at hand, in about a second."""

import ctypes
import subprocess
from functools import cache
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

COMPILE = "cc", "-O3", "-march=native", "-fno-strict-aliasing", "-shared", "-fPIC", "-xc", "-"


@cache
def library(source: str) -> ctypes.CDLL | None:
    """None if there is no compiler, or the source does not suit this CPU."""
    text = resources.files("oneshot.nn").joinpath(source).read_bytes()
    try:
        with TemporaryDirectory() as folder:
            file = str(Path(folder, "library.so"))
            subprocess.run([*COMPILE, "-o", file], input=text, capture_output=True, check=True)
            return ctypes.CDLL(file)
    except (OSError, subprocess.CalledProcessError):
        return None


def call(source: str, name: str, *arguments: Tensor | int) -> int:
    values = (each.data_ptr() if isinstance(each, Tensor) else each for each in arguments)
    return int(getattr(library(source), name)(*map(ctypes.c_long, values)))
