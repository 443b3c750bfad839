"""Kill a worker part of the way through a training, and check that the study loses nothing."""

import os
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import typer

import hpo
from hpo.storage.database import connect
from hpo.storage.registry import open_study

SETTINGS = {"search.epochs": 16, "search.finalists": 0, "search.pruner": "none"}


def main(device: str = "cuda") -> None:
    with tempfile.TemporaryDirectory() as runs, ThreadPoolExecutor() as pool:
        launch = pool.submit(
            hpo.launch, "demo", trials=2, workers=1, devices=[device], settings=SETTINGS, runs=runs
        )
        while not launch.done():
            time.sleep(0.1)
            with suppress(hpo.InputError):  # until the study exists
                study = open_study(connect(None, Path(runs)), None)
                if any(trial.step for trial in study.state().running()):
                    os.kill(next(iter(study.workers())).pid, signal.SIGKILL)
                    break
        launch.result()
        states = sorted(trial.state for trial in study.state().trials)
    print(*states)
    raise typer.Exit(int(states != ["COMPLETE", "COMPLETE", "LOST"]))


if __name__ == "__main__":
    typer.run(main)
