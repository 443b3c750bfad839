"""Training many configs in one process. On a GPU several run at once, each on its own stream."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import torch

from oneshot.config.schema import Config
from oneshot.data.data_module import DataModule, load_data
from oneshot.nn.devices import Device
from oneshot.training.allocator import keep_freed_memory
from oneshot.training.trainer import Trainer

STREAMS = 8
BURST = 10  # steps that one training queues before the next has its turn

Label = TypeVar("Label")


def train_all(
    jobs: Iterable[tuple[Label, Config]], data: Path | None, device: Device
) -> Iterator[tuple[Label, Trainer]]:
    """Each job's finished trainer, in the order in which they end."""
    keep_freed_memory()
    waiting, datasets = iter(jobs), dict[object, DataModule]()
    streams = (
        [torch.cuda.Stream(device.target) for _ in range(STREAMS)] if device.is_gpu else [None]
    )
    running: dict[int, tuple[Label, Trainer]] = {}
    while True:
        for slot, stream in enumerate(streams):
            with torch.cuda.stream(stream):
                if slot not in running and (job := next(waiting, None)):
                    label, config = job
                    key = config.data, config.image
                    datasets[key] = datasets.get(key) or load_data(config, data)
                    running[slot] = label, Trainer(config, datasets[key], device)
                if slot in running and _burst(running[slot][1]):
                    yield running.pop(slot)
                    break
        else:
            if not running:
                return


def _burst(trainer: Trainer) -> bool:
    steps = itertools.count()
    list(trainer.results(lambda: next(steps) >= BURST))
    return trainer.finished
