"""`hpo.Sampler` and `hpo.Pruner` inside plain Optuna."""

import pickle

import numpy as np
import optuna
import pytest
from optuna.testing import pytest_samplers
from threadpoolctl import threadpool_info, threadpool_limits

import hpo


class TestOptunasOwnChecks(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return hpo.Sampler


def curve(trial):
    x, y = (trial.suggest_float(key, 0, 1) for key in "xy")
    for step in range(1, 21):
        trial.report(value := (x - 0.3) ** 2 + (y - 0.6) ** 2 + 1 / step, step)
        if trial.should_prune():
            raise optuna.TrialPruned()
    return value


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_it_converges_as_the_service_does_and_repeats_with_its_seed(direction, tmp_path):
    def objective(trial):
        bowl = sum((trial.suggest_float(key, -5, 5) - 1) ** 2 for key in "xyz")
        return bowl if direction == "minimize" else -bowl

    def run(sampler):
        study = optuna.create_study(direction=direction, sampler=sampler)
        study.optimize(objective, n_trials=40)
        return study

    first = run(sampler := hpo.Sampler(3))
    for again in (sampler, pickle.loads(pickle.dumps(sampler))):
        assert [t.params for t in run(again).trials] == [t.params for t in first.trials]
    assert run(hpo.Sampler(4)).trials[5].params != first.trials[5].params
    ours = hpo.optimize(objective, direction=direction, trials=40, runs=tmp_path)
    assert max(abs(first.best_value), abs(ours.value)) < 1e-3


@pytest.mark.parametrize("sampler", [hpo.Sampler, optuna.samplers.RandomSampler])
def test_the_pruner_saves_most_steps_and_lets_the_best_finish(sampler):
    study = optuna.create_study(sampler=sampler(seed=0), pruner=hpo.Pruner(seed=0))
    study.optimize(curve, n_trials=40)
    assert sum(len(trial.intermediate_values) for trial in study.trials) < 40 * 20 / 2
    assert study.best_trial.number == np.argmin([t.intermediate_values[1] for t in study.trials])


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_it_takes_any_choice_any_pruner_and_threads_and_changes_nothing_global():
    def objective(trial):
        return curve(trial) + trial.suggest_categorical("f", [min, max, sum])([1, 2])

    before = optuna.logging.get_verbosity(), np.random.get_state()[1].tolist()
    with threadpool_limits(2, "blas"):
        study = optuna.create_study(sampler=hpo.Sampler(0), pruner=optuna.pruners.HyperbandPruner())
        study.optimize(objective, n_trials=30, n_jobs=3)
        assert {
            each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"
        } == {2}
    assert study.best_params["f"] is min
    assert (optuna.logging.get_verbosity(), np.random.get_state()[1].tolist()) == before


def test_the_sampler_spreads_over_a_front_within_its_constraint():
    def objective(trial):
        x, y = (trial.suggest_float(key, 0, 1) for key in "xy")
        trial.set_constraint("y", 0.3 - y)
        return x + y, x**0.5

    study = optuna.create_study(directions=["minimize", "maximize"], sampler=hpo.Sampler(0))
    study.optimize(objective, 30)
    near = [trial.params["x"] for trial in study.best_trials if trial.params["y"] < 0.36]
    assert len(near) >= 8 and max(near) - min(near) > 0.6
