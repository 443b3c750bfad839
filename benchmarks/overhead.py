"""What a trial, a report and the start cost, beside Optuna with the same sampler and database.

python -m benchmarks.overhead

The objective does no work, and reads the clock itself: a trial lasts from one call's start to the
next, which includes all that is stored. Both tools have one worker, and take turns.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from tempfile import TemporaryDirectory
from typing import Any

import optuna
import typer
from optuna.pruners import MedianPruner, SuccessiveHalvingPruner
from optuna.samplers import RandomSampler, TPESampler

import hpo
from benchmarks.figures import print_table
from benchmarks.service.postgres import running_postgres

WINDOW, REPORTS, STARTS = 100, 300, 7
Objective = Callable[[optuna.Trial], float]

SCRIPT = """
import os, time
import {}
def objective(trial):
    trial.suggest_float("x", 0, 1)
    print(time.time(), flush=True)
    os._exit(0)
{}
"""
FIRST_TRIALS = (
    SCRIPT.format("optuna", "optuna.create_study(storage='sqlite:///s.db').optimize(objective)"),
    SCRIPT.format("hpo", "hpo.optimize(objective)"),
)


def stock(objective: Objective, trials: int, url: str, folder: str, **options: Any) -> None:
    plain = url.replace("postgresql:", "postgresql+psycopg:")
    optuna.create_study(storage=plain, **options).optimize(objective, n_trials=trials)


def ours(objective: Objective, trials: int, url: str, folder: str, **options: Any) -> None:
    hpo.optimize(objective, n_trials=trials, storage=url, runs=folder, **options)


def milliseconds(
    tool: Callable[..., None], url: str | None, trials: int, keys: int, steps: int, **options: Any
) -> list[float]:
    """Of each trial. With no `url`, the database is a new SQLite file."""
    starts = []

    def objective(trial: optuna.Trial) -> float:
        starts.append(time.perf_counter())
        value = sum(trial.suggest_float(f"x{n}", -1, 1) ** 2 for n in range(keys))
        for step in range(1, steps + 1):
            trial.report(-trial.number, step)  # each trial leads, so that none is pruned
            if trial.should_prune():
                raise AssertionError("A trial was pruned.")
        return value

    with TemporaryDirectory() as folder:
        tool(objective, trials + 1, url or f"sqlite:///{folder}/db", folder, **options)
    return [1000 * (b - a) for a, b in pairwise(starts)]


def start_up(script: str) -> float:
    """Milliseconds from starting Python until the first trial has its first parameter."""
    with TemporaryDirectory() as folder:
        began = time.time()
        said = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
    return 1000 * (float(said.stdout) - began)


def rows(url: str | None, longest: int) -> Iterator[tuple[str, float, float]]:
    def both(trials: int, keys: int, steps: int, **kinds: Callable[[], Any]) -> list[list[float]]:
        return [
            milliseconds(tool, url, trials, keys, steps, **{k: new() for k, new in kinds.items()})
            for tool in (stock, ours)
        ]

    def near(times: list[list[float]], trial: int) -> tuple[float, float]:
        a, b = (statistics.fmean(each[trial - WINDOW // 2 :][:WINDOW]) for each in times)
        return a, b

    times = both(longest + WINDOW // 2, 5, 0, sampler=RandomSampler)
    for trial in (100, longest):
        yield f"Trial {trial:,}, 5 parameters, random", *near(times, trial)
    yield "Trial 100, 1 parameter, random", *near(both(150, 1, 0, sampler=RandomSampler), 100)
    yield "Trial 100, 5 parameters, TPE", *near(both(150, 5, 0, sampler=TPESampler), 100)
    for pruner in (MedianPruner, SuccessiveHalvingPruner):
        a, b = map(statistics.fmean, both(8, 5, REPORTS, sampler=RandomSampler, pruner=pruner))
        yield f"{REPORTS} reports, {pruner.__name__}", a, b
    a, b = map(statistics.fmean, both(8, 5, REPORTS))
    yield f"{REPORTS} reports, each tool's defaults", a, b
    if url is None:
        turns = [list(map(start_up, FIRST_TRIALS)) for _ in range(STARTS)]
        a, b = map(statistics.median, zip(*turns, strict=True))
        yield "From Python's start to the first trial", a, b


def main(longest: int = 3000, postgresql: bool = False) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with ExitStack() as stack:
        url = stack.enter_context(running_postgres()).new_database() if postgresql else None
        print_table(
            ("", "Optuna, ms", "hpo, ms", "Ratio"),
            ((name, f"{a:,.1f}", f"{b:,.1f}", f"{b / a:.2f}") for name, a, b in rows(url, longest)),
        )


if __name__ == "__main__":
    typer.run(main)
