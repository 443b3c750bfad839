"""The surrogate behind the seam: a learner whose trainings take no time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from benchmarks.search.surrogate import Surrogate
from hpo.learners.base import Job
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.run import as_report
from hpo.study.spec import StudySpec
from hpo.study.trial import Report
from oneshot.config.formats import digest
from oneshot.config.schema import Config
from oneshot.config.shapes import cost_per_epoch
from oneshot.training import stopping
from oneshot.training.schedule import validates_after
from oneshot.training.stopping import WORST_ERROR, Result

LASTING_LUCK = 0.5  # the share of a seed's variance that stays with it for the whole training


@dataclass
class SurrogateRun:
    surrogate: Surrogate
    config: Config
    can_save: bool = False
    environment: dict[str, str | int] = field(default_factory=dict)

    def reports(self, pause: Callable[[], bool]) -> Iterator[Report]:
        return map(as_report, self._results())

    def _results(self) -> Iterator[Result]:
        config, cost = self.config, cost_per_epoch(self.config)
        generator = np.random.default_rng(int(digest(config, ""), 16))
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
            yield (last := stopping.next_result(config.training, last, epoch, error, epoch * cost))
            if last.stop:
                return

    def save(self) -> None:
        """There is no state to keep: the same config gives the same curve."""


class SurrogateLearner(SiameseLearner):
    def __init__(self, spec: StudySpec, surrogate: Surrogate) -> None:
        super().__init__(spec)
        self.surrogate = surrogate

    def start(self, job: Job) -> SurrogateRun:
        return SurrogateRun(self.surrogate, self.configs.trial(job.params, job.seed))


def expected_error(surrogate: Surrogate, config: Config) -> float:
    """After the whole training, with no luck either way."""
    compute = config.training.epochs * cost_per_epoch(config) / surrogate.unit
    return min(float(surrogate.errors(config, np.array([compute]))[0]), WORST_ERROR)
