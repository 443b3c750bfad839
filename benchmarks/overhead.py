"""What the service adds to a trial and to a report, beside stock Optuna on the same database.

python -m benchmarks.overhead

The objective does no work. Both tools have one worker, their default sampler, and a pruner that is
consulted after every report and never prunes. The objective reads the clock itself, so start-up is
not counted: a trial lasts from one call's start to the next, which includes all that is stored.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import optuna
import typer

import hpo
from benchmarks.figures import print_table
from benchmarks.service.postgres import running_postgres

PARAMETERS = 5
REST = 0.4  # seconds: hpo stores reports that are this far apart one by one
Objective = Callable[[optuna.Trial], float]


def timed_objective(steps: int, rest: float, file: Path) -> Objective:
    def objective(trial: optuna.Trial) -> float:
        times = [time.monotonic()]
        value = sum(trial.suggest_float(f"x{n}", -1, 1) ** 2 for n in range(PARAMETERS))
        for step in range(1, steps + 1):
            if rest:
                time.sleep(rest)
            began = time.monotonic()
            trial.report(-trial.number, step)  # each trial leads, so that none is pruned
            if trial.should_prune():
                raise AssertionError("A trial was pruned.")
            times.append(time.monotonic() - began)
        with file.open("a") as output:
            print(json.dumps(times), file=output)
        return value

    return objective


def stock(objective: Objective, trials: int, url: str, folder: Path) -> None:
    plain = url.replace("postgresql:", "postgresql+psycopg:")
    optuna.create_study(storage=plain).optimize(objective, n_trials=trials)


def ours(objective: Objective, trials: int, url: str, folder: Path) -> None:
    hpo.optimize(objective, trials=trials, workers=1, storage=url, runs=folder)


def measure(
    tool: Callable[..., None], steps: int, rest: float, trials: int, url: str
) -> list[float]:
    """Milliseconds: a trial, a report, and a report among a curve's first and last hundred."""
    with TemporaryDirectory() as name:
        file = Path(name, "times")
        tool(timed_objective(steps, rest, file), trials + 1, url, Path(name))
        runs = [json.loads(line) for line in file.read_text().splitlines()]
    found = [(runs[-1][0] - runs[0][0]) / trials - steps * rest]
    reports = [run[1:] for run in runs]
    for part in (slice(None), slice(100), slice(-100, None))[: 3 if steps > 200 else min(steps, 1)]:
        found.append(statistics.fmean(each for run in reports for each in run[part]))
    return [1000 * each for each in found]


def start_up(folder: Path) -> float:
    """Seconds from the command until its dashboard shows a finished trial."""
    (folder / "train.py").write_text("objective = lambda trial: trial.suggest_float('x', 0, 1)")
    command = "-m hpo launch train.py:objective --trials 1 --workers 1 --dashboard --port 0"
    began = time.monotonic()
    with subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as launcher:
        try:
            url = next(line for line in launcher.stdout or () if "Dashboard: " in line).split()[1]
            while b"Complete" not in urlopen(url.replace("/dashboard/", "/api/")).read():
                time.sleep(0.1)
            return time.monotonic() - began
        finally:
            launcher.kill()


def main(trials: int = 60, long_trials: int = 2) -> None:
    cases = [(0, 0.0, trials), (10, 0.0, trials), (10, REST, long_trials), (1000, 0.0, long_trials)]
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with running_postgres() as server, TemporaryDirectory() as folder:

        def rows() -> Iterator[list[str]]:
            for database, url in (
                ("PostgreSQL", server.new_database()),
                ("SQLite", f"sqlite:///{folder}/db"),
            ):
                for steps, rest, count in cases:
                    theirs, mine = (
                        measure(tool, steps, rest, count, url) for tool in (stock, ours)
                    )
                    names = "trial", "report", "report 1 to 100", "report 901 to 1,000"
                    for name, a, b in zip(names, theirs, mine, strict=False):
                        yield [
                            database,
                            f"{steps:,}" + (f", {rest} s apart" if rest else ""),
                            name,
                            f"{a:,.2f}",
                            f"{b:,.2f}",
                            f"{a / b:.1f}",
                        ]

        print_table(("Database", "Steps", "One", "Optuna, ms", "hpo, ms", "Times faster"), rows())
        print(
            f"From the command to a first result in the dashboard: {start_up(Path(folder)):.1f} s."
        )


if __name__ == "__main__":
    typer.run(main)
