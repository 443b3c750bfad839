"""Who won. The best of many noisy trials is partly lucky, so the best few and the baseline
race on fresh seeds, and only those runs decide. The baseline wins unless it is beaten.

They have `reruns` seeds each to share. One that is clearly behind on the seeds so far gets no more,
and leaves them to the others. The race ends when one is left, or the seeds are used up.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hpo.schedulers import race
from hpo.schedulers.race import Entrant
from hpo.study.ranking import baseline, leader, ranked
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Trial, derive_seed
from hpo.study.winner import Estimate, Winner

LEAST_RUNS = 2  # for the winner and the baseline, whose figures are reported


class Finalists:
    def __init__(self, spec: StudySpec) -> None:
        self.spec = spec

    def among(self, trials: Iterable[Trial]) -> list[Trial]:
        """The baseline, if it trained, and the best few others."""
        order = ranked(self.spec, trials) if self.spec.search.finalists else []
        base = baseline(self.spec, order)
        others = [trial for trial in order if trial is not base]
        return [*filter(None, [base]), *others[: self.spec.search.finalists]]

    def chosen(self, state: StudyState) -> list[Trial]:
        """The finalists so far. The baseline is sure of its place before the search ends."""
        if state.search_over or not self.spec.search.finalists:
            return self.among(state.trials)
        known = [trial for trial in state.trials if self.spec.is_known(trial) and trial.finished]
        return self.among(known)[:1] if len(known) == self.spec.known else []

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
        reported = [*contending[:1], *filter(None, [self._baseline(sound)])]
        wanted = [e for e in sound if not e.runs] + [e for e in reported if e.runs < LEAST_RUNS]
        if contending[1:] and sum(e.runs for e in sound) < len(sound) * self.spec.search.reruns:
            wanted += contending
        # On equal runs the baseline goes first, since its second shows how much seeds differ.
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
        # An unfinished config is no yardstick.
        rows = [best, *state.trials] if self.spec.known else []
        base = baseline(self.spec, (t for t in rows if t is best or t.state == "COMPLETE"))
        value, step = Estimate(best.value or 0.0), None if complete else best.step
        winner = Winner(best.number, best.config_id, best.params, False, value, None, step=step)
        if base is None:
            return winner
        return replace(winner, baseline=Estimate(base.value or 0.0), baseline_id=base.config_id)

    def _baseline(self, sound: Sequence[Entrant]) -> Entrant | None:
        return next((each for each in sound if self.spec.is_known(each.trial)), None)

    def _confirmed(self, sound: Sequence[Entrant]) -> Winner:
        best, base, metric = race.contending(sound)[0], self._baseline(sound), self.spec.metric
        least = self.spec.search.min_delta
        if base and not (self.spec.is_known(best.trial) or race.beats(best, base, sound, least)):
            best = base
        base = best if self.spec.is_known(best.trial) else base
        low, high = metric.bounds or (-math.inf, math.inf)

        def estimate(each: Entrant, chosen_among: int) -> Estimate:
            mean = metric.loss(statistics.fmean(each.losses.values()))
            half = race.margin(sound, chosen_among, False) / math.sqrt(len(each.losses))
            return Estimate(mean, (max(low, mean - half), min(high, mean + half)))

        # The best of several looks better than it is, so its intervals hold for all at once.
        value, trial, gain = estimate(best, len(sound)), best.trial, None
        theirs = value if base is best else estimate(base, 1) if base else None
        if base and base is not best and (gaps := race.gaps(base, best)):
            mean = statistics.fmean(gaps)
            half = race.margin(sound, len(sound) - 1, True) * math.sqrt(2 / len(gaps))
            gain = Estimate(mean, (mean - half, mean + half))
        winner = Winner(trial.number, trial.config_id, trial.params, True, value, theirs, gain)
        return replace(winner, baseline_id=base.trial.config_id if base else 0)

    def _entrants(self, state: StudyState) -> list[Entrant]:
        return [Entrant.of(trial, state.reruns, self.spec.metric) for trial in self.chosen(state)]
