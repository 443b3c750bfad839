"""The surrogates as tasks. Every method sees each range as positions from 0 to 1, with no prior.

python -m benchmarks.search.omniglot.suite    prints how well each predicts unseen trainings
"""

from functools import cache

import numpy as np
import torch

from benchmarks.figures import print_table
from benchmarks.search.omniglot.problems import (
    PROBLEMS,
    curves_file,
    problem_study,
    read_recordings,
)
from benchmarks.search.omniglot.surrogate import Surrogate, held_out_correlations
from benchmarks.search.tasks import Array, Config, Parameter, Task
from oneshot.config.shapes import cost_per_epoch

CHANCE = 0.95  # what a network scores that is over the cost cap, or more likely than not to diverge


def task(problem: str) -> Task:
    study = problem_study(problem)
    dimensions, epochs = study.spec.space.dimensions, np.arange(1, study.epochs + 1)

    @cache
    def surrogate() -> Surrogate:
        torch.set_num_threads(1)
        return Surrogate(study, read_recordings(curves_file(problem)))

    def curve(positions: Config) -> Array:
        params = {key: each.value(positions[key]) for key, each in dimensions.items()}
        if study.is_feasible(params):
            config, model = study.trial(params, 0), surrogate()
            if model.chance_of_diverging(config) < 0.5:
                return model.errors(config, epochs * cost_per_epoch(config) / model.unit)
        return np.full(len(epochs), CHANCE)

    parameters = tuple(map(Parameter, dimensions))
    return Task("omniglot", problem, parameters, len(epochs), lambda c: np.array([*map(curve, c)]))


def tasks() -> list[Task]:
    return [task(problem) for problem in PROBLEMS]


def main() -> None:
    for problem in PROBLEMS:
        found = held_out_correlations(problem_study(problem), read_recordings(curves_file(problem)))
        cells = [f"{correlation:.2f} ({count})" for correlation, count in found.values()]
        print_table((f"{problem}, epochs", *map(str, found)), [("Rank correlation", *cells)])


if __name__ == "__main__":
    main()
