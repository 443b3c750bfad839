"""Pause and resume: the next job is whichever trial, new or paused, promises most for its cost.

A study has three phases. It begins with first looks at drawn configs. Then the fitted model weighs
each paused trial against the best new config. The last of the budget finishes the best trials.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from hpo.schedulers import standings
from hpo.schedulers.base import HasCheckpoint, Propose, Scheduler
from hpo.schedulers.budget import Budget
from hpo.study.state import StudyState
from hpo.study.trial import Stop, Trial

if TYPE_CHECKING:
    from hpo.samplers.gp.acquisition import Forecast

# Bounds on the model's choices, as shares of the steps spent so far.
LEAST_ON_NEW, MOST_ON_NEW = 0.38, 0.7
WEIGHED = 12  # the most promising paused trials are weighed against their cost
LAST_TRAINING = 1.2  # with fewer trainings left, a trial need only beat those that have ended
NOW_OR_NEVER = 0.8  # standard deviations behind the best result, for a trial that cannot resume
PRUNABLE = 3.0  # standard deviations behind the leader


class PausingScheduler(Scheduler):
    def review(
        self, state: StudyState, trial: Trial, can_resume: bool, has_checkpoint: HasCheckpoint
    ) -> Stop | None:
        if trial.queued or self._is_measured(trial) or not self.spec.decides_at(trial):
            return None
        if self.spec.steps and trial.step >= self.spec.steps:  # one report may cross several rungs
            return None
        state = state.with_trial(trial := replace(trial, state="PAUSED", stop="paused"))
        if not can_resume:
            return None if self._goes_on_now_or_never(state, trial) else "pruned"
        if state.queue and state.begun < state.target:
            return "paused"
        choice = self._choose(state, lambda each: each is trial or has_checkpoint(each))
        return None if choice is trial else "paused"

    def abandoned(self, state: StudyState) -> list[Trial]:
        if state.closed or not state.paused or len(state.paused) < len(state.trials.open):
            return []
        goes_on = state.begun < state.target or self._affordable(state)
        return [] if goes_on and not state.budget_spent else state.paused

    def prunable(self, state: StudyState) -> list[Trial]:
        """The paused trials without a checkpoint that the model puts far behind the incumbent."""
        budget, low = Budget.of(self.spec, state), self.evicted(state, self.spec.search.checkpoints)
        if not low or state.begun < self.fitted.startup(budget.sampler):
            return []
        if (forecast := self.fitted.model.forecast(state.trials, budget.sampler.timed)) is None:
            return []
        behind = forecast.behind(forecast.rows([t.config_id for t in low]), forecast.incumbent)
        lost = [trial for trial, gap in zip(low, behind, strict=True) if gap > PRUNABLE]
        must_finish = standings.must_finish(self.spec, state) if lost else ()
        return [trial for trial in lost if trial.config_id not in must_finish]

    def evicted(self, state: StudyState, kept: int) -> list[Trial]:
        return standings.evicted(self.spec, state, kept)

    def _search_job(
        self, state: StudyState, propose: Propose, has_checkpoint: HasCheckpoint
    ) -> Trial | None:
        choice = self._choose(state, has_checkpoint)
        if not isinstance(choice, Trial):
            return choice and propose()
        lost = 0 if has_checkpoint(choice) else choice.steps_taken - choice.redone
        return replace(choice, stop=None, redone=choice.redone + lost)

    def _search_steps_left(self, state: StudyState) -> float:
        if state.unlimited:
            return float("inf")
        budget, last = Budget.of(self.spec, replace(state, horizon=None)), self.spec.steps or 1
        unbegun = state.target - state.begun
        most = unbegun * last + sum(max(last - t.step, 0) for t in state.trials.open)
        return max(min(budget.left, most), unbegun * budget.first, 1)

    def _is_measured(self, trial: Trial) -> bool:
        return trial.rerun is not None

    def _at_rung(self, trial: Trial) -> float | None:
        return trial.value if trial.best is None else trial.best

    def _choose(
        self, state: StudyState, has_checkpoint: HasCheckpoint
    ) -> Trial | Literal["new"] | None:
        budget, may_start = Budget.of(self.spec, state), state.begun < state.target
        paused = state.paused if may_start else self._affordable(state)
        if not paused:
            return "new" if may_start and self._has_room(state, budget) else None
        if not may_start or (budget.left <= budget.reserve and not budget.by_trials):
            return self._to_finish(state, paused, budget, has_checkpoint)
        if self._needs_new(state, budget):
            return "new"
        if (forecast := self.fitted.model.forecast(state.trials, budget.sampler.timed)) is None:
            return "new"
        best, gain = self._best_to_resume(forecast, paused, has_checkpoint)
        if state.begun * budget.first > MOST_ON_NEW * state.spent:
            return best
        new = self.fitted.search(forecast)[:1]
        rate = self._per_step(forecast.knowledge_gradient_of_new(new), np.zeros(1), 0)
        return best if gain >= (rate - forecast.log_cost(new))[0] else "new"

    def _needs_new(self, state: StudyState, budget: Budget) -> bool:
        looks = state.begun * budget.first
        if state.begun < self.fitted.startup(budget.sampler):
            return True
        if not budget.by_trials:
            return looks < LEAST_ON_NEW * state.spent
        # What is not needed for first looks, or kept for the end, is released as trials begin.
        spare = budget.total - budget.reserve - budget.trials * budget.first
        return state.spent - looks > spare * state.begun / budget.trials

    def _best_to_resume(
        self, forecast: "Forecast", paused: Sequence[Trial], has_checkpoint: HasCheckpoint
    ) -> tuple[Trial, float]:
        """The paused trial whose next steps would teach most, and the log of its gain a step."""
        rows = forecast.rows([trial.config_id for trial in paused])
        few = np.argsort(-forecast.log_ei(rows, forecast.incumbent), kind="stable")[:WEIGHED]
        trials, rows = [paused[each] for each in few], rows[few]
        steps = np.array([trial.step for trial in trials])
        lost = steps * [not has_checkpoint(trial) for trial in trials]
        rates = self._per_step(forecast.knowledge_gradient(rows), steps, lost)
        rates -= forecast.log_cost(forecast.points[rows])
        return trials[int(rates.argmax())], float(rates.max())

    def _per_step(self, gains: np.ndarray, steps: np.ndarray, lost: np.ndarray | int) -> np.ndarray:
        """The best rate over the levels ahead, since a curve may say nothing until a late one."""
        rungs = self.spec.pruning_rungs
        ahead = np.array([*rungs, self.spec.steps or 2 * rungs[-1]])[:, None] - steps
        rates = gains - np.log(ahead.clip(1) + lost)
        best: np.ndarray = np.where(ahead > 0, rates, -np.inf).max(0)
        return best

    def _to_finish(
        self,
        state: StudyState,
        paused: Sequence[Trial],
        budget: Budget,
        has_checkpoint: HasCheckpoint,
    ) -> Trial | None:
        """The most promising of those that there is still room to finish."""
        last = self.spec.steps or 2 * max(trial.step for trial in paused)
        running = [trial for trial in state.trials.open if trial.state == "RUNNING"]
        left = budget.left - sum(max(last - trial.step, 0) for trial in running)
        needs = np.array([max(last - t.step * has_checkpoint(t), 1) for t in paused])
        fits = needs <= (budget.left / (len(running) + 1) if budget.sampler.timed else left)
        if budget.by_trials:
            must_finish = standings.must_finish(self.spec, state)
            fits |= [trial.config_id in must_finish for trial in paused]
        for trial, need, does_fit in zip(paused, needs, fits, strict=True):
            if does_fit and self.spec.is_known(trial):
                # The yardstick goes first, unless that would leave nothing to compare with it.
                has_rival = any(each.state == "COMPLETE" for each in state.trials)
                if budget.by_trials or has_rival or left - need >= last:
                    return trial
        if not fits.any():
            if running and not budget.sampler.timed:
                return None  # they need what is left
            fits[:] = True
        if (forecast := self.fitted.model.forecast(state.trials, budget.sampler.timed)) is None:
            return paused[int(fits.argmax())]
        is_last = left <= LAST_TRAINING * last or self.spec.others
        goal = forecast.achieved if is_last else forecast.incumbent
        log_ei = forecast.log_ei(forecast.rows([trial.config_id for trial in paused]), goal)
        log_ei -= np.log(needs) / 2
        return paused[int(np.where(fits, log_ei, -np.inf).argmax())]

    def _affordable(self, state: StudyState) -> list[Trial]:
        """The paused trials that may go on once every trial has begun."""
        budget, last = Budget.of(self.spec, state), self.spec.steps or 0
        if not (budget.by_trials and state.paused):
            return state.paused
        must_finish = standings.must_finish(self.spec, state)
        return [
            t for t in state.paused if last - t.step <= budget.left or t.config_id in must_finish
        ]

    def _has_room(self, state: StudyState, budget: Budget) -> bool:
        """Whether the budget holds a new trial, beside what the running ones need to finish."""
        if budget.by_trials or budget.sampler.timed or budget.left > budget.reserve:
            return True
        running, last = [t for t in state.running() if t.rerun is None], self.spec.steps or 1
        return sum(max(last - trial.step, 1) for trial in running) < budget.left

    def _goes_on_now_or_never(self, state: StudyState, trial: Trial) -> bool:
        """Whether a trial that cannot be resumed has a fair chance of being the best."""
        if self.spec.is_known(trial) or not standings.places(self.spec, state)[trial.config_id]:
            return True
        timed = Budget.of(self.spec, state).sampler.timed
        forecast = self.fitted.model.forecast(state.trials, timed)
        if forecast is None or not forecast.ended.any():
            return standings.passes_rung(self.spec, state, trial, self.spec.search.keep)
        behind = forecast.behind(forecast.rows([trial.config_id]), forecast.achieved)
        return bool(behind[0] < NOW_OR_NEVER)
