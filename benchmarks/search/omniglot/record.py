"""Record real trainings over a problem's space. Run again, it adds to the file.

python -m benchmarks.search.omniglot.record PROBLEM --minutes 5
"""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks.fleet import train_all
from benchmarks.search.omniglot.problems import (
    SHORT_BUDGETS,
    Recording,
    append_recording,
    curves_file,
    problem_study,
    read_recordings,
    without,
)
from hpo.cli import options
from hpo.learners.siamese.configs import TrialConfigs
from hpo.samplers.prior import Points, Prior
from hpo.study.space import Params
from oneshot.config.schema import Config
from oneshot.nn.devices import find_device

CYCLE = 7  # prime, so that every kind of draw gets every length
MOVED = 0.3  # the share of dimensions in which a neighbour of the default config differs from it


def drawn(prior: Prior, kind: int, generator: np.random.Generator) -> Points:
    """Where a sampler with no priors starts, where ours does, or where both end: among the good."""
    anywhere, believed = generator.random(len(prior.centre)), prior.draw(1, generator)[0]
    near = np.where(generator.random(len(believed)) < MOVED, believed, prior.centre)
    return (anywhere, believed, near)[kind]


def planned(study: TrialConfigs, seed: int) -> tuple[Params, int]:
    """A recording's config and length. How long it trains never depends on how well it does."""
    full = study.default.training.epochs
    if seed % (4 * CYCLE) == 1:  # repeats of one config measure the noise between seeds
        return study.spec.baseline or {}, study.epochs
    lengths = {0: full, 4: study.epochs}
    # Around the default config, where every method starts, and not where our priors point.
    prior, generator = Prior(without(study, "prior").spec), np.random.default_rng(seed)
    while True:
        point = drawn(prior, seed % 3, generator)
        params = {
            key: float(f"{value:.4g}") if isinstance(value, float) else value
            for key, value in prior.params(point).items()
        }
        if study.is_feasible(params):
            return params, lengths.get(seed % CYCLE, SHORT_BUDGETS[-1])


def main(
    problem: str,
    minutes: float = 5.0,
    output: Path | None = None,
    device: options.Device = None,
    data: options.Data = None,
) -> None:
    torch.set_num_threads(1)
    study, path = problem_study(problem), output or curves_file(problem)
    done = {each.seed for each in read_recordings(path)} if path.exists() else set()
    deadline = time.monotonic() + 60 * minutes

    def jobs() -> Iterator[tuple[Params, Config]]:
        for seed in itertools.filterfalse(done.__contains__, itertools.count()):
            if time.monotonic() > deadline:
                return
            params, epochs = planned(study, seed)
            budget = {"training.epochs": epochs, "training.patience": epochs}
            yield params, study.retraining(params, seed).replace(budget)

    for params, trainer in train_all(jobs(), data, find_device(device)):
        curve = {each.epoch: each.error for each in trainer.history}
        diverged, seed = trainer.history[-1].stop == "diverged", trainer.config.training.seed
        append_recording(path, Recording(params, seed, trainer.cost, diverged, curve))
    print(f"{path} has {len(read_recordings(path))} trainings.")


if __name__ == "__main__":
    typer.run(main)
