"""What NVIDIA's driver says of its GPUs. Asking this way opens no CUDA context on any of them."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

QUERY = "nvidia-smi", "--query-gpu=uuid,memory.free,compute_mode", "--format=csv,noheader,nounits"
QUERY_SECONDS = 30.0  # it never returns if a GPU has hung


@dataclass(frozen=True)
class Gpu:
    free: int | None = None
    """Bytes, if the driver knows them."""
    exclusive: bool = False
    """It admits one process at a time."""
    prohibited: bool = False
    """It admits none."""


def chosen_devices(wanted: Sequence[str], gpus: Sequence[str]) -> list[str]:
    """`wanted`, with "cuda" as all of `gpus`. By default, those or else the CPU."""
    names = [name for each in wanted for name in (gpus if each == "cuda" and gpus else [each])]
    return names or list(gpus) or ["cpu"]


def listed_gpus() -> dict[str, Gpu]:
    """The GPUs by UUID, in the driver's order, whatever `CUDA_VISIBLE_DEVICES` says."""
    try:
        text = subprocess.check_output(
            QUERY, text=True, stderr=subprocess.DEVNULL, timeout=QUERY_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return {}
    found = {}
    for line in filter(str.strip, text.splitlines()):
        uuid, mebibytes, mode, *_ = (each.strip() for each in f"{line},,".split(","))
        free = int(mebibytes) << 20 if mebibytes.isdecimal() else None
        found[uuid] = Gpu(free, mode.startswith("Exclusive"), mode == "Prohibited")
    return found
