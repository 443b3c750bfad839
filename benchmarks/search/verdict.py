"""From each search's outcomes on many seeds to the figures: means, intervals and compute ratios."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.search.surrogate import Array
from hpo.study.trial import derive_seed

RESAMPLES = 2000


@dataclass(frozen=True)
class Record:
    """One method on one problem. Both arrays are `[seed, end]`, an end being a number of trials."""

    ends: tuple[int, ...]
    compute: Array
    """In retrainings of the default config."""
    error: Array
    """The winner's expected error at retraining length."""

    def at(self, trials: int) -> tuple[Array, Array]:
        return self.compute[:, self.ends.index(trials)], self.error[:, self.ends.index(trials)]


def compute_ratio(ours: Record, peer: Record, trials: int) -> tuple[float, float, float]:
    """The share of the peer's compute at which our mean error reaches its result, for good.

    Also its 95% bootstrap interval over seeds. Infinity means that it was not reached.
    """

    def ratio(mine: NDArray[np.int64], theirs: NDArray[np.int64]) -> float:
        spent, goal = (each[theirs].mean() for each in peer.at(trials))
        behind = np.flatnonzero(ours.error[mine].mean(0) > goal)
        first = behind[-1] + 1 if len(behind) else 0
        return float(ours.compute[mine, first].mean() / spent) if first < len(ours.ends) else np.inf

    seeds = len(ours.error)
    draws = np.random.default_rng(derive_seed("ratio")).integers(seeds, size=(RESAMPLES, 2, seeds))
    low, high = np.quantile([ratio(*draw) for draw in draws], [0.025, 0.975], method="nearest")
    every = np.arange(seeds)
    return ratio(every, every), float(low), float(high)
