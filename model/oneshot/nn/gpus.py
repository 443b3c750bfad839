"""Which GPUs torch can use. Nothing here opens a context on one."""

import logging
import re
from functools import cache

import torch

LOG = logging.getLogger("oneshot")


@cache
def gpu_names() -> tuple[str, ...]:
    """The usable GPUs. Torch warns of a driver that is too old, and this of a card that is."""
    names = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        if _has_kernels(*torch.cuda.get_device_capability(index)):
            names.append(f"cuda:{index}")
        else:
            LOG.warning(f"Passing over cuda:{index}: install a torch that has kernels for it.")
    return tuple(names)


def _has_kernels(major: int, minor: int) -> bool:
    """Whether torch has machine code for this generation, or PTX. ROCm lists neither."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        (int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major)
        for kind, a, b in built
    )
