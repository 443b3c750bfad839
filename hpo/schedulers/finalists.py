"""Who won. The best of many noisy trials is partly lucky, so the best few and the default config
race on fresh seeds, and only those runs decide.

They have `reruns` seeds each to share. One that is clearly behind on the seeds so far gets no more,
and leaves them to the others. The race ends when one is left, or the seeds are used up.
"""

import math
import statistics
from collections.abc import Iterable, Sequence

from hpo.schedulers import race
from hpo.schedulers.race import Entrant
from hpo.study.ranking import leader, ranked
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial, derive_seed
from hpo.study.winner import Estimate, Winner

LEAST_RUNS = 2  # for the winner and the default, whose figures are reported


class Finalists:
    def __init__(self, spec: StudySpec) -> None:
        self.spec = spec

    def among(self, trials: Iterable[Trial]) -> list[Trial]:
        """The default config, if it trained, and the best few others."""
        order = ranked(self.spec, trials) if self.spec.search.finalists else []
        others = [trial for trial in order if not self.spec.is_baseline(trial)]
        return [*filter(self.spec.is_baseline, order), *others[: self.spec.search.finalists]]

    def chosen(self, state: StudyState) -> list[Trial]:
        """The finalists so far. The default is sure of its place before the search ends."""
        if state.search_over or not self.spec.search.finalists:
            return self.among(state.trials)
        return self.among(t for t in state.trials if self.spec.is_baseline(t) and t.finished)

    def reruns(self, state: StudyState) -> list[Trial]:
        """The runs of today's finalists, and none of those from before the study was extended."""
        wanted = {trial.config_id for trial in self.chosen(state)} if state.reruns else ()
        return [rerun for rerun in state.reruns if rerun.config_id in wanted]

    def next_job(self, state: StudyState) -> Trial | None:
        waiting = (rerun for rerun in self.reruns(state) if rerun.state == "WAITING")
        return next(waiting, None) or self.next_rerun(state)

    def next_rerun(self, state: StudyState) -> Trial | None:
        """A new run for the finalist that most needs one. All meet the same fresh seeds."""
        sound = [each for each in self._entrants(state) if not each.out]
        contending = race.contending(sound)
        reported = [*contending[:1], *(e for e in sound if self.spec.is_baseline(e.trial))]
        wanted = [e for e in sound if not e.runs] + [e for e in reported if e.runs < LEAST_RUNS]
        if contending[1:] and sum(e.runs for e in sound) < len(sound) * self.spec.search.reruns:
            wanted += contending
        # On equal runs the default goes first, since its second shows how much seeds differ.
        if (entrant := min(wanted, key=lambda e: (e.runs, sound.index(e)), default=None)) is None:
            return None
        trial, seed = entrant.trial, derive_seed(self.spec.search.seed, "rerun", entrant.begun)
        return Trial(config_id=trial.config_id, rerun=entrant.begun, params=trial.params, seed=seed)

    def winner(self, state: StudyState) -> Winner | None:
        if not (best := leader(self.spec, state.trials)):
            return None
        entrants = self._entrants(state) if state.search_over else []
        sound = [each for each in entrants if not each.out]
        if sound and not (any(each.running for each in entrants) or self.next_rerun(state)):
            return self._confirmed(sound)
        complete = state.trials.extremes
        # An unfinished default config is no yardstick.
        rows = [best, *state.trials] if self.spec.baseline is not None else []
        scored = (t for t in rows if t is best or t.state == "COMPLETE")
        default = next(filter(self.spec.is_baseline, scored), None)
        baseline = Estimate(default.value or 0.0) if default else None
        value, step = Estimate(best.value or 0.0), None if complete else best.step
        return Winner(best.number, best.config_id, best.params, False, value, baseline, step=step)

    def _confirmed(self, sound: Sequence[Entrant]) -> Winner:
        best, metric = race.contending(sound)[0], self.spec.metric
        default = next((each for each in sound if self.spec.is_baseline(each.trial)), None)
        low, high = metric.bounds or (-math.inf, math.inf)

        def estimate(each: Entrant, chosen_among: int) -> Estimate:
            mean = metric.loss(statistics.fmean(each.losses.values()))
            half = race.margin(sound, chosen_among, False) / math.sqrt(len(each.losses))
            return Estimate(mean, (max(low, mean - half), min(high, mean + half)))

        # The best of several looks better than it is, so its intervals hold for all at once.
        value, trial, gain = estimate(best, len(sound)), best.trial, None
        baseline = value if default is best else estimate(default, 1) if default else None
        if default and default is not best and (gaps := race.gaps(default, best)):
            mean = statistics.fmean(gaps)
            half = race.margin(sound, len(sound) - 1, True) * math.sqrt(2 / len(gaps))
            gain = Estimate(mean, (mean - half, mean + half))
        return Winner(trial.number, trial.config_id, trial.params, True, value, baseline, gain)

    def _entrants(self, state: StudyState) -> list[Entrant]:
        return [Entrant.of(trial, state.reruns, self.spec.metric) for trial in self.chosen(state)]
