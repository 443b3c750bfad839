"""Learning from earlier studies."""

from pathlib import Path

import optuna
import pytest

import hpo as api
from tests.studies import LOCAL, optuna_trials


def bowl(trial, keys="xyz", high=1):
    return sum((trial.suggest_float(key, 0, high) - 0.85) ** 2 for key in keys)


def earlier(name, objective, direction="minimize", storage=None):
    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(
        study_name=name, direction=direction, sampler=sampler, storage=storage
    )
    study.optimize(objective, 60)
    return study


def test_a_study_on_another_scale_and_space_helps_and_a_misleading_one_fades(hpo):
    good = earlier("good", lambda t: 7 - 1000 * bowl(t, "xyzw", high=1.2), "maximize")
    bad = earlier("bad", lambda t: -bowl(t))
    alone, helped = (api.optimize(bowl, trials=5, learn_from=each) for each in (None, good))
    assert helped.value < alone.value / 4
    assert api.optimize(bowl, trials=25, learn_from=[bad]).value < 0.005
    api.optimize(bowl, trials=12, learn_from=[bad, good], name="both")
    found = hpo("status", "--json").json["earlier"]
    assert [(e["name"], e["verdict"]) for e in found] == [("good", "helped"), ("bad", "misled")]
    assert "good helped" in hpo("status").out


def test_what_is_learnt_is_stored_so_the_earlier_database_may_go(hpo, launch, write):
    earlier("old", bowl, storage="sqlite:///old.db")
    before = Path("old.db").read_bytes()
    write("fit.py", "def objective(t):\n    return (t.suggest_float('x', 0, 1) - 0.85) ** 2")
    flags = "fit.py:objective", "--from", "old", "--from-storage", "sqlite:///old.db"
    launch(*flags, "--trials", 2)
    assert Path("old.db").read_bytes() == before
    Path("old.db").unlink()
    assert "old helped" in launch(*flags, "--trials", 8).out
    assert optuna_trials("fit")[0].value < 0.03
    assert "no study 'old'" in launch(*flags, "--name", "new", status=2).err
    assert not Path("old.db").exists()


def test_a_study_with_no_key_in_common_is_refused_and_costs_no_trial(hpo, launch, write):
    Path("hpo-runs").mkdir()
    earlier("old", lambda trial: bowl(trial, "ab"), storage=LOCAL)
    with pytest.raises(api.InputError, match="no key in common with this one: it has a, b"):
        api.optimize(bowl, learn_from="old", name="new")
    assert not any(trial.value for trial in optuna_trials("new"))
    api.optimize(bowl, name="new", trials=3)
    assert hpo("status", "--json").json["trials"]["complete"] == 3
    write("s.toml", 'command = ["true"]\nspace.n = { low = 1, high = 6 }')
    assert "no key in common" in launch("s.toml", "--from", "old", status=2).err
    with pytest.raises(api.InputError, match="not a list of Optuna studies"):
        api.optimize(bowl, learn_from=[3])
