"""For tools that ask for a config at a length, and have no word for resuming."""

from collections.abc import Hashable
from typing import Any

from benchmarks.search.clock import Setting
from benchmarks.search.task import Config

MOST_ASKS = 1000


class AskedLengths:
    """A config that is asked for again pays only for its new steps."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.losses: dict[Hashable, list[float]] = {}
        self.waiting: dict[Hashable, list[tuple[Any, int]]] = {}

    def request(self) -> tuple[Any, Config, int] | None:
        """The tool's own name for a job, its config, and its last step."""
        raise NotImplementedError

    def answer(self, job: Any, step: int, loss: float) -> None:
        raise NotImplementedError

    def ask(self) -> tuple[Hashable, Config] | None:
        for _ in range(MOST_ASKS):
            if (request := self.request()) is None:
                continue
            job, config, step = request
            trial = tuple(self.setting.task.active(config).items())
            if step <= len(losses := self.losses.setdefault(trial, [])):
                self.answer(job, step, losses[step - 1])
                continue
            self.waiting.setdefault(trial, []).append((job, step))
            if len(self.waiting[trial]) == 1:  # else another worker has it in hand
                return trial, config
        return None

    def tell(self, trial: Hashable, step: int, loss: float) -> bool:
        self.losses[trial].append(loss)
        for job, wanted in self.waiting[trial]:
            if wanted == step:
                self.answer(job, step, loss)
        self.waiting[trial] = [each for each in self.waiting[trial] if each[1] > step]
        return bool(self.waiting[trial])
