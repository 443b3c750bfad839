"""A study's state at one moment, and what follows from it for a worker with nothing to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from hpo.search.finalists import Winner, choose_winner, finalists, missing_reruns
from hpo.search.ladder import expected_epochs
from hpo.search.trial import Trial
from hpo.study import Study

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class Agenda:
    study: Study
    trials: Sequence[Trial]
    reruns: Sequence[Trial]
    target: int
    closed: bool = False
    """The search was ended short of its target, to leave the finalists time."""

    @cached_property
    def begun(self) -> int:
        """Configurations that have a row. Each ends as exactly one finished trial."""
        return 1 + max((trial.ordinal for trial in self.trials), default=-1)

    @cached_property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.finished]

    @property
    def search_over(self) -> bool:
        return self.closed or len(self.finished) >= self.target

    @property
    def wants_new_trial(self) -> bool:
        return not self.closed and self.begun < self.target

    def waiting(self) -> Trial | None:
        """A trial that was handed back or is to be retried."""
        rows = [*([] if self.closed else self.trials), *self._wanted_reruns()]
        return next((trial for trial in rows if trial.state == "WAITING"), None)

    def held(self, by: Callable[[str | None], bool]) -> list[Trial]:
        """The running trials and re-runs of the workers that `by` accepts."""
        rows = [*self.trials, *self.reruns]
        return [trial for trial in rows if trial.state == "RUNNING" and by(trial.worker)]

    def new_rerun(self) -> Trial | None:
        return next(iter(missing_reruns(self.study, self._finalists, self.reruns)), None)

    @property
    def done(self) -> bool:
        unfinished = any(rerun.open for rerun in self._wanted_reruns())
        return self.search_over and not unfinished and self.new_rerun() is None

    @property
    def winner(self) -> Winner | None:
        return choose_winner(self.study, self.trials, self.reruns, self.search_over)

    def epochs_left(self) -> tuple[float, float]:
        """The epochs that the search, and then the finalists, are expected still to take."""
        search = self.study.search
        trials = 0 if self.search_over else self.target - len(self.finished)
        seats = len(self._finalists) if self.search_over else search.finalists + 1
        planned = seats * search.reruns * self.study.trial_epochs if search.finalists else 0
        trained = sum(
            self.study.trial_epochs if rerun.finished else rerun.epochs
            for rerun in self._wanted_reruns()
            if rerun.state != "FAIL"
        )
        return trials * expected_epochs(self.study), planned - trained

    @cached_property
    def _finalists(self) -> list[Trial]:
        """The default is sure of its place, so its re-runs fill the wait for the last trials."""
        chosen = finalists(self.study, self.trials)
        return chosen if self.search_over else [trial for trial in chosen if trial.ordinal == 0]

    def _wanted_reruns(self) -> list[Trial]:
        wanted = {trial.ordinal for trial in self._finalists}
        return [rerun for rerun in self.reruns if rerun.ordinal in wanted]


def after_crash(trial: Trial, cause: str) -> list[Trial]:
    """What a lost attempt's row becomes, and then the row of its retry if it has one."""
    if trial.attempt >= MAX_ATTEMPTS:
        detail = f"lost {trial.attempt} times, last because {cause}"
        return [trial.but(state="PRUNED", stop="given up", error=1.0, detail=detail)]
    retry = trial.but(number=-1, state="WAITING", worker=None, attempt=trial.attempt + 1)
    return [trial.but(state="FAIL", stop="lost", detail=cause), retry]
