import random

import optuna
import pytest

from hpo.samplers.gp.effects import effects
from hpo.storage.adoption import plain_study


def found(objective, trials=60, direction="minimize", seed=0):
    study = optuna.create_study(direction=direction, sampler=optuna.samplers.RandomSampler(seed))
    study.optimize(objective, trials)
    return effects(*plain_study(study.directions, study.trials))


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_shares_and_effects_are_those_of_the_score_whatever_a_few_trials_return(direction):
    def objective(trial):
        much, little, _ = (trial.suggest_float(key, 0, 1) for key in ("much", "little", "never"))
        return 1e308 if trial.number == 7 else 8 * much + 1.5 * little

    result = found(objective, direction=direction)
    assert result.shares == pytest.approx({"much": 0.966, "little": 0.034, "never": 0}, abs=0.01)
    [effect] = result.leading
    assert effect.means == pytest.approx([8 * x + 0.75 for x in effect.values], abs=0.2)


def test_a_key_counts_only_where_it_is_used():
    def objective(trial):
        if trial.suggest_categorical("kind", ["a", "b", "c"]) == "a":
            return 2 * trial.suggest_float("own", -1, 1)
        return 0.1 * trial.suggest_float("other", -1, 1)

    shares = found(objective).shares
    assert shares["own"] > 0.3 and shares["other"] < 0.02


@pytest.mark.parametrize(("keys", "trials"), [(3, 12), (5, 30), (27, 20), (27, 60)])
def test_noise_is_seldom_taken_for_an_effect(keys, trials):
    noise = random.Random(0)

    def objective(trial):
        return noise.gauss() + 0 * sum(trial.suggest_float(f"x{n}", 0, 1) for n in range(keys))

    assert sum(bool(found(objective, trials, seed=seed).shares) for seed in range(20)) <= 1
