"""Asynchronous successive halving: at each rung a trial goes on, or is pruned for good."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

from hpo.schedulers.finalists import choose_winner, finalists, missing_reruns
from hpo.schedulers.pruners import PRUNERS, Rung
from hpo.study.ranking import ranked
from hpo.study.spec import StudySpec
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
        if not state.closed and state.begun < state.target:
            return propose()
        return next(iter(missing_reruns(self.spec, chosen, state.reruns)), None)

    def on_report(self, state: StudyState, trial: Trial, report: Report) -> Trial:
        if report.step <= trial.step and report.stop is None:
            return trial  # a retry is going over ground that an earlier attempt reported
        value = report.value if report.best is None else report.best
        trial = replace(trial, step=report.step, value=value, cost=float(report.cost))
        if report.stop == "diverged" or not math.isfinite(value):
            return replace(trial, state="FAILED", stop="diverged", value=None)
        # The default config and a finalist are being measured, so neither is cut.
        exempt = self.spec.is_baseline(trial) or trial.rerun is not None or report.stop is not None
        for index in range(len(trial.rungs), sum(rung <= report.step for rung in self.spec.rungs)):
            trial = replace(trial, rungs=(*trial.rungs, value))
            rung = self._rung(state, index, trial)
            if not exempt and not self.pruner.should_continue(self.spec.metric.loss(value), rung):
                return replace(trial, state="PRUNED", stop="pruned")
        return replace(trial, state="COMPLETE", stop=report.stop) if report.stop else trial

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
        spec, search, chosen = self.spec, self.spec.search, self._finalists(state)
        trials = 0 if state.search_over else state.target - len(state.finished)
        stages = enumerate(itertools.pairwise([0, *spec.rungs, spec.steps]))
        each = sum((end - start) * self.pruner.share**index for index, (start, end) in stages)
        configs = len(chosen) if state.search_over else search.finalists + 1
        planned = configs * search.reruns * spec.steps if search.finalists else 0
        trained = sum(
            spec.steps if rerun.finished else rerun.step
            for rerun in _reruns_of(chosen, state)
            if rerun.state != "LOST"
        )
        return trials * each, planned - trained

    def _rung(self, state: StudyState, index: int, trial: Trial) -> Rung:
        met = [
            each
            for each in state.trials
            if len(each.rungs) > index and each.state != "LOST"
            if each.config_id != trial.config_id
        ]
        promoted = sum(len(each.rungs) > index + 1 or each.stop != "pruned" for each in met)
        return Rung([self.spec.metric.loss(each.rungs[index]) for each in met], promoted)

    def _finalists(self, state: StudyState) -> list[Trial]:
        """The default is sure of its place, so its re-runs fill the wait for the last trials."""
        sure = state.trials if state.search_over else filter(self.spec.is_baseline, state.trials)
        return finalists(self.spec, sure)


def _reruns_of(chosen: list[Trial], state: StudyState) -> list[Trial]:
    wanted = {trial.config_id for trial in chosen}
    return [rerun for rerun in state.reruns if rerun.config_id in wanted]
