"""Asynchronous successive halving: at each rung a trial goes on, or is pruned for good."""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import replace

from hpo.schedulers.finalists import choose_winner, finalists, missing_reruns
from hpo.schedulers.pruners import PRUNERS, Rung
from hpo.study.ranking import ranked
from hpo.study.spec import AUTOMATIC_RUNGS, StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Report, Trial
from hpo.study.winner import Winner


class HalvingScheduler:
    def __init__(self, spec: StudySpec) -> None:
        self.spec, self.pruner = spec, PRUNERS[spec.search.pruner](spec.search)

    def next_job(self, state: StudyState, propose: Callable[[], Trial]) -> Trial | None:
        """A trial that is waiting, else a new one, else a finalist's re-run."""
        chosen = self._finalists(state)
        rows = [*([] if state.closed else state.trials), *_reruns_of(chosen, state)]
        if waiting := next((trial for trial in rows if trial.state == "WAITING"), None):
            return waiting
        if not state.closed and state.begun < state.target and not state.budget_spent:
            return propose()
        return next(iter(missing_reruns(self.spec, chosen, state.reruns)), None)

    def on_report(self, state: StudyState, trial: Trial, report: Report) -> Trial:
        if report.step is not None:
            if trial.first_step is not None and report.step <= trial.step and report.stop is None:
                return trial  # a retry is going over ground that an earlier attempt reported
            first = report.step if trial.first_step is None else trial.first_step
            trial = replace(trial, first_step=first, step=report.step, cost=float(report.cost))
        value = next((v for v in (report.best, report.value, trial.value) if v is not None), None)
        if report.stop == "pruned":
            return replace(trial, state="PRUNED", stop="pruned")
        if report.stop == "diverged":
            return replace(trial, state="FAILED", stop="diverged", value=None)
        if value is None or not math.isfinite(value):
            detail = f"its {self.spec.metric.name} is {value}"
            return replace(trial, state="FAILED", stop="diverged", value=None, detail=detail)
        rungs = AUTOMATIC_RUNGS if self.spec.search.rungs is None else self.spec.rungs
        new = bisect.bisect(rungs, trial.step) - len(trial.rungs)
        trial = replace(trial, value=value, rungs=trial.rungs + (value,) * new)
        if report.stop:
            return replace(trial, state="COMPLETE", stop=report.stop)
        # The default config and a finalist are being measured, so neither is cut.
        if self.spec.is_baseline(trial) or trial.rerun is not None:
            return trial
        out_of_budget = trial.step != self.spec.steps and _spends_budget(state, trial)
        if out_of_budget or (new > 0 and self._falls_behind(state, trial)):
            return replace(trial, state="PRUNED", stop="pruned")
        return trial

    def winner(self, state: StudyState) -> Winner | None:
        return choose_winner(self.spec, state)

    def is_done(self, state: StudyState) -> bool:
        if not state.search_over or (state.winner and state.winner.confirmed):
            return state.search_over
        chosen = self._finalists(state)
        unfinished = any(rerun.open for rerun in _reruns_of(chosen, state))
        return not unfinished and not missing_reruns(self.spec, chosen, state.reruns)

    def contenders(self, state: StudyState) -> set[int]:
        best = finalists(self.spec, state.trials) + ranked(self.spec, state.trials)[:1]
        return {each.config_id for each in (*best, state.winner) if each}

    def steps_left(self, state: StudyState) -> tuple[float, float]:
        search, chosen, last = self.spec.search, self._finalists(state), self.spec.steps or 1
        trials = 0 if state.search_over else state.target - len(state.finished)
        stages = enumerate(itertools.pairwise([0, *self.spec.pruning_rungs, last]))
        each = sum((end - start) * self.pruner.share**index for index, (start, end) in stages)
        budget = (
            max(0, state.budget - sum(state.steps_taken.values())) if state.budget else math.inf
        )
        configs = search.finalists + (self.spec.baseline is not None)
        configs = len(chosen) if state.search_over else configs
        planned = configs * search.reruns * last if search.finalists else 0
        trained = sum(
            last if rerun.finished else rerun.step
            for rerun in _reruns_of(chosen, state)
            if rerun.state != "LOST"
        )
        return min(trials * each, budget), planned - trained

    def _falls_behind(self, state: StudyState, trial: Trial) -> bool:
        """At the highest rung that it has reached: one report may cross several."""
        rungs, loss = self.spec.rungs, self.spec.metric.loss
        index = len(trial.rungs) - 1
        if index >= len(rungs) or rungs[index] not in self.spec.pruning_rungs:
            return False
        met = [
            each
            for each in state.trials
            if len(each.rungs) > index and each.state != "LOST"
            if each.config_id != trial.config_id
        ]
        promoted = sum(len(each.rungs) > index + 1 or each.stop != "pruned" for each in met)
        rung = Rung([loss(each.rungs[index]) for each in met], promoted)
        return not self.pruner.should_continue(loss(trial.rungs[index]), rung)

    def _finalists(self, state: StudyState) -> list[Trial]:
        """The default is sure of its place, so its re-runs fill the wait for the last trials."""
        sure = state.trials if state.search_over else filter(self.spec.is_baseline, state.trials)
        return finalists(self.spec, sure)


def _spends_budget(state: StudyState, trial: Trial) -> bool:
    if state.budget is None:
        return False
    return sum((state.steps_taken | {trial.config_id: trial.steps_taken}).values()) >= state.budget


def _reruns_of(chosen: list[Trial], state: StudyState) -> list[Trial]:
    wanted = {trial.config_id for trial in chosen}
    return [rerun for rerun in state.reruns if rerun.config_id in wanted]
