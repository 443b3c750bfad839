"""Which GPUs torch can use, and why it cannot use the others."""

import logging
import re
import warnings
from functools import cache

import torch

LOG = logging.getLogger("oneshot")


def gpu_names() -> list[str]:
    """Those that torch can use."""
    return [name for name, obstacle in _gpus().items() if obstacle is None]


def unusable_gpus() -> dict[str, str]:
    """The driver's other GPUs, each with the reason and the fix."""
    return {name: obstacle for name, obstacle in _gpus().items() if obstacle}


def warn_of_unusable_gpus() -> None:
    """Once in a process."""
    unusable = unusable_gpus()
    for obstacle in dict.fromkeys(unusable.values()):
        names = ", ".join(name for name in unusable if unusable[name] == obstacle)
        _warn_once(f"Passing over {names}, as {obstacle}.")


def _gpus() -> dict[str, str | None]:
    """Torch counts GPUs through NVML, which lists those that CUDA cannot use too."""
    with warnings.catch_warnings(action="ignore"):  # torch says the same, at length
        return {f"cuda:{index}": _obstacle(index) for index in range(torch.cuda.device_count())}


def _obstacle(index: int) -> str | None:
    """None of these calls opens a context on the GPU."""
    if not torch.cuda.is_available():
        return (
            f"CUDA {torch.version.cuda} does not start with this NVIDIA driver: update the driver, "
            "or install a build of torch for an older CUDA"
        )
    try:
        major, minor = torch.cuda.get_device_capability(index)
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).partition("\n")[0]
        return f"CUDA cannot open it ({cause}): see what `nvidia-smi` says"
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code serves the rest of its generation, and PTX every later one. ROCm lists neither.
    if built and not any(
        (int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major)
        for kind, a, b in built
    ):
        return (
            f"torch {torch.__version__} has no kernels for compute capability {major}.{minor}: "
            "install a build of torch that has"
        )
    return None


@cache
def _warn_once(message: str) -> None:
    LOG.warning(message)
