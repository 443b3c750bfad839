"""The surrogate behind the seam: a learner whose trainings take no time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.search.surrogate import Surrogate
from oneshot import stopping
from oneshot.config import Config
from oneshot.schedule import validates_after
from oneshot.shapes import cost_per_epoch
from oneshot.stopping import WORST_ERROR, Result

LASTING_LUCK = 0.5  # the share of a seed's variance that stays with it for the whole training


@dataclass
class SurrogateRun:
    surrogate: Surrogate
    config: Config
    conditions: dict[str, str | int] = field(default_factory=dict)

    def results(self, pause: Callable[[], bool]) -> Iterator[Result]:
        config, cost = self.config, cost_per_epoch(self.config)
        generator = np.random.default_rng(int(config.digest(""), 16))
        if generator.random() < self.surrogate.chance_of_diverging(config):
            yield stopping.diverged(None, 1, cost)
            return
        epochs = [e for e in range(1, config.training.epochs + 1) if validates_after(config, e)]
        compute = np.array(epochs) * cost / self.surrogate.unit
        luck = LASTING_LUCK**0.5 * generator.normal()
        luck += (1 - LASTING_LUCK) ** 0.5 * generator.normal(size=len(epochs))
        errors = self.surrogate.errors(config, compute)
        errors *= np.exp(luck * self.surrogate.seed_noise(compute))
        last = None
        for epoch, error in zip(epochs, errors.clip(0, 1).tolist(), strict=True):
            yield (last := stopping.judge(config.training, last, epoch, error, epoch * cost))
            if last.stop:
                return

    def save(self) -> None:
        """There is no state to keep: the same config gives the same curve."""


@dataclass
class SurrogateLearner:
    surrogate: Surrogate

    def fingerprint(self, config: Config) -> str:
        return "surrogate"

    def start(self, config: Config, checkpoint: Path) -> SurrogateRun:
        return SurrogateRun(self.surrogate, config)

    def tidy(self) -> None:
        """It holds no memory."""

    def expected_error(self, config: Config) -> float:
        """After the whole training, with no luck either way."""
        compute = config.training.epochs * cost_per_epoch(config) / self.surrogate.unit
        error = float(self.surrogate.errors(config, np.array([compute]))[0])
        return min(error, WORST_ERROR)
