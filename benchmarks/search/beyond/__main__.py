"""Print the comparisons, first running whatever of those named is not on record.

python -m benchmarks.search.beyond "front, lcbench" constrained --method hpo
"""

import csv
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.figures import mean_and_margin, print_table
from benchmarks.search.beyond.scores import COMPARISONS
from benchmarks.search.clock import Setting
from benchmarks.search.regret import paired, ratio
from benchmarks.search.run import DATA, RESULTS
from benchmarks.search.suites import tasks_of
from hpo.samplers.threads import one_thread

Scores = dict[tuple[str, str], dict[tuple[str, int], float]]
"""By comparison and method, and then by task and seed."""


def recorded(file: Path) -> Scores:
    scores: Scores = defaultdict(dict)
    for name, method, task, seed, score in csv.reader(file.read_text().splitlines()):
        scores[name, method][task, int(seed)] = float(score)
    return scores


def run(name: str, method: str, seeds: int, tasks: slice, development: bool, file: Path) -> None:
    comparison, done = COMPARISONS[name], recorded(file)[name, method]
    for seed in range(seeds):
        for task in tasks_of(comparison.suite, DATA, development)[tasks]:
            if (task.name, seed) not in done:
                own_seed = zlib.crc32(f"{task.name} {seed}".encode()) >> 1
                setting = Setting(task, own_seed, comparison.trainings * task.steps)
                row = name, method, task.name, seed, f"{comparison.score(method, setting):.5g}"
                with file.open("a", newline="") as lines:
                    csv.writer(lines, lineterminator="\n").writerow(row)


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    method: list[str] | None = None,
    seeds: int = 10,
    tasks: int = 5,
    development: bool = False,
    results: Path = RESULTS / "beyond.csv",
) -> None:
    results.touch()
    for name in names or ():
        for each in (m for m in COMPARISONS[name].methods if not method or m in method):
            with one_thread():
                run(name, each, seeds, slice(tasks), development, results)
    scores, rows = recorded(results), []
    for name, comparison in COMPARISONS.items():
        first = scores[name, comparison.methods[0]]
        for each in (m for m in comparison.methods if first and scores[name, m]):
            ours, theirs = paired([first, scores[name, each]])
            excess = "{:+.3f} ± {:.3f}".format(*mean_and_margin(theirs - ours))
            times = "{:.2f} ({:.2f} to {:.2f})".format(*ratio(ours, theirs)) * (
                name != "constrained"
            )  # of logs
            compared = (excess, times) if each != comparison.methods[0] else ("", "")
            rows.append((name, each, len(ours), f"{theirs.mean():.3f}", *compared))
    print_table(("Comparison", "Method", "Runs", "Score", "Excess", "The first's ratio"), rows)


if __name__ == "__main__":
    typer.run(main)
