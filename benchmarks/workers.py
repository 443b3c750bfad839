"""How busy a finished study kept its workers, and what became of their memory.

python -m benchmarks.workers [--storage URL] [--name NAME]
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import optuna
import typer

from benchmarks.figures import print_table
from hpo.cli import options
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
    study = options.find_study(storage, runs, name)
    state, stored = study.state(), study.database.optuna_storage(study.database.engine)
    rows = state.rows
    moments = [
        moment
        for each in optuna.get_all_study_names(stored)
        if each in (study.name, f"{study.name}.finalists")
        for trial in optuna.load_study(study_name=each, storage=stored).trials
        for moment in (trial.datetime_start, trial.datetime_complete)
        if moment
    ]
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
