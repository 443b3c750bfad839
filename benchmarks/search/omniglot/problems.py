"""The benchmark's problems, and the file of recorded trainings that each has."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpo.learners.siamese.configs import TrialConfigs
from hpo.learners.siamese.study_file import load_study
from hpo.study.space import Params

# The `omniglot` study, made small enough that many configs can be recorded at full length.
_SMALL = {
    "image.size": 24,
    "space.image.size.low": 16,
    "space.image.size.high": 32,
    "search.max_macs": 20e6,
    "space.schedule.decay": 1.0,  # it did not vary in the recordings
    "batch.per_epoch": 10,
    "validation.drawers": 8,
}
PROBLEMS: dict[str, dict[str, Any]] = {
    # This one is for development,
    "omniglot": _SMALL | {"training.epochs": 192, "search.epochs": 64},
    # and this one is reported. In it a sixth of the data makes overfitting the danger.
    "five-alphabets": _SMALL
    | {"data.alphabets": "small2", "training.epochs": 96, "search.epochs": 32},
}
SHORT_BUDGETS = 1, 4, 16  # in epochs; most recordings end at the last


@dataclass(frozen=True)
class Recording:
    params: Params
    seed: int
    cost: float
    diverged: bool
    curve: dict[int, float]
    """The validation error after each epoch."""

    def cost_at(self, epoch: int) -> float:
        return self.cost * epoch / max(self.curve)


def problem_study(problem: str, **changes: Any) -> TrialConfigs:
    return TrialConfigs(load_study("omniglot", PROBLEMS[problem] | changes))


def without(study: TrialConfigs, *fields: str) -> TrialConfigs:
    """`study` with `fields` cleared in every dimension of its space."""
    cleared = dict.fromkeys(fields)
    dimensions = {k: d.model_copy(update=cleared) for k, d in study.spec.space.dimensions.items()}
    space = study.spec.space.model_copy(update={"dimensions": dimensions})
    return TrialConfigs(study.spec.model_copy(update={"space": space}))


def curves_file(problem: str) -> Path:
    return Path(__file__).with_name(f"{problem}.csv")


def read_recordings(path: Path) -> list[Recording]:
    recordings = []
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            values = {key: json.loads(cell) for key, cell in row.items()}
            seed, cost, diverged, curve = map(values.pop, ("seed", "cost", "diverged", "curve"))
            recordings.append(Recording(values, seed, cost, diverged, dict(curve)))
    return recordings


def append_recording(path: Path, recording: Recording) -> None:
    row = {
        **recording.params,
        "seed": recording.seed,
        "cost": recording.cost,
        "diverged": recording.diverged,
        "curve": [(epoch, round(error, 5)) for epoch, error in recording.curve.items()],
    }
    with path.open("a", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        if not file.tell():
            writer.writerow(row)
        writer.writerow(json.dumps(value, separators=(",", ":")) for value in row.values())
