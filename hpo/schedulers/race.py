"""A race between the finalists: re-runs go to those that may still win.

They have `reruns` fresh seeds each to share. One that is clearly behind on the seeds so far gets no
more, and leaves them to the others. The race ends when one is left, or the seeds are used up.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpo.schedulers.finalists import Finalists, student_quantile
from hpo.study.state import StudyState
from hpo.study.trial import Trial
from hpo.study.winner import Estimate, Winner

LEAST_RUNS = 2  # for the winner and the default, whose figures are reported
DROP_LEVEL = 0.95  # one-sided
MACHINE_FAULTS = "too large", "given up"  # of a config that has trained before
SPARE_SEEDS = 2  # for runs that such faults ended


@dataclass(frozen=True)
class Entrant:
    trial: Trial
    losses: dict[int, float]
    """By seed."""
    running: int
    begun: int
    out: bool
    """It failed on a fresh seed, or no machine could run it."""

    @property
    def runs(self) -> int:
        return len(self.losses) + self.running


class Race(Finalists):
    def next_rerun(self, state: StudyState) -> Trial | None:
        entrants = self._entrants(state, self.chosen(state))
        sound, open_ = [e for e in entrants if not e.out], _contending(entrants)
        wanted = [e for e in sound if not e.runs]
        reported = [*open_[:1], *(e for e in sound if self.spec.is_baseline(e.trial))]
        wanted += [each for each in reported if each.runs < LEAST_RUNS]
        if len(open_) > 1 and sum(e.runs for e in sound) < len(sound) * self.spec.search.reruns:
            wanted += open_
        # On equal runs the default goes first, since its second shows how much seeds differ.
        entrant = min(wanted, key=lambda e: (e.runs, sound.index(e)), default=None)
        return self._rerun(entrant.trial, entrant.begun) if entrant else None

    def _confirmed(self, state: StudyState, chosen: Sequence[Trial]) -> Winner | None:
        entrants = self._entrants(state, chosen)
        if any(each.running for each in entrants) or self.next_rerun(state):
            return None
        if not (sound := [each for each in entrants if not each.out]):
            return None
        best, sign = _contending(entrants)[0], self.spec.metric.loss
        default = next((each for each in sound if self.spec.is_baseline(each.trial)), None)
        variance, freedom = _noise(sound, paired=False)

        def estimate(each: Entrant, chosen_among: int) -> tuple[Trial, Estimate]:
            half = _student(freedom, chosen_among) * math.sqrt(variance / len(each.losses))
            return each.trial, self._estimate(sign(statistics.fmean(each.losses.values())), half)

        # The best of several looks better than it is, so its intervals hold for all at once.
        order = [estimate(best, len(sound)), *([estimate(default, 1)] if default else [])]
        winner = self._first(order, True)
        if default is None or default is best or not (gaps := _gaps(default, best)):
            return winner
        variance, freedom = _noise(sound, paired=True)
        half = _student(freedom, len(sound) - 1) * math.sqrt(2 * variance / len(gaps))
        gain = statistics.fmean(gaps)
        return replace(winner, gain=Estimate(gain, (gain - half, gain + half)))

    def _entrants(self, state: StudyState, chosen: Sequence[Trial]) -> list[Entrant]:
        def entrant(trial: Trial) -> Entrant:
            runs = [r for r in state.reruns if r.config_id == trial.config_id and r.state != "LOST"]
            faults = sum(run.stop in MACHINE_FAULTS for run in runs)
            losses = {
                run.rerun or 0: self.spec.metric.loss(run.value)
                for run in runs
                if run.finished and run.value is not None
            }
            running = sum(run.open for run in runs)
            out = faults > SPARE_SEEDS or len(runs) > len(losses) + running + faults
            return Entrant(trial, losses, running, len(runs), out)

        return [entrant(trial) for trial in chosen]


def _contending(entrants: Sequence[Entrant]) -> list[Entrant]:
    """Those that may still win, the leader first."""
    sound = [each for each in entrants if not each.out]
    if not (scored := [each for each in sound if each.losses]):
        return sound
    leader = scored[int(_effects(scored)[0][: len(scored)].argmin())]
    variance, freedom = _noise(scored, paired=False)

    def is_behind(each: Entrant) -> bool:
        if not (freedom and (gaps := _gaps(each, leader))):
            return False
        margin = student_quantile(freedom, DROP_LEVEL) * math.sqrt(2 * variance / len(gaps))
        return statistics.fmean(gaps) > margin

    return [leader, *(each for each in sound if each is not leader and not is_behind(each))]


def _gaps(a: Entrant, b: Entrant) -> list[float]:
    """By how much `a` was worse, on each seed that both have run."""
    return [a.losses[seed] - b.losses[seed] for seed in a.losses.keys() & b.losses.keys()]


def _effects(entrants: Sequence[Entrant], seeds: bool = True) -> tuple[np.ndarray, float, int]:
    """Fit each loss as its config's effect plus its seed's. Also the residual sum, and freedom."""
    rows = [(n, *pair) for n, each in enumerate(entrants) for pair in each.losses.items()]
    config, seed, loss = map(np.array, zip(*rows, strict=True))
    columns = [config[:, None] == np.arange(len(entrants))]
    columns += [seed[:, None] == np.unique(seed)[1:]] * seeds
    design, centred = np.concatenate(columns, 1).astype(float), loss - loss[0]
    effects, _, rank, _ = np.linalg.lstsq(design, centred)
    size = np.abs(centred).max() or 1.0
    residual = float((((design @ effects - centred) / size).round(12) ** 2).sum())
    return (effects / size).round(12), residual * float(size) * float(size), len(rows) - int(rank)


def _noise(entrants: Sequence[Entrant], paired: bool) -> tuple[float, int]:
    """The variance between seeds, pooled, and its degrees of freedom.

    If `paired`, without what a seed does to all configs alike, which cancels in a comparison.
    """
    _, residual, freedom = _effects(entrants, paired)
    return residual / max(freedom, 1), freedom


def _student(freedom: int, comparisons: int) -> float:
    """The factor for 95% intervals that hold for that many comparisons at once, by Bonferroni."""
    return student_quantile(max(freedom, 1), 1 - 0.025 / max(comparisons, 1))
