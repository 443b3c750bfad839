"""How long a large study takes to open and to report, and what an open dashboard costs a search."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import psutil
import typer
from playwright.sync_api import sync_playwright

from benchmarks.figures import print_table

HPO = sys.executable, "-m", "hpo"
OBJECTIVE = """
import os, time, optuna

def objective(trial):
    loss = sum((trial.suggest_float(f"x{n}", 0, 1) - 0.3) ** 2 / (n + 1) for n in range(10))
    for step in range(trial.step + 1, 17):
        end = time.process_time() + float(os.environ.get("STEP_SECONDS", 0))
        while time.process_time() < end:
            pass
        trial.report(loss + 1 / step, step, save=lambda folder: (folder / "state").touch())
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss
"""
DRAWN = """["plot-history", "graph-timeline", "graph-intermediate-values"]
    .every(id => document.querySelector(`#${id} .point`))"""


def timed(*command: str) -> float:
    began = time.perf_counter()
    subprocess.run([*HPO, *command], check=True, capture_output=True)
    return time.perf_counter() - began


@contextmanager
def served(*command: str) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip(), psutil.Process(server.pid)
        finally:
            server.kill()


def main(
    trials: int = 2000, rounds: int = 3, seconds: int = 60, folder: Path | None = None
) -> None:
    """`folder` keeps the large study for another run."""
    launch = "launch", "train.py:objective", "--steps", "16", "--threads", "1"
    with tempfile.TemporaryDirectory() as new, chdir(folder or new), sync_playwright() as driver:
        Path("train.py").write_text(OBJECTIVE)
        timed(*launch, "--name", "large", "--trials", str(trials), "--set", "search.sampler=random")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        first, again = list[float](), list[float]()
        for _ in range(rounds):
            with served(*HPO, "dashboard", "--port", "0", "--name", "large") as (url, _):
                page = browser.new_page()
                page.wait_for_timeout(1000)  # the browser's own start is not counted
                for times in (first, again):
                    began = time.perf_counter()
                    page.goto(url)
                    page.wait_for_function(DRAWN)
                    times.append(time.perf_counter() - began)
                    page.wait_for_selector("#graph-hyperparameter-importances .main-svg")
                    page.goto("about:blank")
                page.close()
        reports = [timed("report", "--name", "large") for _ in range(rounds)]
        named = {"First opening": first, "Opening again": again, "Report": reports}
        print_table(("", "Seconds"), ((k, f"{statistics.median(v):.2f}") for k, v in named.items()))

        if not seconds:
            return
        os.environ["STEP_SECONDS"] = "0.1"
        command = *HPO, *launch, "--name", str(time.time()), "--trials", "9999"
        with served(*HPO, "dashboard", "--port", "0") as (url, server):
            search = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            time.sleep(seconds / 2)
            page = browser.new_page()
            page.goto(url)
            page.locator(".MuiCardActionArea-root").first.click()
            page.wait_for_function(DRAWN)
            time.sleep(5)
            others = psutil.Process().children(recursive=True)
            parts = {"Server": [server], "Browser": [p for p in others if "chrom" in p.name()]}
            before = {name: cpu_seconds(each) for name, each in parts.items()}
            time.sleep(seconds)
            whole = seconds * len(os.sched_getaffinity(0))
            taken = [(n, f"{(cpu_seconds(p) - before[n]) / whole:.1%}") for n, p in parts.items()]
            search.terminate()
            search.wait()
        print_table(("Beside a search on every core", "Share of the CPU"), taken)


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes if each.is_running())


if __name__ == "__main__":
    typer.run(main)
