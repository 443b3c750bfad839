"""What an objective and a command share: their devices, threads and identity."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpo.errors import InputError
from hpo.learners.base import Learner, Resources
from hpo.study.spec import StudySpec

THREAD_VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
SECRETS = "HPO_STORAGE", "HPO_DASHBOARD_PASSWORD"
VISIBLE = "CUDA_VISIBLE_DEVICES"


class CustomLearner(Learner):
    def __init__(self, spec: StudySpec, label: str) -> None:
        """`label` is what the user calls the code."""
        super().__init__(spec)
        self.label = label

    def devices(self, wanted: Sequence[str]) -> dict[str, int | None]:
        gpus = [f"cuda:{index}" for index in range(len(visible_gpus()))]
        names = [name for each in wanted for name in (each == "cuda" and gpus) or [each]]
        for name in set(names) - {"cpu", *gpus}:
            raise InputError(
                f"There is no device {name!r} here: use {' or '.join(['cpu', *gpus])}."
            )
        # The memory that the code needs is unknown, so each GPU gets one worker whatever is free.
        return {name: None if name == "cpu" else 0 for name in names or gpus or ["cpu"]}


def visible_gpus() -> list[str]:
    """What `CUDA_VISIBLE_DEVICES` must be to pick each GPU. No CUDA context is opened."""
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        present = subprocess.check_output(query, text=True, stderr=subprocess.DEVNULL).split()
    except (OSError, subprocess.CalledProcessError):
        return []
    if VISIBLE not in os.environ:
        return present
    return [each for each in os.environ[VISIBLE].split(",") if each.strip() not in ("", "-1")]


def environment(resources: Resources) -> dict[str, str]:
    """The worker's own, with its share of threads, and its GPU as the only one."""
    variables = {key: value for key, value in os.environ.items() if key not in SECRETS}
    variables |= dict.fromkeys(THREAD_VARIABLES, str(resources.threads))
    kind, _, index = resources.device.partition(":")
    if kind == "cpu" or index:  # for a plain "cuda", Ray has already chosen
        variables[VISIBLE] = visible_gpus()[int(index)] if index else ""
    return variables | {"PYTHONUNBUFFERED": "1"}


def digest(parts: Iterable[bytes | Path]) -> str:
    """A file's line endings make no difference."""
    contents = (each.read_bytes() if isinstance(each, Path) else each for each in parts)
    return hashlib.sha256(b"\0".join(contents).replace(b"\r\n", b"\n")).hexdigest()[:12]
