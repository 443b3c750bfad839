"""How many workers to start, on which devices and with how many threads.

It follows what this process may really use. Whatever is passed over is logged, with the reason.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil

from hpo.errors import InputError
from hpo.gpus import Gpu
from hpo.learners.base import Learner, Resources
from hpo.runtime.machine.threads import allowed_cpus, fixed_threads, free_threads, usable_cores
from hpo.samplers.prior import Prior

MOST_PER_GPU = 4  # enough to fill the gaps in which one worker validates or sets up
GPU_PROCESS_BYTES = 1_500_000_000  # a CUDA context, cuDNN's workspace and the data
MOST_WORKERS = 1024
CGROUPS, OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

LOG = logging.getLogger("hpo")


@dataclass(frozen=True)
class Placement:
    """What a user asked of the workers. With `ray`, they are actors on that cluster."""

    workers: int | None = None
    threads: int | None = None
    devices: Sequence[str] = ()
    ray: str | None = None
    gpus_per_worker: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.devices, str):
            object.__setattr__(self, "devices", [self.devices])
        if (workers := self.workers) not in (None, *range(1, MOST_WORKERS + 1)):
            raise InputError(f"--workers {workers} cannot be used: give 1 to {MOST_WORKERS:,}.")
        if self.devices if self.ray else self.gpus_per_worker is not None:
            raise InputError("--device is for this machine, --gpus-per-worker for --ray: drop one.")


def place(
    devices: Sequence[str],
    free: Mapping[str, int],
    need: int | None,
    cores: int,
    workers: int | None,
    threads: int | None = None,
) -> list[Resources]:
    """Resources for `workers`, or by default for as many as the devices have room for.

    `free` holds each GPU's free bytes and `need` is one worker's; any other device is the CPU.
    With no `threads`, the workers share out the cores.
    """
    gpus, seats = [device for device in devices if device in free], cores // (threads or 1)
    room = {
        gpu: max(1, min(free[gpu] // need if need else 1, MOST_PER_GPU, seats // len(gpus)))
        for gpu in gpus
    }
    spare = max(1, seats - sum(room.values()))
    room = {device: room.get(device, spare) for device in devices}
    # Each device in turn while it has room; more workers than that go round again.
    turns = [d for turn in range(max(room.values())) for d in room if turn < room[d]]
    chosen = [turns[index % len(turns)] for index in range(workers or len(turns))]
    if threads:
        return [Resources(device, threads) for device in chosen]
    on_cpu = sum(device not in free for device in chosen)
    share = max(1, (cores - (len(chosen) - on_cpu)) // max(1, on_cpu))
    if not need:  # a user's code may prepare its data on the CPU, so it gets its share of that too
        return [Resources(device, max(1, cores // len(chosen)), True) for device in chosen]
    return [Resources(device, 1 if device in free else share, True) for device in chosen]


def place_here(learner: Learner, placement: Placement) -> list[Resources]:
    """Each worker's resources on this machine: by default every usable GPU, or else the CPU."""
    workers, devices, cores = placement.workers, placement.devices, usable_cores()
    threads = fixed_threads(placement.threads, cores)
    if not (workers and threads) and cores < len(allowed_cpus()):
        LOG.warning(f"Using {cores} of {len(allowed_cpus())} cores, under a CPU quota.")
    found = learner.devices(devices)
    gpus = {name: gpu for name, gpu in found.items() if gpu}
    most = _most_bytes(learner)
    need = GPU_PROCESS_BYTES + most if gpus and most else None
    passed_over = _passed_over(gpus, need, devices)
    names = [name for name in found if name not in passed_over] or ["cpu"]
    # With no figure, or with room for one process only, a GPU gets one worker.
    free = {n: 0 if g.exclusive else g.free or 0 for n, g in gpus.items() if n in names}
    placed = place(names, free, need, cores, workers, threads)
    trial = 0 if set(names) <= set(free) else most
    count = _within_memory(len(placed), workers is not None, learner.worker_bytes, trial)
    placed = place(names, free, need, cores, count, threads)
    for name in free:
        if gpus[name].exclusive and sum(each.device == name for each in placed) > 1:
            raise InputError(f"{name} admits one process at a time: give fewer --workers.")
    if workers and workers > cores and not learner.spec.runs_user_code:
        LOG.warning(f"--workers {workers} will take turns: this process may use {cores} at once.")
    return placed


def free_resources(resources: Resources) -> Resources:
    """A worker's resources for now: if they are flexible, with threads for the free cores."""
    threads = resources.threads
    return replace(resources, threads=free_threads(threads) if resources.flexible else threads)


def usable_memory() -> tuple[int, int]:
    """The bytes in all, and those that are free, within any limit of a control group."""
    host = psutil.virtual_memory()
    limits = [host.total]
    with suppress(OSError):
        group = Path(OWN_CGROUP.read_text(encoding="utf-8").partition("0::/")[2].strip())
        files = [CGROUPS / each / "memory.max" for each in (group, *group.parents)]
        texts = [each.read_text(encoding="utf-8").strip() for each in files if each.exists()]
        limits += map(int, filter(str.isdecimal, texts))
    return min(limits), min(host.available, min(limits) - psutil.Process().memory_info().rss)


def _passed_over(gpus: Mapping[str, Gpu], need: int | None, named: Sequence[str]) -> set[str]:
    """The GPUs that admit no process, and those that are too full while another has room."""
    barred = {name for name, gpu in gpus.items() if gpu.prohibited}
    if barred & set(named) or ("cuda" in named and barred == gpus.keys()):
        raise InputError(f"Cannot use {min(barred)}, as it admits no process: name another GPU.")
    known = {name: gpu.free for name, gpu in gpus.items() if gpu.free is not None}
    short = barred | {name for name, free in known.items() if free < (need or 0)}
    passed = barred if short == gpus.keys() else short - set(named)
    for name in sorted(short):
        verdict = "is passed over" if name in passed else "may run out of memory"
        full = f"it has {_size(known.get(name, 0))} free, and a worker may need {_size(need or 0)}"
        LOG.warning(f"{name} {verdict}: {'it admits no process' if name in barred else full}.")
    return passed


def _within_memory(wanted: int, asked: bool, least: int, trial: int) -> int:
    """How many workers to start, when each takes `least` bytes and up to `trial` more."""
    total, free = usable_memory()
    room = max(1, free // (least + trial))
    if asked and wanted > max(1, total // least):
        raise InputError(f"--workers {wanted} cannot fit in {_size(total)}: give {room} or fewer.")
    if wanted * (least + trial) > free:
        verdict = "Memory may run out" if asked else f"Starting {room} of {wanted} workers"
        LOG.warning(f"{verdict}: {_size(free)} is free, and one may need {_size(least + trial)}.")
    return wanted if asked else min(wanted, room)


def _most_bytes(learner: Learner) -> int:
    """The most memory that configs such as the study's take to train, or 0 if it is not known."""
    if learner.spec.runs_user_code:
        return 0
    prior = Prior(learner.spec)
    drawn = map(prior.params, prior.draw(200, np.random.default_rng(0)))
    sample = filter(learner.is_feasible, [learner.spec.baseline or prior.mode, *drawn])
    return max(filter(None, map(learner.training_bytes, sample)), default=0)


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB"
