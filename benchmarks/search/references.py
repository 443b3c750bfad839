"""Find the two ends of each task's regret, and add them to references.csv.

python -m benchmarks.search.references SUITE...
"""

import numpy as np
import typer
from scipy.optimize import differential_evolution

from benchmarks.search.run import DATA
from benchmarks.search.suites import REFERENCES, SUITES
from benchmarks.search.task import Array, Task

RANDOM_CONFIGS = 500
TABLE_DRAWS = 200_000  # enough to meet every row of a table


def lowest(task: Task, positions: Array) -> Array:
    losses: Array = task.curves([task.config(each) for each in positions]).min(1)
    return losses


def reference(task: Task) -> tuple[float, float]:
    generator, size = np.random.default_rng(0), len(task.parameters)
    drawn = generator.random((RANDOM_CONFIGS, size))
    losses = lowest(task, drawn)
    if task.best is not None:
        return task.best, float(np.median(losses))
    if task.suite == "taskset":
        batches = generator.random((TABLE_DRAWS // 2000, 2000, size))
        return min(lowest(task, each).min() for each in batches), float(np.median(losses))
    # Each choice of a parent, such as XGBoost's booster, is a landscape of its own.
    parents = {each.when[0] for each in task.parameters if each.when}
    branches = [tuple(task.config(each)[key] for key in parents) for each in drawn]
    starts = [np.array([each == branch for each in branches]) for branch in sorted(set(branches))]
    best = min(evolved(task, drawn[s][np.argsort(losses[s])[:40]], generator) for s in starts)
    return best, float(np.median(losses))


def evolved(task: Task, population: Array, generator: np.random.Generator) -> float:
    found = differential_evolution(
        lambda columns: lowest(task, columns.T),
        [(0, 1)] * len(task.parameters),
        init=population,
        maxiter=60 if task.steps > 1 else 150,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=generator,
    )
    return float(found.fun)


def main(suites: list[str]) -> None:
    for suite in suites:
        for task in SUITES[suite](DATA):
            best, median = reference(task)
            with REFERENCES.open("a") as file:
                file.write("" if file.tell() else "suite,task,best,median\n")
                file.write(f"{suite},{task.name},{best:.6f},{median:.6f}\n")


if __name__ == "__main__":
    typer.run(main)
