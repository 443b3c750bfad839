"""What each part of the `fast` recipe buys, on validation data: the recipe with one change.

python -m benchmarks.ablation
"""

from collections.abc import Iterator
from typing import Annotated, Any

import torch
import typer

from benchmarks.figures import percent, print_table
from benchmarks.fleet import train_all
from hpo.cli import options
from oneshot.config.schema import LAYERS, Config
from oneshot.metrics.validation import validation_error
from oneshot.nn.devices import find_device
from oneshot.training.run import best_model

CHANGES: dict[str, dict[str, Any]] = {
    "default": {},
    "no-splicing": {"batch.spliced": 0.0},
    "no-elastic": {"distortion.elastic": 0.0},
    "no-averaging": {"schedule.average": False},
    "no-turns-or-mirrors": {"batch.turns": False, "batch.mirrors": False},
    "no-centring": {"image.centre": False},
    "more-elastic": {"distortion.elastic": 5.5},
    "more-l2": {f"{layer}.l2": 0.00075 for layer in LAYERS},
    "evened-aspect": {"image.stretch": 0.5},
    "squared-distance": {"network.distance": "squared"},
}


def main(
    changes: Annotated[list[str] | None, typer.Argument()] = None,
    epochs: int = 96,
    seed: int = 0,
    device: options.Device = None,
    data: options.Data = None,
) -> None:
    torch.set_num_threads(1)
    budget = {"training.epochs": epochs, "training.seed": seed, "validation.every": epochs}
    jobs = [(name, Config.of(budget | CHANGES[name])) for name in changes or CHANGES]

    def rows() -> Iterator[tuple[str, str, str]]:
        for name, trainer in train_all(jobs, data, find_device(device)):
            model = best_model(trainer)
            assert model.summary
            every = trainer.config.replace({"validation.drawers": 20})
            posed = validation_error(model.scorer, trainer.validation, every)
            yield name, percent([model.summary.validation_error]), percent([posed])

    print_table(("Change", "Validation error, %", "Over poses and all 20 drawers"), rows())


if __name__ == "__main__":
    typer.run(main)
