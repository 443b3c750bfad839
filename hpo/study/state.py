"""A study at one moment. Samplers and schedulers decide from this alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import InstanceOf

from hpo.study.spec import MAX_TRIALS
from hpo.study.trial import Queued, Trial
from hpo.study.trials import Trials
from hpo.study.winner import Winner


@dataclass(frozen=True)
class StudyState:
    trials: InstanceOf[Trials]
    reruns: InstanceOf[Trials]
    """The finalists' runs on fresh seeds."""
    target: int
    closed: bool = False
    """The search was ended short of its target, to leave the finalists time."""
    stops: int = 0
    """Counts `hpo stop`s. A worker leaves when it is no longer what it was at its start."""
    budget: int | None = None
    """The most steps that the trials may take together."""
    trial_timeout: float | None = None
    winner: Winner | None = None
    """As it was chosen when a trial last ended, or reached a rung."""
    horizon: int | None = None
    """Under a time limit: the steps that the trials are expected to have taken by then."""
    queue: Sequence[Queued] = ()

    @property
    def begun(self) -> int:
        """Configs that have a row. Each ends as exactly one finished trial."""
        return self.trials.begun

    @cached_property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.finished]

    @cached_property
    def paused(self) -> list[Trial]:
        return [trial for trial in self.trials.open if trial.paused]

    @property
    def tried(self) -> int:
        """Configs that have been trained, however briefly. One that is resumed stays counted."""
        return self.trials.finished + sum(bool(t.configs_at_rung) for t in self.trials.open)

    @property
    def unlimited(self) -> bool:
        """Whether only a budget or the time ends it."""
        return self.target == MAX_TRIALS

    @property
    def rows(self) -> list[Trial]:
        return [*self.trials, *self.reruns]

    @property
    def search_over(self) -> bool:
        spent = self.budget_spent and not self.trials.open
        return self.closed or spent or self.trials.finished >= self.target

    @property
    def spent(self) -> int:
        return self.trials.spent

    @property
    def budget_spent(self) -> bool:
        return self.budget is not None and self.spent >= self.budget

    def with_trial(self, trial: Trial) -> "StudyState":
        """The state with `trial` in place of the row of its number, or as a new row."""
        if trial.rerun is None:
            queue = [each for each in self.queue if each.number != trial.number]
            return replace(self, trials=self.trials.with_rows([trial]), queue=queue)
        return replace(self, reruns=self.reruns.with_rows([trial]))

    def with_room_for_queue(self) -> "StudyState":
        """The state with a target that holds every queued config."""
        return replace(self, target=min(max(self.target, self.begun + len(self.queue)), MAX_TRIALS))

    def running(self, worker: str | None = None) -> list[Trial]:
        """The trials and re-runs that this worker, or any, has in hand."""
        rows = *self.trials.open, *self.reruns.open
        return [t for t in rows if t.state == "RUNNING" and worker in (None, t.worker)]
