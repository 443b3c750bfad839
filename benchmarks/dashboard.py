"""How long a large study takes to open and to report, and what an open dashboard costs a search."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import typer

from benchmarks.figures import mean_and_margin, print_table
from benchmarks.tab import Tab, new_tab

HPO = sys.executable, "-m", "hpo"
LAUNCH = "launch", "train.py:objective", "--steps", "16", "--threads", "1"
OBJECTIVE = """
import os, time, optuna

def objective(trial):
    loss = sum((trial.suggest_float(f"x{n}", 0, 1) - 0.3) ** 2 / (n + 1) for n in range(10))
    for step in range(trial.step + 1, 17):
        end = time.process_time() + float(os.environ.get("STEP_SECONDS", 0))
        while time.process_time() < end:
            pass
        with open("steps", "a") as tally:
            tally.write(".")
        trial.report(loss + 1 / step, step, save=lambda folder: (folder / "state").touch())
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss
"""
DRAWN = """["plot-history", "graph-timeline", "graph-intermediate-values"]
    .every(id => document.querySelector(`#${id} .point`))"""
IMPORTANCES = "!!document.querySelector('#graph-hyperparameter-importances .main-svg')"


def timed(*command: str) -> float:
    began = time.perf_counter()
    subprocess.run([*HPO, *command], check=True, capture_output=True)
    return time.perf_counter() - began


@contextmanager
def served(*command: str) -> Iterator[str]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def main(
    trials: int = 2000, rounds: int = 3, seconds: int = 40, folder: Path | None = None
) -> None:
    """`folder` keeps the large study for another run."""
    with tempfile.TemporaryDirectory() as new, chdir(folder or new):
        Path("train.py").write_text(OBJECTIVE)
        timed(*LAUNCH, "--name", "large", "--trials", str(trials), "--set", "search.sampler=random")
        first, again = list[float](), list[float]()
        for _ in range(rounds):
            command = *HPO, "dashboard", "--port", "0", "--name", "large"
            with new_tab() as tab, served(*command) as url:
                for times in (first, again):
                    time.sleep(1)  # a user's turn to the browser
                    began = time.perf_counter()
                    tab.open(url, DRAWN)
                    times.append(time.perf_counter() - began)
                    tab.wait_for(IMPORTANCES)
                    tab.open("about:blank")
        reports = [timed("report", "--name", "large") for _ in range(rounds)]
        named = {"First opening": first, "Opening again": again, "Report": reports}
        print_table(("", "Seconds"), ((k, f"{statistics.median(v):.2f}") for k, v in named.items()))

        if seconds:
            with new_tab() as tab:
                mean, margin = mean_and_margin(slowdowns(tab, 2 * rounds, seconds))
            print(f"An open page slows a search on every core by {mean:.1%} ± {margin:.1%}.")


def slowdowns(tab: Tab, pairs: int, seconds: int) -> list[float]:
    """The share of its steps that a search loses, in pairs of spells with and without a page."""
    name = str(time.time())
    command = *HPO, *LAUNCH, "--name", name, "--trials", "9999"
    environment = os.environ | {"STEP_SECONDS": "0.1"}
    search = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment)

    def steps(url: str) -> int:
        tab.open(url, "true" if url == "about:blank" else DRAWN)
        time.sleep(4)
        before = Path("steps").stat().st_size
        time.sleep(seconds)
        return Path("steps").stat().st_size - before

    try:
        time.sleep(15)
        with served(*HPO, "dashboard", "--port", "0", "--name", name) as url:
            # Each goes first in turn, as a study slows while it grows.
            orders = [(url, "about:blank")[:: (-1) ** n] for n in range(pairs)]
            counts = [{each: steps(each) for each in order} for order in orders]
        return [1 - each[url] / each["about:blank"] for each in counts]
    finally:
        search.terminate()
        search.wait()


if __name__ == "__main__":
    typer.run(main)
