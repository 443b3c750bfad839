"""Starting quickly, for commands whose own work is short."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Around the imports that bring torch. It then uses the cores that were free meanwhile."""
    from hpo.runtime.threads import FreeThreads, fixed_threads, usable_cores

    free = FreeThreads(cores := usable_cores())
    gc.disable()  # torch makes many objects that live to the end
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
    import torch

    torch.set_num_threads(fixed_threads(None, cores) or free())
