"""What every scheduler does: keep a trial's reports, serve the queue, and run the finalists.

Each method is a pure function of the study's state.
"""

import bisect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from hpo.samplers.base import Known
from hpo.schedulers.finalists import Finalists
from hpo.study.front import front
from hpo.study.ranking import leader
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Report, Stop, Trial
from hpo.study.winner import Winner

if TYPE_CHECKING:
    from hpo.samplers.fitted import FittedSampler

Propose = Callable[[], Trial]
"""Gives a trial of a new config: the first in the queue, or the sampler's."""
HasCheckpoint = Callable[[Trial], bool]
"""Whether the worker that asks can reach a paused trial's checkpoint."""


class Scheduler(ABC):
    def __init__(self, spec: StudySpec, worker: int = 0, known: Known | None = None) -> None:
        self.spec, self.worker, self.known = spec, worker, known
        self.finalists = Finalists(spec)

    @cached_property
    def fitted(self) -> "FittedSampler":
        """The fitted sampler, whose model a worker's proposer and scheduler share."""
        from hpo.samplers.fitted import FittedSampler  # SciPy is slow to import, for `status`

        return FittedSampler(self.spec, self.worker, self.known)

    def next_job(
        self, state: StudyState, propose: Propose, has_checkpoint: HasCheckpoint = lambda _: True
    ) -> Trial | None:
        """What a free worker should run: a waiting trial, the search's next, or a re-run."""
        rows = [*([] if state.closed else state.trials.open), *self.finalists.reruns(state)]
        job = next((trial for trial in rows if trial.state == "WAITING"), None)
        if not (job or state.closed or state.budget_spent):
            queued = state.queue and state.begun < state.target
            job = propose() if queued else self._search_job(state, propose, has_checkpoint)
        return job or self.finalists.next_rerun(state)

    def on_report(self, state: StudyState, trial: Trial, report: Report) -> Trial:
        """`trial` after the report: still running, paused, pruned, complete or failed."""
        after = self.recorded(trial, report)
        news = len(after.rungs) - len(trial.rungs)
        if after.state == "RUNNING" and after is not trial and not self._is_measured(after):
            spent = after.step != self.spec.steps and _spends_budget(state, after)
            decides = news > 0 and not after.queued
            if spent or (decides and (not after.feasible or self._falls_behind(state, after))):
                after = replace(after, state="PRUNED", stop="pruned")
        if news:
            after = replace(after, configs_at_rung=after.configs_at_rung + (state.begun,) * news)
        return replace(after, configs_at_end=state.begun) if after.finished else after

    def review(
        self, state: StudyState, trial: Trial, can_resume: bool, has_checkpoint: HasCheckpoint
    ) -> Stop | None:
        """Whether a trial that has just reached a rung is "paused" or "pruned" there.

        This may take a while, so unlike `on_report` it is asked outside any transaction.
        """
        return None

    def abandoned(self, state: StudyState) -> list[Trial]:
        """The paused trials, once it is sure that none of them will go on."""
        return []

    def prunable(self, state: StudyState) -> list[Trial]:
        """The paused trials too far behind to keep. Like `review`, this may take a while."""
        return []

    def winner(self, state: StudyState) -> Winner | None:
        """The winner, chosen afresh. `state.winner` is what this last gave."""
        return self.finalists.winner(state)

    def is_done(self, state: StudyState) -> bool:
        if not state.search_over or (state.winner and state.winner.confirmed):
            return state.search_over
        unfinished = any(rerun.open for rerun in self.finalists.reruns(state))
        return not unfinished and not self.finalists.next_rerun(state)

    def contenders(self, state: StudyState) -> set[int]:
        """The configs that may yet win, whose checkpoints hold a model."""
        best = *self.finalists.among(state.trials), leader(self.spec, state.trials), state.winner
        best += tuple(front(self.spec, state.trials) if self.spec.others else ())
        return {each.config_id for each in best if each}

    def evicted(self, state: StudyState, kept: int) -> list[Trial]:
        """The paused trials whose checkpoints go if only so many are `kept`, the best first."""
        return []

    def steps_left(self, state: StudyState) -> tuple[float, float]:
        """The steps that the search, and then the finalists, are expected still to take."""
        search, last = self.spec.search, self.spec.steps or 1
        budget = max(0, state.budget - state.spent) if state.budget else math.inf
        configs = search.finalists + (self.spec.baseline is not None)
        configs = len(self.finalists.among(state.trials)) if state.search_over else configs
        planned = configs * search.reruns * last if search.finalists else 0
        reruns = [each for each in self.finalists.reruns(state) if each.state != "LOST"]
        trained = sum(last if rerun.finished else rerun.step for rerun in reruns)
        searching = 0 if state.search_over else min(self._search_steps_left(state), budget)
        return searching, max(planned - trained, 0)

    @abstractmethod
    def _search_job(
        self, state: StudyState, propose: Propose, has_checkpoint: HasCheckpoint
    ) -> Trial | None: ...

    @abstractmethod
    def _search_steps_left(self, state: StudyState) -> float: ...

    def _falls_behind(self, state: StudyState, trial: Trial) -> bool:
        return False

    def _is_measured(self, trial: Trial) -> bool:
        """Whether the trial is a yardstick, which nothing cuts short."""
        return trial.rerun is not None or self.spec.is_known(trial)

    def _at_rung(self, trial: Trial) -> float | None:
        """The value that a rung keeps."""
        return trial.value

    def recorded(self, trial: Trial, report: Report) -> Trial:
        """`trial` with the report in it, before anything is decided."""
        metric = self.spec.metric
        if report.step is not None:
            if trial.first_step is not None and report.step <= trial.step and report.stop is None:
                return trial  # it is going over ground that an earlier attempt reported
            first = report.step if trial.first_step is None else trial.first_step
            trial = replace(trial, first_step=first, step=report.step, cost=float(report.cost))
        if report.stop == "pruned":
            if trial.stop == "paused":  # a learner stops in the same way for either
                return replace(trial, state="PAUSED")
            return replace(trial, state="PRUNED", stop=trial.stop or "pruned")
        if report.stop == "diverged":
            return replace(trial, state="FAILED", stop="diverged", value=None)
        value = next((v for v in (report.best, report.value, trial.value) if v is not None), None)
        unknown = value is None or math.isnan(value)
        if report.stop and any(map(math.isnan, report.others)):
            detail = "one of its values is nan"
            return replace(trial, state="FAILED", stop="diverged", value=None, detail=detail)
        # As under Optuna, a user's code may recover from a NaN, and an infinity is a value.
        if (unknown and report.stop) or not (self.spec.runs_user_code or math.isfinite(value or 0)):
            detail = f"its {metric.name} is {value}"
            return replace(trial, state="FAILED", stop="diverged", value=None, detail=detail)
        value, best = None if unknown else value, trial.best
        if report.step is not None:
            best = min((v for v in (best, value) if v is not None), key=metric.loss, default=None)
        others = () if any(map(math.isnan, report.others)) else report.others
        trial = replace(trial, value=value, best=best, others=others or trial.others)
        if news := max(bisect.bisect(self.spec.all_rungs, trial.step) - len(trial.rungs), 0):
            kept = metric.loss(math.inf) if unknown else self._at_rung(trial)
            trial = replace(trial, rungs=trial.rungs + (kept or 0.0,) * news)
            if self.spec.others:
                trial = replace(trial, others_at_rungs=trial.others_at_rungs + (others,) * news)
        return replace(trial, state="COMPLETE", stop=report.stop) if report.stop else trial


def _spends_budget(state: StudyState, trial: Trial) -> bool:
    if state.budget is None:
        return False
    counted = sum(t.steps_taken for t in state.trials.open if t.config_id == trial.config_id)
    return state.spent - counted + trial.steps_taken >= state.budget
