"""What a proposal costs as a study grows, beside Optuna's GP, on ten dimensions of Rosenbrock's.

python -m benchmarks.search.proposals
"""

import statistics
import time

import optuna
import typer
from scipy.optimize import rosen

import hpo
from benchmarks.figures import print_table

WINDOW = 40  # trials around each size, which hold several refits


def milliseconds(sampler: optuna.samplers.BaseSampler, trials: int) -> list[float]:
    times = []

    def objective(trial: optuna.Trial) -> float:
        began = time.perf_counter()
        point = [trial.suggest_float(f"x{index}", -5, 5) for index in range(10)]
        times.append(1000 * (time.perf_counter() - began))
        return float(rosen(point))

    optuna.create_study(sampler=sampler).optimize(objective, n_trials=trials + WINDOW // 2)
    return times


def main(longest: int = 5000) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    theirs = milliseconds(optuna.samplers.GPSampler(seed=0), 100)
    ours = milliseconds(hpo.Sampler(seed=0), longest)
    cases = ("Optuna's GP", theirs, 100), *(("hpo", ours, size) for size in (100, 1000, longest))
    print_table(
        ("Sampler", "Trials", "Mean, ms", "Longest, ms"),
        [
            (name, f"{size:,}", f"{statistics.fmean(near):.0f}", f"{max(near):.0f}")
            for name, times, size in cases
            for near in [times[size - WINDOW // 2 :][:WINDOW]]
        ],
    )


if __name__ == "__main__":
    typer.run(main)
