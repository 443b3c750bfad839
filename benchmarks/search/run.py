"""Run methods on a suite, and add their results to results/SUITE.csv. Runs on record are skipped.

python -m benchmarks.search.run lcbench hpo random --seeds 10

A peer needs the environment that docs/results.md names, so this imports nothing of hpo.
"""

import argparse
import csv
import importlib
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.search.clock import Setting, simulate
from benchmarks.search.suites import SUITES, tasks_of
from benchmarks.search.task import Task

DATA = Path(os.environ.get("HPO_DATA", "."))
RESULTS = Path(__file__).with_name("results")
TRAININGS = {
    "lcbench": (5, 10, 20, 40),
    "taskset": (5, 10, 20, 40),
    "xgboost": (25, 50, 100),
    "bbob": (50, 200, 500, 1000),
    "sparse": (150,),
    "mixed": (50, 200),
}
TABLES_TRAININGS = 20, 50

METHODS = {
    # Its class, and whether it is told the budget, in which case each budget is a run of its own.
    "hpo": ("ours.Ours", True),
    "hpo, cannot resume": ("ours.NoResuming", True),
    "hpo, random sampling": ("ours.RandomSampling", True),
    "hpo, time limit": ("ours.TimeLimit", True),
    "hpo, right prior": ("ours.RightPrior", True),
    "hpo, wrong prior": ("ours.WrongPrior", True),
    "hpo.Sampler": ("ours.InOptuna", False),
    "hpo.Sampler + hpo.Pruner": ("ours.PrunedInOptuna", False),
    "hpo, by trials": ("ours.ByTrials", True),
    "hpo, by trials, cannot resume": ("ours.ByTrialsNoResuming", True),
    "Optuna's defaults, by trials": ("peers.optuna.DefaultsByTrials", True),
    "random": ("peers.simple.Random", False),
    "two steps, then the best": ("peers.simple.TwoSteps", True),
    "Optuna random + halving": ("peers.optuna.RandomHalving", False),
    "Optuna random + Hyperband": ("peers.optuna.RandomHyperband", False),
    "Optuna TPE + halving": ("peers.optuna.TPEHalving", False),
    "Optuna TPE + Hyperband": ("peers.optuna.TPEHyperband", False),
    "Optuna TPE": ("peers.optuna.TPE", False),
    "Optuna GP": ("peers.optuna.GP", False),
    "Optuna CMA-ES": ("peers.optuna.CMAES", False),
    "Ax": ("peers.ax.Ax", False),
    "SMAC": ("peers.smac.SMAC", True),
    "FLAML": ("peers.flaml.FLAML", False),
    "CQR": ("peers.cqr.CQR", False),
    "MOBSTER": ("peers.mobster.MOBSTER", False),
}


class Result(NamedTuple):
    method: str
    task: str
    seed: int
    workers: int
    noisy: int
    trainings: float
    loss: float
    ticks: int
    """Of the virtual clock."""


def run(
    method: str, task: Task, seed: int, trainings: Sequence[float], workers: int, noisy: bool
) -> Iterator[Result]:
    path, told_budget = METHODS[method]
    module, _, name = path.rpartition(".")
    kind = getattr(importlib.import_module(f"benchmarks.search.{module}"), name)
    own_seed = zlib.crc32(f"{task.name} {seed}".encode()) >> 1  # or all tasks would begin alike
    for ends in [[each] for each in trainings] if told_budget else [list(trainings)]:
        setting = Setting(task, own_seed, round(max(ends) * task.steps), workers, noisy)
        losses, ticks = simulate(kind(setting), setting)
        for end in ends:
            loss = float(f"{losses[: round(end * task.steps)][-1]:.6g}")
            took = round(ticks * end / max(ends))
            yield Result(method, task.name, seed, workers, int(noisy), end, loss, took)


def read_results(suite: str, folder: Path = RESULTS) -> list[Result]:
    if not (file := folder / f"{suite}.csv").exists():
        return []
    kinds = Result.__annotations__.values()
    with file.open(newline="") as lines:
        _, *rows = csv.reader(lines)
    return [Result(*(kind(cell) for kind, cell in zip(kinds, r, strict=True))) for r in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--seeds", type=int, default=10, help="for each task")
    parser.add_argument("--tasks", type=int, help="only the first so many")
    parser.add_argument("--trainings", type=float, nargs="+")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--noisy", action="store_true")
    parser.add_argument("--development", action="store_true", help="the tasks kept for tuning")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    trainings = args.trainings or TRAININGS.get(args.suite, TABLES_TRAININGS)
    done = {each[:6] for each in read_results(args.suite, args.results)}
    for seed in range(args.seeds):
        for task in tasks_of(args.suite, DATA, args.development)[: args.tasks]:
            for method in args.methods:
                key, began = (
                    (method, task.name, seed, args.workers, args.noisy),
                    time.process_time(),
                )
                if missing := [each for each in trainings if (*key, each) not in done]:
                    rows = list(run(method, task, seed, missing, args.workers, args.noisy))
                    with (args.results / f"{args.suite}.csv").open("a", newline="") as file:
                        header = [] if file.tell() else [Result._fields]
                        csv.writer(file, lineterminator="\n").writerows([*header, *rows])
                    print(*key[:3], f"{time.process_time() - began:.1f} s", sep="\t", flush=True)


if __name__ == "__main__":
    main()
