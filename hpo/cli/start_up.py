"""Starting quickly, for commands whose own work is short."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Around the imports that bring torch. It then uses the cores that were free meanwhile."""
    from hpo.runtime.threads import FreeThreads, fixed_threads, usable_cores

    free = FreeThreads(cores := usable_cores())
    first = "torch" not in sys.modules
    gc.disable()  # torch makes many objects that live to the end
    try:
        yield
    finally:
        if first:  # later there may be objects that must be collected at exit
            gc.freeze()
        gc.enable()
    import torch

    torch.set_num_threads(fixed_threads(None, cores) or free())
