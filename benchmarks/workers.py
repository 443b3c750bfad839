"""How busy a finished study kept its workers, and what became of their memory.

python -m benchmarks.workers [--storage URL] [--name NAME]
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import typer

from benchmarks.figures import print_table
from hpo.cli import options
from hpo.cli.location import Location
from hpo.runtime.run_folder import RunFolder
from hpo.study.trial import Trial

BLOCK = 20


def memory(trials: Sequence[Trial]) -> tuple[float, float, float]:
    whole, shared = (
        np.array([trial.environment[key] for trial in trials]) for key in ("memory_mb", "shared_mb")
    )
    return whole.max(), np.median(whole).round(), np.median(whole - shared).round()


def main(
    name: options.Name = None, storage: options.Storage = None, runs: options.Runs = options.RUNS
) -> None:
    study = Location(storage, runs, name).study
    state = study.state()
    rows = state.rows
    # A paused trial's start in Optuna leaves out its wait, so the logs have the true times.
    logs = (RunFolder(runs, study).path / "logs").iterdir()
    lines = [line for log in logs for line in log.read_text(encoding="utf-8").splitlines()]
    moments = [datetime.fromisoformat(line[:19]) for line in lines if line[:4].isdigit()]
    seconds, workers = (max(moments) - min(moments)).total_seconds(), {t.worker for t in rows}
    busy = sum(trial.seconds for trial in rows) / (seconds * len(workers))
    print(f"{len(state.finished)} trials {dict(Counter(t.stop for t in state.finished))}")
    print(f"{len(workers)} workers trained or validated for {busy:.1%} of {seconds / 60:.1f} min.")
    print_table(
        ("From trial", "A worker's memory: most, MB", "Median", "Median without shared files"),
        [
            (start, *memory(state.finished[start : start + BLOCK]))
            for start in range(0, len(state.finished), BLOCK)
        ],
    )


if __name__ == "__main__":
    typer.run(main)
