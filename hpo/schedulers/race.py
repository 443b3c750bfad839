"""The statistics of the finalists' race: who leads, who is clearly behind, and the intervals."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpo.study.metric import Metric
from hpo.study.trial import Trial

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

    @classmethod
    def of(cls, trial: Trial, reruns: Sequence[Trial], metric: Metric) -> "Entrant":
        runs = [run for run in reruns if run.config_id == trial.config_id and run.state != "LOST"]
        faults, running = sum(r.stop in MACHINE_FAULTS for r in runs), sum(r.open for r in runs)
        ended = [run for run in runs if run.finished]
        values = {r.rerun or 0: r.value for r in ended if r.value is not None and r.feasible}
        losses = {seed: metric.loss(v) for seed, v in values.items() if math.isfinite(v)}
        out = faults > SPARE_SEEDS or len(ended) > len(losses) + faults
        return cls(trial, losses, running, len(runs), out)


def contending(sound: Sequence[Entrant]) -> list[Entrant]:
    """Those that may still win, the leader first."""
    if not (scored := [each for each in sound if each.losses]):
        return list(sound)
    leader = scored[int(_effects(scored)[0][: len(scored)].argmin())]
    variance, freedom = _noise(scored, paired=False)

    def is_behind(each: Entrant) -> bool:
        if not (freedom and (apart := gaps(each, leader))):
            return False
        least = _student(freedom, DROP_LEVEL) * math.sqrt(2 * variance / len(apart))
        return statistics.fmean(apart) > least

    return [leader, *(each for each in sound if each is not leader and not is_behind(each))]


def beats(a: Entrant, b: Entrant, sound: Sequence[Entrant], least: float) -> bool:
    """Whether `a` leads `b` by more than `least` and the standard error of that lead together."""
    apart, (variance, _) = gaps(b, a), _noise(sound, paired=True)
    return not apart or statistics.fmean(apart) > least + math.sqrt(2 * variance / len(apart))


def gaps(a: Entrant, b: Entrant) -> list[float]:
    """By how much `a` was worse, on each seed that both have run."""
    return [a.losses[seed] - b.losses[seed] for seed in a.losses.keys() & b.losses.keys()]


def margin(entrants: Sequence[Entrant], comparisons: int, paired: bool) -> float:
    """Half of one run's 95% interval, which by Bonferroni holds for that many at once."""
    variance, freedom = _noise(entrants, paired)
    return _student(max(freedom, 1), 1 - 0.025 / max(comparisons, 1)) * math.sqrt(variance)


def _effects(entrants: Sequence[Entrant], seeds: bool = True) -> tuple[np.ndarray, float, int]:
    """The least-squares effects of configs and seeds, the residual sum, and its freedom."""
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


def _student(freedom: int, level: float) -> float:
    from scipy.special import stdtrit  # slow to import, and needed only at a study's end

    return float(stdtrit(freedom, level))
