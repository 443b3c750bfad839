"""Tables for the suites with no steps: BBOB, its sparse and mixed kin, and the real trainings."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from benchmarks.figures import mean_and_margin, print_table
from benchmarks.search.regret import Cell, Runs, paired, ranks, regrets
from benchmarks.search.run import read_results
from benchmarks.search.tables import FOLDERS

FLOOR = 1e-8  # BBOB's own final target
PEERS = "random", "Optuna TPE", "Optuna CMA-ES", "Optuna GP"
SLOW_PEERS = "SMAC", "Ax"
CASES = (
    *(("bbob", trials, 0) for trials in (50, 200, 500, 1000)),
    *(("bbob", trials, 1) for trials in (50, 200)),
    ("sparse", 150, 0),
    *(("mixed", trials, 0) for trials in (50, 200)),
)


def log_gaps(suite: str) -> Mapping[Cell, Runs]:
    """The logarithm of each run's distance above the optimum."""
    cells = defaultdict[Cell, dict[tuple[str, int], float]](dict)
    for each in read_results(suite):
        cell = Cell(each.method, each.trainings, each.workers, each.noisy)
        cells[cell][each.task, each.seed] = math.log10(max(each.loss, FLOOR))
    return cells


def excesses(
    cells: Mapping[Cell, Runs], ours: Cell, methods: Sequence[str], digits: int
) -> Iterator[str]:
    """Our runs and mean, and then each method's excess over us on the runs that it has."""
    yield str(len(cells[ours]))
    yield f"**{np.mean([*cells[ours].values()]):.{digits}f}**"
    for method in methods:
        if not (theirs := cells.get(ours._replace(method=method))):
            yield ""
            continue
        a, b = paired([theirs, cells[ours]])
        fewer = f" ({len(a)})" * (len(a) < len(cells[ours]))
        yield "{:+.{n}f} ± {:.{n}f}".format(*mean_and_margin(a - b), n=digits) + fewer


def print_tables() -> None:
    methods = *PEERS, *SLOW_PEERS, "hpo.Sampler"
    print_table(
        ("Suite, trials", "Runs", "hpo", *methods),
        [
            (
                f"{suite}{', noisy' * noisy}, {trials:,}",
                *excesses(log_gaps(suite), Cell("hpo", trials, 1, noisy), methods, 2),
            )
            for suite, trials, noisy in CASES
        ],
    )
    tables = {folder: regrets(f"tables-{folder}") for folder in FOLDERS}
    print_table(
        ("Table, trials", "Runs", "hpo", *PEERS),
        [
            (f"{folder}, {trials}", *excesses(cells, Cell("hpo", trials), PEERS, 3))
            for folder, cells in tables.items()
            for trials in (20, 50)
        ],
    )
    places = [ranks(cells, ("hpo", *PEERS), (20, 50)) for cells in tables.values()]
    means = {
        "Each folder alike": np.mean([each.mean(1) for each in places], 0),
        "Each run alike": np.concatenate(places, 1).mean(1),
    }
    print_table(
        ("Mean rank", "hpo", *PEERS),
        [(name, *(f"{each:.2f}" for each in row)) for name, row in means.items()],
    )
