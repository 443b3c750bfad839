"""A study at one moment. Samplers and schedulers decide from this alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hpo.study.trial import Trial
from hpo.study.winner import Winner


@dataclass(frozen=True)
class StudyState:
    trials: Sequence[Trial]
    reruns: Sequence[Trial]
    """The finalists' runs on fresh seeds."""
    target: int
    closed: bool = False
    """The search was ended short of its target, to leave the finalists time."""
    stops: int = 0
    """Counts `hpo stop`s. A worker leaves when it is no longer what it was at its start."""
    winner: Winner | None = None
    """As it was chosen when a trial last ended."""

    @cached_property
    def begun(self) -> int:
        """Configs that have a row. Each ends as exactly one finished trial."""
        return 1 + max((trial.config_id for trial in self.trials), default=-1)

    @cached_property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.finished]

    @property
    def rows(self) -> list[Trial]:
        return [*self.trials, *self.reruns]

    @property
    def search_over(self) -> bool:
        return self.closed or len(self.finished) >= self.target

    def running(self, worker: str | None = None) -> list[Trial]:
        """The trials and re-runs that this worker, or any, has in hand."""
        return [t for t in self.rows if t.state == "RUNNING" and worker in (None, t.worker)]
