"""What the search finds with several objectives, and under constraints."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.search.beyond.methods import ours
from benchmarks.search.beyond.scores import hypervolume
from benchmarks.search.clock import Setting
from benchmarks.search.task import Parameter, Task

PARAMETERS, STEPS = tuple(map(Parameter, "xyz")), np.arange(1, 17)


def task_of(loss, steps=1, **more):
    return Task("", "", PARAMETERS, steps, lambda cs: np.array([loss(**c) for c in cs]), **more)


def test_a_hypervolume_counts_each_area_once():
    points = np.array([[1, 3], [2, 1], [3, 2], [0, 9]], float)
    assert hypervolume(points, np.array([4.0, 4.0])) == 3 + 2 * 2


@pytest.mark.parametrize("seed", range(2))
def test_it_finishes_trials_along_the_whole_front(seed):
    task = task_of(lambda x, y, z: (1 - x) ** 2 + y + z + 0.1 / STEPS, 16)
    task = replace(task, costs=lambda configs: np.outer([0.1 + c["x"] for c in configs], STEPS))
    ended = ours(Setting(task, seed, 16 * 15), objectives=2)[0]
    near = [config["x"] for config in ended if config["y"] + config["z"] < 0.1]
    assert len(near) >= 4 and min(near) < 0.25 and max(near) > 0.7


@pytest.mark.parametrize("seed", range(2))
def test_it_finds_a_small_feasible_region_and_the_best_of_its_edge(seed):
    def outside(config):
        return np.array([sum((value - 0.8) ** 2 for value in config.values()) - 0.15**2])

    task = task_of(lambda x, y, z: [x + y + z], constraints=outside)
    winner = ours(Setting(task, seed, 35))[1]
    assert outside(winner) <= 0 and sum(winner.values()) < 2.4 - 0.15 * 3**0.5 + 0.02
