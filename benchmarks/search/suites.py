"""The public suites. They need only NumPy, onnxruntime and ioh, as the peers' environments have."""

import csv
import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.search.bbob import bbob, mixed, sparse
from benchmarks.search.constrained import constrained
from benchmarks.search.tables import FOLDERS, tables
from benchmarks.search.task import Array, Config, Parameter, Task


def lcbench(data: Path) -> list[Task]:
    folder, steps = data / "curves/lcbench", 52
    order = "batch_size learning_rate momentum weight_decay num_layers max_units max_dropout"
    parameters, names, codes = _described(folder, "OpenML_task_id", order.split())

    def task(name: str) -> Task:
        def predicted(column: int, configs: list[Config]) -> Array:
            values = np.repeat([[c[p.name] for p in parameters] for c in configs], steps, 0)
            epochs = np.tile(np.arange(1, steps + 1), len(configs))
            code = np.full((len(values), 1), codes["OpenML_task_id"][name])
            found = _predict(folder, code, np.column_stack([epochs, values]))
            return found[:, column].reshape(-1, steps)

        made = Task("lcbench", name, parameters, steps, lambda c: 1 - predicted(1, c) / 100)
        return replace(made, costs=partial(predicted, 0))  # the seconds that it has trained

    return [task(name) for name in names]


def xgboost(data: Path) -> list[Task]:
    """On the whole training set, averaged over ten folds."""
    folder, impute = data / "curves/rbv2_xgboost", "num.impute.selected.cpo"
    numbers = [
        *("nrounds", "eta", "gamma", "lambda", "alpha", "subsample", "max_depth"),
        *("min_child_weight", "colsample_bytree", "colsample_bylevel", "rate_drop", "skip_drop"),
    ]
    parameters, names, codes = _described(folder, "task_id", ["booster", impute, *numbers])

    def task(name: str) -> Task:
        def curves(configs: list[Config]) -> Array:
            used = [made.active(config) | {"task_id": name} for config in configs]
            code = [[codes[key][c[key]] for key in ("task_id", "booster", impute)] for c in used]
            values = [[*(c.get(key, 0) for key in numbers), 1, 10] for c in used]
            losses: Array = 1 - _predict(folder, np.array(code), np.array(values))[:, :1]
            return losses

        return (made := Task("xgboost", name, parameters, 1, curves))

    return [task(name) for name in names]


def taskset(data: Path) -> list[Task]:
    """A config is answered by the nearest recorded one, and the loss is capped at 1."""
    ranges = {
        "learning_rate": (1e-8, 10.0),
        "one_minus_beta1": (1e-4, 1.0),
        "one_minus_beta2": (1e-6, 1.0),
        "epsilon": (1e-10, 1e3),
        "l1": (1e-8, 10.0),
        "l2": (1e-8, 10.0),
        "linear_decay": (1e-7, 1e-4),
        "exponential_decay": (1e-6, 1e-3),
    }
    parameters = tuple(Parameter(name, *ends, log=True) for name, ends in ranges.items())
    widths = np.array([math.log(high / low) for low, high in ranges.values()])

    def task(file: Path) -> Task:
        recorded, losses = np.split(np.loadtxt(file, delimiter=",", skiprows=1), [len(ranges)], 1)
        recorded[:, 1:3] = 1 - recorded[:, 1:3]
        places, losses = np.log(recorded) / widths, np.fmin(losses, 1)

        def curves(configs: list[Config]) -> Array:
            asked = np.log([[config[name] for name in ranges] for config in configs]) / widths
            nearest: Array = losses[((places**2).sum(1) - 2 * asked @ places.T).argmin(1)]
            return nearest

        return Task("taskset", file.stem, parameters, losses.shape[1], curves)

    return [task(file) for file in sorted((data / "curves/taskset").glob("*.csv"))]


SUITES: dict[str, Callable[[Path], list[Task]]] = {
    **{
        each.__name__: each
        for each in (lcbench, taskset, xgboost, bbob, sparse, mixed, constrained)
    },
    **{f"tables-{folder}": partial(tables, folder) for folder in FOLDERS},
}
REFERENCES = Path(__file__).with_name("references.csv")


@cache
def tasks_of(suite: str, data: Path, development: bool) -> list[Task]:
    """Every third task, from the first, is for development. The others are reported."""
    return [task for n, task in enumerate(SUITES[suite](data)) if (n % 3 == 0) == development]


@cache
def references() -> dict[tuple[str, str], tuple[float, float]]:
    """By suite and task: the best loss known, and the median of a random config's best."""
    with REFERENCES.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {(r["suite"], r["task"]): (float(r["best"]), float(r["median"])) for r in rows}


def _described(
    folder: Path, task_key: str, order: list[str]
) -> tuple[tuple[Parameter, ...], list[str], dict[str, dict[str, int]]]:
    space = json.loads((folder / "config_space.json").read_text())
    entries = {each["name"]: each for each in space["hyperparameters"]}
    conditions = {
        each["child"]: (each["parent"], tuple(each.get("values") or [each["value"]]))
        for each in space["conditions"]
    }
    parameters = tuple(
        Parameter(
            name,
            entry.get("lower", 0),
            entry.get("upper", 1),
            entry.get("log", False),
            entry["type"] == "uniform_int",
            tuple(entry.get("choices", ())),
            conditions.get(name),
        )
        for name in order
        for entry in [entries[name]]
    )
    codes = json.loads((folder / "encoding.json").read_text())
    return parameters, entries[task_key]["choices"], codes


@cache
def _session(folder: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(folder / "model.onnx"), options)


def _predict(folder: Path, codes: Array, values: Array) -> Array:
    inputs = {"x_cat": codes.astype(np.int32), "x_cont": values.astype(np.float32)}
    return np.asarray(_session(folder).run(None, inputs)[0], float)
