"""Suites made from the 24 functions of BBOB. A loss is the distance above the known optimum.

Each task has an instance of its own, so no two share an optimum or a rotation.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.search.task import Array, Config, Parameter, Task

FUNCTIONS, DIMENSIONS = range(1, 25), (2, 5, 10, 20)
MATTER, AMONG = 5, 100
LEVELS = 4, 9, 17, 3, 6  # of a mixed task's three integers and two choices


def bbob(_: Path) -> list[Task]:
    """Four rounds of the functions, in which each takes every dimension in turn."""

    def task(turn: int, function: int) -> Task:
        size, instance = DIMENSIONS[(function + turn) % 4], 24 * turn + function
        problem = _problem(function, instance, size)
        name = f"f{function} d{size} i{instance}"
        return _task("bbob", name, _floats(size), problem, lambda c: list(c.values()))

    return [task(turn, function) for turn in range(4) for function in FUNCTIONS]


def sparse(_: Path) -> list[Task]:
    """Five parameters matter, among a hundred."""

    def task(function: int) -> Task:
        used = np.random.default_rng(function).permutation(AMONG)[:MATTER]
        problem, name = _problem(function, 100 + function, MATTER), f"f{function}"
        return _task("sparse", name, _floats(AMONG), problem, lambda c: [c[f"x{n}"] for n in used])

    return list(map(task, FUNCTIONS))


def mixed(_: Path) -> list[Task]:
    """Three floats, three integers and two shuffled choices. Each grid holds the optimum."""

    def task(function: int) -> Task:
        problem, generator = _problem(function, 200 + function, 8), np.random.default_rng(function)
        parameters, grids = list(_floats(3)), {}
        for index, count in enumerate(LEVELS, 3):
            grid, best = np.linspace(-4, 4, count), problem.optimum.x[index]
            grid += best - grid[np.abs(grid - best).argmin()]
            if index < 6:
                parameters.append(Parameter(f"x{index}", 0, count - 1, whole=True))
                grids[f"x{index}"] = dict[Any, float](enumerate(grid))
            else:
                parameters.append(Parameter(f"x{index}", choices=tuple("abcdef"[:count])))
                grids[f"x{index}"] = dict(zip("abcdef", generator.permutation(grid), strict=False))

        def point(config: Config) -> list[float]:
            return [grids[key][v] if key in grids else v for key, v in config.items()]

        return _task("mixed", f"f{function}", parameters, problem, point)

    return list(map(task, FUNCTIONS))


def _problem(function: int, instance: int, size: int) -> Any:
    import ioh

    return ioh.get_problem(function, instance, size)


def _floats(count: int) -> tuple[Parameter, ...]:
    return tuple(Parameter(f"x{index}", -5, 5) for index in range(count))


def _task(
    suite: str,
    name: str,
    parameters: Sequence[Parameter],
    problem: Any,
    point: Callable[[Config], list[float]],
) -> Task:
    def curves(configs: list[Config]) -> Array:
        ordered = ({each.name: config[each.name] for each in parameters} for config in configs)
        return np.array([[problem(point(config)) - problem.optimum.y] for config in ordered])

    return Task(suite, name, tuple(parameters), 1, curves, best=0.0)
