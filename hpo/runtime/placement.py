"""How many workers to start, and on which devices."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from hpo.learners.base import Learner, Resources
from hpo.samplers.prior import Prior

MOST_PER_GPU = 4  # enough to fill the gaps in which one worker validates or sets up


def place(
    devices: Sequence[str],
    free: Mapping[str, int],
    need: int | None,
    cores: int,
    workers: int | None,
) -> list[Resources]:
    """Resources for `workers`, or by default for as many as the devices have room for.

    `free` holds each GPU's free bytes and `need` is one worker's; any other device is the CPU.
    """
    gpus = [device for device in devices if device in free]
    room = {
        gpu: max(1, min(free[gpu] // need if need else 1, MOST_PER_GPU, cores // len(gpus)))
        for gpu in gpus
    }
    spare = max(1, cores - sum(room.values()))
    room = {device: room.get(device, spare) for device in devices}
    # Each device in turn while it has room; more workers than that go round again.
    turns = [d for turn in range(max(room.values())) for d in room if turn < room[d]]
    chosen = [turns[index % len(turns)] for index in range(workers or len(turns))]
    on_cpu = sum(device not in free for device in chosen)
    threads = max(1, (cores - (len(chosen) - on_cpu)) // max(1, on_cpu))
    if not need:  # a user's code may prepare its data on the CPU, so it gets its share of that too
        return [Resources(device, max(1, cores // len(chosen))) for device in chosen]
    return [Resources(device, 1 if device in free else threads) for device in chosen]


def place_here(learner: Learner, devices: Sequence[str], workers: int | None) -> list[Resources]:
    """`place` for this machine. With no devices named: every GPU, or else the CPU."""
    found = learner.devices(devices)
    free = {name: room for name, room in found.items() if room is not None}
    return place(list(found), free, _gpu_bytes(learner) if free else None, usable_cores(), workers)


def _gpu_bytes(learner: Learner) -> int | None:
    """The most that any of a sample of the study's configs needs."""
    if learner.spec.isolated:
        return None
    prior = Prior(learner.spec)
    drawn = map(prior.params, prior.draw(200, np.random.default_rng(0)))
    sample = filter(learner.is_feasible, [learner.spec.baseline or prior.mode, *drawn])
    return max(filter(None, map(learner.gpu_bytes, sample)), default=None)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
