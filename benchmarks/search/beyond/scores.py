"""The three comparisons. Each scores one method's run on one task, and lower is better."""

import itertools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import optuna

from benchmarks.search.beyond.methods import PEERS, optunas, ours
from benchmarks.search.clock import Setting
from benchmarks.search.run import DATA
from benchmarks.search.suites import SUITES, references
from benchmarks.search.task import Array, Config, Task
from hpo.study.front import undominated

DRAWS, GENERATIONS, CHILDREN = 600, 12, 120  # that find a surrogate's best known front
FLOOR = 1e-4  # of a random feasible config's median gap
EARLIER_TRIALS = 100


def _ended(method: str, setting: Setting, objectives: int) -> list[Config]:
    if method == "hpo":
        return ours(setting, objectives)[0]
    return [trial.params for trial in optunas(method, setting, objectives).trials]


def _finals(task: Task, configs: list[Config]) -> Array:
    assert task.costs
    return np.column_stack([task.curves(configs)[:, -1], task.costs(configs)[:, -1]])


def hypervolume(points: Array, reference: Array) -> float:
    """Of two objectives."""
    front = np.minimum(points[undominated(points)], reference)
    return float(np.diff([*front[:, 0], reference[0]]) @ (reference[1] - front[:, 1]))


@cache
def best_known(task: Task) -> tuple[Array, float]:
    """The reference point, which is a random config's median in each objective, and the volume."""
    generator = np.random.default_rng(0)
    places = generator.random((DRAWS, len(task.parameters)))
    points = _finals(task, list(map(task.config, places)))
    reference = np.median(points, 0)
    for _ in range(GENERATIONS):
        parents = places[generator.choice(undominated(points), CHILDREN)]
        moves = generator.normal(0, 0.2, parents.shape) * (generator.random(parents.shape) < 0.4)
        places = np.concatenate([places, children := (parents + moves).clip(0, 1)])
        points = np.concatenate([points, _finals(task, list(map(task.config, children)))])
    return reference, hypervolume(points, reference)


@cache
def _of_table(suite: str, name: str) -> tuple[Array, float]:
    table = next(each.table for each in _tasks(suite) if each.name == name)
    assert table is not None
    return (reference := np.median(table, 0)), hypervolume(table, reference)


@cache
def _tasks(suite: str) -> list[Task]:
    return SUITES[suite](DATA)


def missed_volume(method: str, setting: Setting) -> float:
    """The share of the best known hypervolume that its complete trials miss."""
    task = setting.task
    reference, best = best_known(task) if task.table is None else _of_table(task.suite, task.name)
    return 1 - hypervolume(_finals(task, _ended(method, setting, 2)), reference) / best


def feasible_gap(method: str, setting: Setting) -> float:
    """The log10 of its winner's gap, in units of a random feasible config's. With none it is 1."""
    task, generator = setting.task, np.random.default_rng(0)

    def is_feasible(config: Config) -> bool:
        return bool(task.constraints and task.constraints(config).max() <= 0)

    if method != "hpo":
        winners = list(filter(is_feasible, _ended(method, setting, 1)))
    elif (winners := list(filter(None, [ours(setting)[1]]))) and not is_feasible(winners[0]):
        raise AssertionError(f"An infeasible config won on {task.name}.")
    drawn = (task.config(generator.random(len(task.parameters))) for _ in range(100_000))
    usual = np.median(task.curves(list(itertools.islice(filter(is_feasible, drawn), 21))))
    return math.log10(np.clip(task.curves(winners).min() / usual, FLOOR, 10)) if winners else 1.0


@cache
def _earlier(suite: str, name: str, turn: int, sign: int) -> optuna.Study:
    task = next(each for each in _tasks(suite) if each.name == name)
    task = replace(task, curves=lambda configs, curves=task.curves: sign * curves(configs))  # type: ignore[misc]
    return optunas(
        "Optuna TPE", Setting(task, zlib.crc32(f"{name}{turn}".encode()), EARLIER_TRIALS)
    )


def regret_with_earlier(method: str, setting: Setting) -> float:
    """The earlier studies are TPE's, of the folder's other tasks. Seeds share five sets of them."""
    task, sign = setting.task, -1 if "negated" in method else 1
    names = [each.name for each in _tasks(task.suite) if each.name != task.name]
    earlier = [_earlier(task.suite, name, setting.seed % 5, sign) for name in names]
    if method.startswith("hpo"):
        ended = ours(setting, earlier=earlier if method != "hpo" else ())[0]
    else:
        study = optunas(method.partition(",")[0], setting, 1, [s.best_params for s in earlier])
        ended = [trial.params for trial in study.trials]
    best, median = references()[task.suite, task.name]
    return float((task.curves(ended).min() - best) / (median - best))


@dataclass(frozen=True)
class Comparison:
    score: Callable[[str, Setting], float]
    suite: str
    trainings: int
    methods: tuple[str, ...]
    """The others are compared with the first."""


_ALL = "hpo", *PEERS
COMPARISONS = {
    "front, lcbench": Comparison(missed_volume, "lcbench", 20, _ALL),
    **{
        f"front, {t}": Comparison(missed_volume, f"tables-{t}", 50, _ALL)
        for t in ("nasbench201", "nmt")
    },
    "constrained": Comparison(feasible_gap, "constrained", 30, _ALL),
    **{
        f"{name}, {folder}": Comparison(regret_with_earlier, f"tables-{folder}", trials, methods)
        for folder in ("deepar", "xgboost")
        for name, trials, methods in (
            ("earlier, 5 trials", 5, ("hpo, earlier",)),
            ("earlier", 10, ("hpo, earlier", "hpo", "Optuna TPE, enqueued")),
            ("negated", 40, ("hpo, negated", "hpo")),
        )
    },
}
