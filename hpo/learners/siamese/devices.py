"""The devices that a Siamese study may train on."""

from collections.abc import Sequence

from hpo.learners.gpus import Gpu, listed_gpus
from oneshot.nn.devices import HOST, find_device
from oneshot.nn.gpus import gpu_names, warn_of_unusable_gpus


def study_devices(wanted: Sequence[str]) -> dict[str, Gpu | None]:
    """As `Learner.devices`. It opens no CUDA context, which would take memory from the workers."""
    gpus = gpu_names() if not wanted or "cuda" in wanted else []
    names = [name for each in wanted for name in (each == "cuda" and gpus) or [each]]
    found = [find_device(name) for name in names or gpus or [HOST]]
    if not wanted or "cuda" in wanted:
        warn_of_unusable_gpus()
    listed = listed_gpus() if any(device.is_gpu for device in found) else {}
    return {str(each): listed.get(each.uuid, Gpu()) if each.is_gpu else None for each in found}
