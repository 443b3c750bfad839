"""A learner that only sleeps. Its errors follow from the config, so any result can be checked."""

import os
import random
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hpo.workers.learner import Seat
from oneshot import stopping
from oneshot.config import Config
from oneshot.files import atomic
from oneshot.schedule import validates_after
from oneshot.stopping import Result


def true_error(config: Config, epoch: int) -> float:
    return 0.1 + 0.3 * random.Random(config.digest("")).random() + 0.5 / epoch


@dataclass(frozen=True)
class Habits:
    """Hires a learner with these habits."""

    epoch_seconds: float = 0.0
    deadly_seed: int | None = None
    """The trial with this seed kills its worker."""
    raises: bool = False
    """Every trial raises."""

    def __call__(self, seat: Seat, data: Path | None) -> "TrivialLearner":
        return TrivialLearner(self, data)


@dataclass
class TrivialRun:
    habits: Habits
    config: Config
    checkpoint: Path
    epochs_done: int
    conditions: dict[str, str | int] = field(default_factory=dict)

    def results(self, pause: Callable[[], bool]) -> Iterator[Result]:
        self.conditions["resumed_at"], last = self.epochs_done, None
        if self.config.training.seed == self.habits.deadly_seed:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.habits.raises:
            raise ValueError("the learner is broken")
        for epoch in range(1, self.config.training.epochs + 1):
            if epoch > self.epochs_done:
                if pause():
                    return
                time.sleep(self.habits.epoch_seconds)
                self.epochs_done = epoch
            if validates_after(self.config, epoch):
                error = true_error(self.config, epoch)
                yield (last := stopping.judge(self.config.training, last, epoch, error, epoch))

    def save(self) -> None:
        with atomic(self.checkpoint) as draft:
            draft.write_text(str(self.epochs_done))


@dataclass
class TrivialLearner:
    habits: Habits
    data: Path | None

    def fingerprint(self, config: Config) -> str:
        return f"trivial {self.data}"

    def start(self, config: Config, checkpoint: Path) -> TrivialRun:
        done = int(checkpoint.read_text()) if checkpoint.exists() else 0
        return TrivialRun(self.habits, config, checkpoint, done)

    def tidy(self) -> None:
        """It holds no memory."""
