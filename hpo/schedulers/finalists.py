"""Who won. The best of many noisy trials is partly lucky, so the best few and the default config
are trained again on fresh seeds, and only those runs decide."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hpo.study.ranking import ranked
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial, derive_seed
from hpo.study.winner import Estimate, Winner


class Finalists(ABC):
    def __init__(self, spec: StudySpec) -> None:
        self.spec = spec

    def among(self, trials: Iterable[Trial]) -> list[Trial]:
        """The default config, if it trained, and the best few others."""
        order = ranked(self.spec, trials) if self.spec.search.finalists else []
        others = [trial for trial in order if not self.spec.is_baseline(trial)]
        return [*filter(self.spec.is_baseline, order), *self._best(others)]

    def chosen(self, state: StudyState) -> list[Trial]:
        """The default is sure of its place, so its re-runs fill the wait for the last trials."""
        if state.search_over:
            return self.among(state.trials)
        return self.among(t for t in state.trials if self.spec.is_baseline(t) and t.finished)

    def reruns(self, state: StudyState) -> list[Trial]:
        """Without those of configs that were finalists before the study was extended."""
        wanted = {trial.config_id for trial in self.chosen(state)} if state.reruns else ()
        return [rerun for rerun in state.reruns if rerun.config_id in wanted]

    def next_job(self, state: StudyState) -> Trial | None:
        waiting = (rerun for rerun in self.reruns(state) if rerun.state == "WAITING")
        return next(waiting, None) or self.next_rerun(state)

    def winner(self, state: StudyState) -> Winner | None:
        if not (order := ranked(self.spec, state.trials)):
            return None
        if state.search_over and (confirmed := self._confirmed(state, self.among(order))):
            return confirmed
        if self.spec.rules == 1:
            return self._first([(trial, Estimate(trial.value or 0.0)) for trial in order], False)
        complete = [trial for trial in order if trial.state == "COMPLETE"]
        shown = [order[0], *complete]  # an unfinished default config is no yardstick
        winner = self._first([(trial, Estimate(trial.value or 0.0)) for trial in shown], False)
        return winner if complete else replace(winner, step=order[0].step)

    @abstractmethod
    def next_rerun(self, state: StudyState) -> Trial | None: ...

    @abstractmethod
    def _confirmed(self, state: StudyState, chosen: Sequence[Trial]) -> Winner | None: ...

    def _best(self, others: list[Trial]) -> list[Trial]:
        return others[: self.spec.search.finalists]

    def _rerun(self, trial: Trial, index: int) -> Trial:
        """All finalists meet the same fresh seeds."""
        seed = derive_seed(self.spec.search.seed, "rerun", index)
        return Trial(config_id=trial.config_id, rerun=index, params=trial.params, seed=seed)

    def _estimate(self, mean: float, half: float) -> Estimate:
        low, high = self.spec.metric.bounds or (-math.inf, math.inf)
        return Estimate(mean, (max(low, mean - half), min(high, mean + half)))

    def _first(self, order: Sequence[tuple[Trial, Estimate]], confirmed: bool) -> Winner:
        best, value = order[0]
        baseline = next((each for trial, each in order if self.spec.is_baseline(trial)), None)
        return Winner(best.number, best.config_id, best.params, confirmed, value, baseline)


class FixedFinalists(Finalists):
    """The rules of format 1: each finalist has the same number of re-runs."""

    def next_rerun(self, state: StudyState) -> Trial | None:
        begun, chosen = {(run.config_id, run.rerun) for run in state.reruns}, self.chosen(state)
        wanted = ((trial, index) for index in range(self.spec.search.reruns) for trial in chosen)
        return next((self._rerun(t, i) for t, i in wanted if (t.config_id, i) not in begun), None)

    def _best(self, others: list[Trial]) -> list[Trial]:
        spec, best = self.spec, super()._best(others)
        # The ladder's quota may have turned away the best that the last rung ever saw.
        climbers = [t for t in others if t.rungs and len(t.rungs) == len(spec.rungs)]
        record = min(climbers, key=lambda trial: spec.metric.loss(trial.rungs[-1]), default=None)
        if len(best) > 1 and record and record.stop == "pruned" and record not in best:
            best[-1] = record
        return best

    def _confirmed(self, state: StudyState, chosen: Sequence[Trial]) -> Winner | None:
        spec, seeds = self.spec, self.spec.search.reruns
        runs = [
            [r for r in state.reruns if r.finished and r.config_id == t.config_id] for t in chosen
        ]
        values = [[run.value for run in each if run.value is not None] for each in runs]
        # A config that failed on a fresh seed is no candidate.
        sound = [
            (trial, each) for trial, each in zip(chosen, values, strict=True) if each[seeds - 1 :]
        ]
        if not sound or any(len(each) < seeds for each in runs):
            return None
        # Two or three seeds say little about one config's noise, so the finalists pool theirs.
        variance = statistics.fmean(statistics.variance(each) for _, each in sound)
        half = student_quantile(len(sound) * (seeds - 1), 0.975) * math.sqrt(variance / seeds)
        estimates = [(trial, self._estimate(statistics.fmean(each), half)) for trial, each in sound]
        winner = self._first(
            sorted(estimates, key=lambda pair: spec.metric.loss(pair[1].mean)), True
        )
        if winner.baseline is None or winner.config_id == 0:
            return winner
        gain, wide = spec.metric.loss(winner.baseline.mean - winner.value.mean), half * math.sqrt(2)
        return replace(winner, gain=Estimate(gain, (gain - wide, gain + wide)))


def student_quantile(freedom: int, level: float) -> float:
    from scipy.special import stdtrit  # slow to import, and needed only at a study's end

    return float(stdtrit(freedom, level))
