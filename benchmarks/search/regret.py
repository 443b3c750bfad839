"""Recorded results as regrets, and their paired comparisons."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from benchmarks.search.run import RESULTS, read_results
from benchmarks.search.suites import references
from benchmarks.search.task import Array

RESAMPLES = 4000


class Cell(NamedTuple):
    method: str
    trainings: float
    workers: int = 1
    noisy: int = 0


Runs = Mapping[tuple[str, int], float]
"""Regrets, by task and seed."""


def regrets(suite: str, folder: Path = RESULTS) -> Mapping[Cell, Runs]:
    """0 is the best loss known, from the reference or any run, and 1 a random config's median."""
    results, cells = (
        read_results(suite, folder),
        defaultdict[Cell, dict[tuple[str, int], float]](dict),
    )
    best = {task: ends[0] for (name, task), ends in references().items() if name == suite}
    for each in results:
        best[each.task] = min(best[each.task], each.loss)
    for each in results:
        span = references()[suite, each.task][1] - best[each.task]
        cell = Cell(each.method, each.trainings, each.workers, each.noisy)
        cells[cell][each.task, each.seed] = (each.loss - best[each.task]) / (span or 1)
    return cells


def paired(columns: Iterable[Runs]) -> Array:
    """`[column, run]`, on the runs that all of them have."""
    columns = list(columns)
    shared = sorted(set.intersection(*map(set, columns)))
    return np.array([[column[run] for run in shared] for column in columns])


def ratio(ours: Array, theirs: Array) -> tuple[float, float, float]:
    """Of the means, with a 95% bootstrap interval over the paired runs."""
    draws = np.random.default_rng(0).integers(len(ours), size=(RESAMPLES, len(ours)))
    low, high = np.quantile(ours[draws].mean(1) / theirs[draws].mean(1), [0.025, 0.975])
    return float(ours.mean() / theirs.mean()), float(low), float(high)


def ranks(cells: Mapping[Cell, Runs], methods: Sequence[str], budgets: Sequence[float]) -> Array:
    """`[method, run]`: the rank in each run, as a mean over the budgets. Ties share."""
    table = paired(cells[Cell(method, budget)] for method in methods for budget in budgets)
    ranked: Array = rankdata(table.reshape(len(methods), len(budgets), -1), axis=0).mean(1)
    return ranked
