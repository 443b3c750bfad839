"""How many workers to start, and on which devices."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from hpo.search.prior import Prior
from hpo.study import Study
from hpo.workers.learner import Seat
from oneshot.shapes import training_bytes

MOST_PER_GPU = 4  # enough to fill the gaps in which one worker validates or sets up
PROCESS_BYTES = 1_500_000_000  # a CUDA context, cuDNN's workspace and the data


def place(
    devices: Sequence[str], free: Mapping[str, int], need: int, cores: int, workers: int | None
) -> list[Seat]:
    """Seats for `workers`, or by default for as many as the devices have room for.

    `free` holds each GPU's free bytes and `need` is one worker's; any other device is the CPU.
    """
    gpus = [device for device in devices if device in free]
    room = {gpu: max(1, min(free[gpu] // need, MOST_PER_GPU, cores // len(gpus))) for gpu in gpus}
    spare = max(1, cores - sum(room.values()))
    room = {device: room.get(device, spare) for device in devices}
    # Each device in turn while it has room; more workers than that go round again.
    turns = [d for turn in range(max(room.values())) for d in room if turn < room[d]]
    chosen = [turns[index % len(turns)] for index in range(workers or len(turns))]
    on_cpu = sum(device not in free for device in chosen)
    threads = max(1, (cores - (len(chosen) - on_cpu)) // max(1, on_cpu))
    return [Seat(device, 1 if device in free else threads) for device in chosen]


def seats_here(study: Study, devices: Sequence[str], workers: int | None) -> list[Seat]:
    """`place` for this machine. With no devices named: every GPU, or else the CPU."""
    from oneshot.devices import HOST, find_device, gpu_names

    every_gpu = [
        name for device in devices for name in (device == "cuda" and gpu_names()) or [device]
    ]
    found = [find_device(name) for name in every_gpu or gpu_names() or [HOST]]
    free = {str(device): device.free_memory() for device in found if device.is_gpu}
    need = worker_bytes(study) if free else 0
    return place([str(device) for device in found], free, need, usable_cores(), workers)


def worker_bytes(study: Study) -> int:
    """The memory for the largest of a sample of the study's networks."""
    prior = Prior(study)
    sample = [study.default_params, *map(prior.params, prior.draw(200, np.random.default_rng(0)))]
    configs = [study.trial_config(params, 0) for params in sample if study.admits(params)]
    return PROCESS_BYTES + max(map(training_bytes, configs))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
