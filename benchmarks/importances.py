"""Importances beside Optuna's evaluators, on generated objectives whose effects are known.

Optuna's read only complete trials, so each is also given every trial's value at step 2.
"""

import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import typer
from optuna import importance

import hpo
from benchmarks.figures import print_table
from hpo.samplers.gp.effects import effects
from hpo.storage.database import connect
from hpo.storage.registry import open_study

STEPS, NOISE = 16, 0.1  # the noise is a share of the effects' standard deviation
SHAPES = (lambda x, c: x, lambda x, c: (x - c) ** 2, lambda x, c: abs(x - c), lambda x, c: x**4)
EVALUATORS: dict[str, Any] = {
    "PED-ANOVA": importance.PedAnovaImportanceEvaluator,
    "fANOVA": lambda: importance.FanovaImportanceEvaluator(seed=0),
    "Mean decrease in impurity": lambda: importance.MeanDecreaseImpurityImportanceEvaluator(seed=0),
}


@dataclass
class Generated:
    """Four to eight keys, of which two or more do nothing, and two interact."""

    seed: int

    def __post_init__(self) -> None:
        random = np.random.default_rng(self.seed)
        self.count = int(random.integers(4, 9))
        self.active = random.permutation(self.count)[: random.integers(2, min(self.count - 1, 5))]
        self.weights = np.cumprod([1, *random.uniform(0.3, 0.75, len(self.active) - 1)])
        self.shapes = [(random.choice(len(SHAPES)), random.uniform(0.2, 0.8)) for _ in self.active]
        self.coupling = random.uniform(0, 0.3)
        self.keys = [f"x{index}" for index in range(self.count)]

    def final(self, x: Any) -> Any:
        terms = []
        for index, (shape, centre) in zip(self.active, self.shapes, strict=True):
            whole = SHAPES[shape](np.linspace(0, 1, 200), centre)
            terms.append((SHAPES[shape](x[index], centre) - whole.mean()) / whole.std())
        return self.weights @ np.array(terms) + self.coupling * terms[0] * terms[1]

    def shares(self) -> Any:
        """Total Sobol indices, as parts of their sum."""
        a, b = np.random.default_rng(0).random((2, self.count, 200_000))
        mixed = (np.where(np.arange(self.count)[:, None] == n, b, a) for n in range(self.count))
        totals = np.array([np.square(self.final(each) - self.final(a)).mean() for each in mixed])
        return totals / totals.sum()

    def __call__(self, trial: Any) -> float:
        final = self.final([trial.suggest_float(key, 0, 1) for key in self.keys])
        luck = NOISE * np.random.default_rng(trial.seed).normal(size=STEPS + 1)
        for step in range(trial.step + 1, STEPS + 1):
            value = float(final * (1 - 0.5 / step) + 6 / step + luck[0] + luck[step] / 2)
            trial.report(value, step, save=lambda folder: (folder / "state").touch())
            if trial.should_prune():
                raise optuna.TrialPruned
        return value


def estimates(objective: Generated, trials: int) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as runs, warnings.catch_warnings(action="ignore"):
        study = hpo.optimize(
            objective, trials=trials, steps=STEPS, seed=objective.seed, runs=runs
        ).study
        stored = open_study(connect(None, Path(runs)), None)
        found = {"hpo": effects(stored.spec, stored.state().trials).shares}
        early = optuna.create_study()
        for row in study.trials:
            config: Any = {"params": row.params, "distributions": row.distributions}
            early.add_trial(optuna.create_trial(**config, value=row.intermediate_values[2]))
        for name, evaluator in EVALUATORS.items():
            for label, source in ((name, study), (f"{name}, at step 2", early)):
                found[label] = importance.get_param_importances(source, evaluator=evaluator())
    return found


def main(first_seed: int = 0, objectives: int = 10, trials: int = 60) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    results: dict[str, list[tuple[bool, float, float]]] = {}
    for objective in map(Generated, range(first_seed, first_seed + objectives)):
        true = objective.shares()
        for method, found in estimates(objective, trials).items():
            shares = np.array([found.get(key, 0) for key in objective.keys])
            right = bool(found) and shares.argmax() == true.argmax()
            row = right, shares[true == 0].max(), np.abs(shares - true).sum() / 2
            results.setdefault(method, []).append(row)
    print_table(
        ("Method", "Leader right", "Most for a key with no effect", "Share misplaced"),
        [
            (method, sum(right), f"{max(idle):.1%}", f"{np.mean(errors):.1%}")
            for method, rows in results.items()
            for right, idle, errors in [zip(*rows, strict=True)]
        ],
    )


if __name__ == "__main__":
    typer.run(main)
