"""A study at one moment. Samplers and schedulers decide from this alone."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hpo.study.spec import MAX_TRIALS
from hpo.study.trial import Queued, Trial
from hpo.study.winner import Winner


@dataclass(frozen=True)
class StudyState:
    trials: Sequence[Trial]
    """In the order of their numbers."""
    reruns: Sequence[Trial]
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

    @cached_property
    def begun(self) -> int:
        """Configs that have a row. Each ends as exactly one finished trial."""
        return 1 + max((trial.config_id for trial in self.trials), default=-1)

    @cached_property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.finished]

    @cached_property
    def paused(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.paused]

    @property
    def tried(self) -> int:
        """Configs that have been trained, however briefly. One that is resumed stays counted."""
        return sum(t.finished or (t.open and bool(t.configs_at_rung)) for t in self.trials)

    @property
    def unlimited(self) -> bool:
        """Whether only a budget or the time ends it."""
        return self.target == MAX_TRIALS

    @property
    def rows(self) -> list[Trial]:
        return [*self.trials, *self.reruns]

    @property
    def search_over(self) -> bool:
        spent = self.budget_spent and not any(trial.open for trial in self.trials)
        return self.closed or spent or (len(self.finished) >= self.target and not self.queue)

    @cached_property
    def steps_taken(self) -> dict[int, int]:
        """Each config's steps."""
        return {t.config_id: t.steps_taken for t in self.trials if t.state != "LOST"}

    @cached_property
    def spent(self) -> int:
        return sum(self.steps_taken.values())

    @property
    def budget_spent(self) -> bool:
        return self.budget is not None and self.spent >= self.budget

    def with_trial(self, trial: Trial) -> "StudyState":
        """The state with `trial` in place of the row of its number, or as a new row."""
        changed = list(self.trials if trial.rerun is None else self.reruns)
        index = bisect.bisect_left(changed, trial.number, key=lambda each: each.number)
        known = index < len(changed) and changed[index].number == trial.number
        changed[index : index + known] = [trial]
        if trial.rerun is None:
            queue = [each for each in self.queue if each.number != trial.number]
            return replace(self, trials=changed, queue=queue)
        return replace(self, reruns=changed)

    def running(self, worker: str | None = None) -> list[Trial]:
        """The trials and re-runs that this worker, or any, has in hand."""
        return [t for t in self.rows if t.state == "RUNNING" and worker in (None, t.worker)]
