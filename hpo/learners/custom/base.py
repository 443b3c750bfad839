"""What an objective and a command share: their devices, threads and identity."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpo.errors import InputError
from hpo.gpus import Gpu, chosen_devices, listed_gpus
from hpo.learners.base import Learner, Resources
from hpo.study.spec import StudySpec

THREAD_VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
SECRETS = "HPO_STORAGE", "HPO_DASHBOARD_PASSWORD"
VISIBLE = "CUDA_VISIBLE_DEVICES"


class CustomLearner(Learner):
    worker_bytes = 200 * 10**6  # and the process that runs the code

    def __init__(self, spec: StudySpec, label: str) -> None:
        """`label` is what the user calls the code."""
        super().__init__(spec)
        self.label = label

    def devices(self, wanted: Sequence[str]) -> dict[str, Gpu | None]:
        gpus = {f"cuda:{index}": gpu for index, gpu in enumerate(visible_gpus().values())}
        names = chosen_devices(wanted, list(gpus))
        for name in set(names) - {"cpu", *gpus}:
            raise InputError(
                f"There is no device {name!r} here: use {' or '.join(['cpu', *gpus])}."
            )
        return {name: gpus.get(name) for name in names}


def visible_gpus() -> dict[str, Gpu]:
    """The GPUs, by what `CUDA_VISIBLE_DEVICES` must be to pick each."""
    present = listed_gpus()
    if not present or VISIBLE not in os.environ:
        return present
    # CUDA reads no further than the first entry that names no GPU.
    entries = itertools.takewhile(
        lambda each: each.startswith(("GPU-", "MIG-")) or each.isdecimal(),
        map(str.strip, os.environ[VISIBLE].split(",")),
    )
    return {each: present.get(each, Gpu()) for each in entries}


def environment(resources: Resources) -> dict[str, str]:
    """The worker's variables, with its share of threads, and its GPU as the only one."""
    variables = {key: value for key, value in os.environ.items() if key not in SECRETS}
    variables |= dict.fromkeys(THREAD_VARIABLES, str(resources.threads))
    kind, _, index = resources.device.partition(":")
    if kind == "cpu" or index:  # for a plain "cuda", Ray has already chosen
        variables[VISIBLE] = list(visible_gpus())[int(index)] if index else ""
    return variables | {"PYTHONUNBUFFERED": "1"}


def digest(parts: Iterable[bytes | Path]) -> str:
    """A short hash of the parts, to which line endings make no difference."""
    contents = (each.read_bytes() if isinstance(each, Path) else each for each in parts)
    return hashlib.sha256(b"\0".join(contents).replace(b"\r\n", b"\n")).hexdigest()[:12]
