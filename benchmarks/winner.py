"""A study's exported winner beside its default config, retrained for the same compute.

python -m benchmarks.winner best.toml

The seeds are ones that the search never saw. Validation decides; the tests are only reported.
"""

from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks.figures import percent, print_table
from benchmarks.fleet import train_all
from hpo.cli import options
from hpo.study_file import load_config, parse_overrides
from oneshot import evaluation
from oneshot.data import held_out
from oneshot.devices import find_device
from oneshot.model import best_model

FIRST_SEED = 1001  # a search's own seeds are hashes
COLUMNS = ("Validation error", "lake_400", "wide", "mnist")


def main(
    winner: Path,
    study: str = "omniglot",
    seeds: int = 3,
    settings: options.Settings = None,
    device: options.Device = None,
    data: options.Data = None,
) -> None:
    torch.set_num_threads(1)
    changes = parse_overrides(settings or [])
    configs = {"winner": load_config(winner, changes), "default": load_config(study, changes)}
    jobs = [
        ((name, seed), config.replace({"training.seed": FIRST_SEED + seed}))
        for seed in range(seeds)
        for name, config in configs.items()
    ]
    scores = {name: np.zeros((seeds, len(COLUMNS))) for name in configs}
    for (name, seed), trainer in train_all(jobs, data, find_device(device)):
        model = best_model(trainer)
        scores[name][seed] = (
            model.record.validation_error,
            evaluation.lake_400(model, data).accuracy,
            evaluation.Exam(model.scorer, held_out.alphabets(model.config, data))
            .one_shot()
            .accuracy,
            evaluation.mnist(model, data).accuracy,
        )
        print(f"{name}, seed {seed}: {scores[name][seed].round(4)}, cost {trainer.cost:.3g}")
    scores["winner less default"] = scores["winner"] - scores["default"]
    print_table(("%", *COLUMNS), [(name, *map(percent, each.T)) for name, each in scores.items()])


if __name__ == "__main__":
    typer.run(main)
