"""Constrained problems from the literature. A loss is the distance above the best feasible value.

Every third is for development. Each comment gives the share of the space that is feasible.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.search.task import Array, Config, Parameter, Task

Problem = Callable[..., tuple[float, ...]]
"""Gives the value, and then the constraints, of which zero or less is feasible."""


def gramacy(x: float, y: float) -> tuple[float, ...]:  # 46%
    wave = math.sin(2 * math.pi * (x * x - 2 * y)) / 2
    return x + y, 1.5 - x - 2 * y - wave, x * x + y * y - 1.5


def gardner(x: float, y: float) -> tuple[float, ...]:  # 1.8%
    return math.sin(x) + y, math.sin(x) * math.sin(y) + 0.95


def vessel(shell: float, head: float, radius: float, length: float) -> tuple[float, ...]:  # 40%
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    cost += 3.1661 * shell**2 * length + 19.84 * shell**2 * radius
    volume = math.pi * radius**2 * (length + 4 / 3 * radius)
    return cost, 0.0193 * radius - shell, 0.00954 * radius - head, 1_296_000 - volume


def g09(*x: float) -> tuple[float, ...]:  # 0.5%
    a, b, c, d, e, f, g = x
    value = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6 + 7 * f * f
    return (
        value + g**4 - 4 * f * g - 10 * f - 8 * g,
        2 * a * a + 3 * b**4 + c + 4 * d * d + 5 * e - 127,
        7 * a + 3 * b + 10 * c * c + d - e - 282,
        23 * a + b * b + 6 * f * f - 8 * g - 196,
        4 * a * a + b * b - 3 * a * b + 2 * c * c + 5 * f - 11 * g,
    )


def spring(wire: float, coil: float, turns: float) -> tuple[float, ...]:  # 0.7%
    shear = (4 * coil**2 - wire * coil) / (12566 * wire**3 * (coil - wire) + 1e-12)
    return (
        (turns + 2) * coil * wire**2,
        1 - coil**3 * turns / (71785 * wire**4),
        shear + 1 / (5108 * wire**2) - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    )


def g04(a: float, b: float, c: float, d: float, e: float) -> tuple[float, ...]:  # 27%
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c * c
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    value = 5.3578547 * c * c + 0.8356891 * a * e + 37.293239 * a - 40792.141
    return value, u - 92, -u, v - 110, 90 - v, w - 25, 20 - w


def townsend(x: float, y: float) -> tuple[float, ...]:  # 69%
    t = math.atan2(x, y)
    edge = 2 * math.cos(t) - math.cos(2 * t) / 2 - math.cos(3 * t) / 4 - math.cos(4 * t) / 8
    value = -(math.cos((x - 0.1) * y) ** 2) - x * math.sin(3 * x + y)
    return value, x * x + y * y - edge**2 - 4 * math.sin(t) ** 2


PROBLEMS: list[tuple[Problem, Sequence[tuple[float, float]], float]] = [
    (gramacy, [(0, 1)] * 2, 0.599788),
    (gardner, [(0, 6)] * 2, 0.253235),
    (vessel, [(0.0625, 6.1875)] * 2 + [(10, 200)] * 2, 5885.33),
    (g09, [(-10, 10)] * 7, 680.630057),
    (spring, [(0.05, 2), (0.25, 1.3), (2, 15)], 0.0126652),
    (g04, [(78, 102), (33, 45)] + [(27, 45)] * 3, -30665.5387),
    (townsend, [(-2.25, 2.25), (-2.5, 1.75)], -2.0239884),
]


def constrained(data: Path) -> list[Task]:
    """The last is real: the best NAS-Bench-201 cell for CIFAR-100 among the quickest fifth."""
    from benchmarks.search.tables import tables

    def task(problem: Problem, ranges: Sequence[tuple[float, float]], best: float) -> Task:
        parameters = tuple(Parameter(f"x{n}", *ends) for n, ends in enumerate(ranges))

        def rows(configs: list[Config]) -> Array:
            return np.array([problem(*(c[p.name] for p in parameters)) for c in configs])

        made = Task("constrained", problem.__name__, parameters, 1, lambda c: rows(c)[:, :1] - best)
        return replace(made, constraints=lambda config: rows([config])[0, 1:])

    cells = tables("nasbench201", data)[2]
    assert cells.table is not None and cells.costs
    limit, costs = np.quantile(cells.table[:, 1], 0.2), cells.costs
    least = cells.table[cells.table[:, 1] <= limit, 0].min()
    quick = replace(
        cells,
        name="quick cells",
        curves=lambda configs: cells.curves(configs) - least,
        constraints=lambda config: costs([config])[0] - limit,
    )
    return [*(task(*each) for each in PROBLEMS), quick]
