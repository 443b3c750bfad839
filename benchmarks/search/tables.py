"""Tables of real trainings, with no steps. A config is answered by the nearest recorded one."""

import csv
import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.search.task import Array, Config, Parameter, Task

FOLDERS = "deepar", "nasbench201", "nmt", "xgboost"


def tables(folder: str, data: Path) -> list[Task]:
    space = json.loads((data / "tables" / folder / "space.json").read_text())
    parameters = tuple(_parameter(*each) for each in space["parameters"].items())
    (metric, direction), (cost, _), *_ = [*space["objectives"].items()] * 2

    def place(config: Config) -> list[float]:
        return [x for each in parameters for x in _coordinates(each, config[each.name])]

    def task(file: Path) -> Task:
        with file.open(newline="") as lines:
            rows = [row for row in csv.DictReader(lines) if math.isfinite(float(row[metric]))]
        places, sign = np.array(list(map(place, rows))), 1 if direction == "minimize" else -1
        table = np.array([[sign * float(row[metric]), float(row[cost])] for row in rows])
        lengths = (places**2).sum(1)

        def nearest(column: int, configs: list[Config]) -> Array:
            asked = np.array(list(map(place, configs)))
            return table[(lengths - 2 * asked @ places.T).argmin(1), column, None]

        made = Task(f"tables-{folder}", file.stem, parameters, 1, partial(nearest, 0), rough=True)
        return replace(made, best=table[:, 0].min(), costs=partial(nearest, 1), table=table)

    return [task(file) for file in sorted((data / "tables" / folder).glob("*.csv"))]


def _parameter(name: str, entry: dict[str, Any]) -> Parameter:
    if "choices" in entry:
        return Parameter(name, choices=tuple(map(str, entry["choices"])))
    return Parameter(name, entry["low"], entry["high"], entry["log"], entry["int"])


def _coordinates(each: Parameter, value: Any) -> list[float]:
    if each.choices:
        return [float(choice == value) for choice in each.choices]
    low, at, high = map(math.log if each.log else float, (each.low, float(value), each.high))
    return [(at - low) / (high - low)]
