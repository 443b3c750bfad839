"""The surface near the best config, and what the search can reach with it."""

import math

import numpy as np
import optuna
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import special_ortho_group
from sklearn.gaussian_process.kernels import Matern

import hpo
from hpo.samplers.gp import surface as module
from hpo.samplers.gp.local import basin_start
from hpo.samplers.gp.surface import Shape, Surface, fit_shape, warped

OPTIMUM = np.random.default_rng(0).uniform(0.15, 0.85, 100)


def sample(count=30, seed=0):
    generator = np.random.default_rng(seed)
    offsets = generator.normal(size=(count, 4))
    metric = np.diag([0.5, 0.2, 0.3, 0.3])
    metric[0, 1] = 0.1
    return offsets, np.square(offsets).sum(1) + generator.random(count), Shape(metric, 0.01, 0.7)


def search(function, size, trials, seed=0):
    def objective(trial):
        return function(np.array([trial.suggest_float(f"x{n}", 0, 1) for n in range(size)]))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=hpo.Sampler(seed))
    study.optimize(objective, n_trials=trials, catch=(MemoryError,))
    return study


def bowl(x):
    return np.square(x - OPTIMUM[: len(x)]).sum()


def test_the_surface_is_the_textbooks_with_its_mean_and_variance_solved_for():
    offsets, losses, shape = sample()
    kernel, scaled, asked = Matern(nu=2.5), offsets @ shape.metric.T, sample(5, 1)[0]
    inverse = np.linalg.inv(kernel(scaled) + 0.01 * np.eye(30))
    targets, cross = warped(losses, 0.7), kernel(asked @ shape.metric.T, scaled)
    residuals = targets - (level := inverse.sum(0) @ targets / inverse.sum())
    variance = residuals @ inverse @ residuals / 30 * (1 - np.diag(cross @ inverse @ cross.T))
    mean, deviation = (surface := Surface(shape, offsets, losses)).predict(asked)
    assert mean == pytest.approx(level + cross @ inverse @ residuals)
    assert deviation == pytest.approx(variance**0.5)
    for part, slope in enumerate(surface.slopes(asked[0])[2:]):
        numeric = approx_fprime(asked[0], lambda x, n=part: surface.predict(x[None])[n][0])
        assert slope == pytest.approx(numeric, abs=1e-4)


@pytest.mark.parametrize("turning", [0, 2])
def test_the_fit_follows_the_true_gradient(monkeypatch, turning):
    def check(function, start, **_):
        at = start + np.random.default_rng(0).normal(0, 0.2, len(start))
        numeric = approx_fprime(at, lambda x: function(x)[0], 1e-6)
        assert function(at)[1] == pytest.approx(numeric, abs=1e-3)
        raise StopIteration

    monkeypatch.setattr(module, "minimize", check)
    offsets, losses, shape = sample()
    shape.metric[0, 1] *= bool(turning)
    with pytest.raises(StopIteration):
        fit_shape(offsets, losses, np.array([0, 1, 2, 2]), turning, shape, 10)


def test_the_fit_tells_noise_from_none():
    offsets = np.random.default_rng(0).normal(size=(60, 2))
    losses, luck = np.square(offsets).sum(1), np.random.default_rng(1).normal(size=60)

    def noise(values):
        shape = fit_shape(offsets, values, np.arange(2), 2, Shape(np.eye(2) / 3), 60)
        return np.std(Surface(shape, offsets, values).means - warped(values, shape.softness))

    assert noise(losses) < noise(losses + luck) / 100


def test_a_descent_ends_when_it_is_spent_but_not_in_a_lull_of_noise():
    falling = 1 + 0.3 ** np.arange(30)
    assert basin_start(falling[:20], 10) == 0
    assert 30 <= basin_start(np.concatenate([falling, np.ones(8), [5, 4, 3]]), 10) <= 41
    assert basin_start(np.random.default_rng(0).normal(size=200), 10) == 0


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_a_bowl_is_descended_at_any_scale(scale):
    assert search(lambda x: scale * bowl(x), 3, 50).best_value < 1e-8 * scale


def test_a_narrow_valley_off_the_axes_is_followed():
    turn = special_ortho_group.rvs(4, random_state=0) * [[1], [10], [100], [300]]
    assert search(lambda x: np.square(turn @ (x - OPTIMUM[:4])).sum(), 4, 120).best_value < 1e-4


def test_the_few_parameters_that_matter_are_found_among_many():
    assert search(lambda x: bowl(x[:3]), 60, 80).best_value < 1e-4  # random search has 1e-2


@pytest.mark.parametrize("penalty", [MemoryError, math.inf, 1e30])
def test_a_region_that_fails_is_left_and_spoils_nothing_beside_it(penalty):
    def function(x):
        if x[0] < OPTIMUM[0] + 0.03:
            return bowl(x)
        if penalty is MemoryError:
            raise MemoryError
        return penalty

    study = search(function, 4, 80)
    assert study.best_value < 1e-6
    assert sum(trial.params["x0"] > OPTIMUM[0] + 0.03 for trial in study.trials) < 20


def test_a_deeper_basin_is_found_once_the_first_is_spent():
    def function(x):
        return min(0.1 + np.square(x - 0.5).sum(), 6 * np.square(x - 0.1).sum())

    assert search(function, 2, 200).best_value < 1e-6


def test_a_float_lands_on_its_bound_only_where_the_loss_falls_towards_it():
    study = search(lambda x: x[0] + bowl(x[1:3]), 6, 80)
    assert study.best_params["x0"] == 0
    others = [trial.params[f"x{n}"] for trial in study.trials for n in range(1, 6)]
    assert np.isin(others, (0, 1)).mean() < 0.03
