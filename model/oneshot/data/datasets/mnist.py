"""MNIST's 10,000 test digits (LeCun, Cortes and Burges)."""

import gzip
import math
import zlib
from pathlib import Path

import torch
from torch import Tensor

from oneshot.data.datasets.downloads import DIGITS, LABELS, obtain
from oneshot.errors import InputError

COUNT = 10_000


def read_digits(data: Path | None) -> tuple[Tensor, Tensor]:
    """uint8 pictures `[10000, 1, 28, 28]`, with ink as 255, and their labels `[10000]`."""
    return _idx(obtain(DIGITS, data), COUNT, 28, 28)[:, None], _idx(obtain(LABELS, data), COUNT)


def _idx(path: Path, *shape: int) -> Tensor:
    damaged = InputError(f"{path} is damaged: delete it and get it again.")
    try:
        contents = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error):
        raise damaged from None
    values = bytearray(contents[4 + 4 * len(shape) :])
    if len(values) != math.prod(shape):
        raise damaged
    return torch.frombuffer(values, dtype=torch.uint8).view(shape)
