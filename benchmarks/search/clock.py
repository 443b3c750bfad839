"""The virtual clock: workers that each take one step of a recorded curve in one tick."""

import zlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from benchmarks.search.suites import references
from benchmarks.search.task import Array, Config, Task

NOISE = 0.05  # a standard deviation, in units of regret; half its variance lasts a whole training


@dataclass(frozen=True)
class Setting:
    """What every method is told."""

    task: Task
    seed: int
    budget: int
    """In steps."""
    workers: int = 1
    noisy: bool = False


class Method(Protocol):
    def ask(self) -> tuple[Hashable, Config] | None:
        """A trial for a free worker. One that was asked for before goes on from where it was."""

    def tell(self, trial: Hashable, step: int, loss: float) -> bool:
        """Whether the trial goes on. A training keeps its best state, so `loss` never rises."""


@dataclass
class Training:
    true: Array
    seen: Array
    step: int = 0


def training(setting: Setting, config: Config) -> Training:
    task = setting.task
    true = task.curves([config])[0]
    if not setting.noisy:
        return Training(true, true)
    best, median = references()[task.suite, task.name]
    digest = zlib.crc32(repr(sorted(task.active(config).items())).encode())
    luck = np.random.default_rng([setting.seed, digest]).normal(size=task.steps + 1)
    return Training(true, true + NOISE * (median - best) * (luck[0] + luck[1:]) / 2**0.5)


def simulate(method: Method, setting: Setting) -> tuple[list[float], int]:
    """After each step, the true loss where the lowest so far was reported. And the ticks taken."""
    trainings: dict[Hashable, Training] = {}
    running: list[Hashable] = []
    losses, lowest, ticks = list[float](), (np.inf, np.inf), 0
    while len(losses) < setting.budget:
        while len(running) < setting.workers and (job := method.ask()):
            trial, config = job
            if trial not in trainings:
                trainings[trial] = training(setting, config)
            running.append(trial)
        if not running:
            break
        for trial in running[: setting.budget - len(losses)]:
            run = trainings[trial]
            lowest = min(lowest, (run.seen[run.step], run.true[run.step]))
            losses.append(float(lowest[1]))
            run.step += 1
            wanted = method.tell(trial, run.step, float(run.seen[: run.step].min()))
            if not wanted or run.step == setting.task.steps:
                running.remove(trial)
        ticks += 1
    return losses, ticks
