"""How many of the host's threads torch uses, and for what."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

from oneshot.nn.devices import Device

T = TypeVar("T")


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def map_batches(
    function: Callable[[Tensor], T], batches: Sequence[Tensor], device: Device
) -> list[T]:
    """The results. A thread takes a whole one: an encoder's layers are too small to share."""
    threads = 1 if device.is_gpu else torch.get_num_threads()
    if threads == 1:
        return list(map(function, batches))
    with using_threads(1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, batches))
