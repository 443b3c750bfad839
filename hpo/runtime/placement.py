"""How many workers to start, on which devices and with how many threads.

It follows what this process may really use. Whatever is passed over is logged, with the reason.
"""

import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import psutil

from hpo.errors import InputError
from hpo.learners.base import Learner, Resources
from hpo.learners.gpus import Gpu
from hpo.runtime import cgroups
from hpo.runtime.threads import allowed_cpus, fixed_threads, usable_cores
from hpo.samplers.prior import Prior
from hpo.study.space import Params

MOST_PER_GPU = 4  # enough to fill the gaps in which one worker validates or sets up
MOST_WORKERS = 1024

LOG = logging.getLogger("hpo")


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


def place_here(
    learner: Learner, devices: Sequence[str], workers: int | None, threads: int | None = None
) -> list[Resources]:
    """`place` for this machine. With no devices named: every usable GPU, or else the CPU."""
    check_workers(workers)
    cores = usable_cores()
    threads = fixed_threads(threads, cores)
    if not (workers and threads):
        warn_of_quota()
    found = learner.devices(devices)
    gpus = {name: gpu for name, gpu in found.items() if gpu}
    sample = _sample(learner)
    need = _most(learner.gpu_bytes, sample) if gpus else None
    passed_over = _passed_over(gpus, need, devices)
    names = [name for name in found if name not in passed_over] or ["cpu"]
    # With no figure, or with room for one process only, a GPU gets one worker.
    free = {n: 0 if g.exclusive else g.free or 0 for n, g in gpus.items() if n in names}
    placed = place(names, free, need, cores, workers, threads)
    trial = 0 if set(names) <= set(free) else _most(learner.host_bytes, sample) or 0
    count = _within_memory(len(placed), workers is not None, learner.worker_bytes, trial)
    placed = place(names, free, need, cores, count, threads)
    for name in free:
        if gpus[name].exclusive and sum(each.device == name for each in placed) > 1:
            raise InputError(f"{name} admits one process at a time: give fewer --workers.")
    if workers and workers > cores and not learner.spec.runs_user_code:
        LOG.warning(f"--workers {workers} will take turns: this process may use {cores} at once.")
    return placed


def check_workers(workers: int | None) -> None:
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MOST_WORKERS):
        raise InputError(f"--workers {workers} cannot be used: give 1 to {MOST_WORKERS:,}.")


def warn_of_quota() -> None:
    if (quota := cgroups.cpu_quota()) and (cores := usable_cores()) < len(allowed_cpus()):
        LOG.warning(
            f"Using {cores} of {len(allowed_cpus())} cores: this process's CPU quota is {quota:g}."
        )


def usable_memory() -> cgroups.Memory:
    host = psutil.virtual_memory()
    limits = [cgroups.Memory(host.total, host.available), *cgroups.memory_limits()]
    return cgroups.Memory(min(each.total for each in limits), min(each.free for each in limits))


def _passed_over(gpus: Mapping[str, Gpu], need: int | None, named: Sequence[str]) -> set[str]:
    """The GPUs that admit no process, and those that are too full while another has room."""
    reasons = {name: "its compute mode admits no process" for name in gpus if gpus[name].prohibited}
    for name, reason in reasons.items():
        if name in named or ("cuda" in named and len(reasons) == len(gpus)):
            raise InputError(f"Cannot use {name}, as {reason}: give another --device.")
    full = {
        name: f"it has {_size(gpu.free)} free, and a worker may need {_size(need)}"
        for name, gpu in gpus.items()
        if need and gpu.free is not None and gpu.free < need and name not in reasons
    }
    if gpus.keys() - reasons.keys() - full.keys():
        reasons |= {name: reason for name, reason in full.items() if name not in named}
    for name, reason in (full | reasons).items():
        verdict = "is passed over" if name in reasons else "may run out of memory"
        LOG.warning(f"{name} {verdict}: {reason}.")
    return set(reasons)


def _within_memory(wanted: int, asked: bool, least: int, trial: int) -> int:
    """How many workers to start, when each takes `least` bytes and up to `trial` more."""
    memory = usable_memory()
    room = max(1, memory.free // (least + trial))
    facts = f"{_size(memory.free)} of memory is free, and a worker may need {_size(least + trial)}"
    if asked and wanted > 1 and wanted * least > memory.total:
        raise InputError(
            f"--workers {wanted} needs at least {_size(wanted * least)} of memory, and this "
            f"process may use {_size(memory.total)}: give {min(room, wanted - 1)} or fewer."
        )
    if not asked and room < wanted:
        LOG.warning(f"Starting {room} of {wanted} workers: {facts}.")
        return room
    if wanted * (least + trial) > memory.free:
        LOG.warning(f"Memory may run out: {facts}.")
    return wanted


def _sample(learner: Learner) -> list[Params]:
    """Configs such as the study will train."""
    if learner.spec.runs_user_code:
        return []
    prior = Prior(learner.spec)
    drawn = map(prior.params, prior.draw(200, np.random.default_rng(0)))
    return list(filter(learner.is_feasible, [learner.spec.baseline or prior.mode, *drawn]))


def _most(need: Callable[[Params], int | None], sample: Sequence[Params]) -> int | None:
    return max(filter(None, map(need, sample)), default=None)


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB"
