"""Two searches that need no tool."""

from collections.abc import Hashable

import numpy as np

from benchmarks.search.clock import Setting
from benchmarks.search.task import FIRST_RUNG, Config


class Random:
    def __init__(self, setting: Setting) -> None:
        self.task, self.generator = setting.task, np.random.default_rng(setting.seed)
        self.configs: dict[Hashable, Config] = {}

    def ask(self) -> tuple[Hashable, Config] | None:
        trial = len(self.configs)
        self.configs[trial] = self.task.config(self.generator.random(len(self.task.parameters)))
        return trial, self.configs[trial]

    def tell(self, trial: Hashable, step: int, loss: float) -> bool:
        return True


class TwoSteps(Random):
    """Half the budget gives random configs two steps each, and the rest finishes the best."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.count = setting.budget // 2 // FIRST_RUNG
        self.paused: dict[Hashable, float] = {}

    def ask(self) -> tuple[Hashable, Config] | None:
        if len(self.configs) < self.count or not self.paused:
            return super().ask()
        del self.paused[trial := min(self.paused, key=self.paused.__getitem__)]
        return trial, self.configs[trial]

    def tell(self, trial: Hashable, step: int, loss: float) -> bool:
        if step == FIRST_RUNG:
            self.paused[trial] = loss
        return step != FIRST_RUNG
