"""`hpo.optimize` beside `Study.optimize`, which is the oracle."""

import copy
import json
import logging
import os
import pickle
import subprocess
import sys
from pathlib import Path

import optuna
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from optuna import pruners, samplers
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState, create_trial

import hpo as api
from tests.studies import LOCAL, plain

UNIT = {"x": FloatDistribution(0, 1)}


def line(trial):
    return 1 + trial.suggest_float("x", 0, 1)


def rows(study):
    return repr(
        [
            (t.state, t.value, sorted(t.params.items()), sorted(t.intermediate_values.items()))
            for t in study.trials
        ]
    )


def test_twenty_styles_give_optunas_trials_on_one_worker_and_run_on_two(tmp_path):
    # Two threads, so that OpenMP has started before each fork.
    variables = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    command = sys.executable, Path(__file__).with_name("styles.py"), "found", "--bonus", "4000"
    subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True, timeout=900)
    found = json.loads((tmp_path / "found").read_text())
    assert len(found) == 20
    for name, (theirs, one, two) in found.items():
        assert one == theirs, name
        assert [t[0] for t in two["trials"]] == [t[0] for t in theirs["trials"]], name
        assert two["processes"] >= 2 and type(two["read"]) is type(theirs["read"]), name
    changed = found["a_method_and_settings_that_the_script_changed"][2]["trials"]
    assert {int(value) for _, value, _ in changed} == {4230}
    assert found["a_look_at_earlier_trials_and_a_file_of_results"][2]["read"] == [*"0123"]


CALLS = st.one_of(
    st.tuples(st.just("suggest_float"), st.floats(-9, 0), st.floats(0, 9), st.just({})),
    st.tuples(st.just("suggest_float"), st.floats(1e-9, 1), st.just(5), st.just({"log": True})),
    st.tuples(st.just("suggest_float"), st.just(-1), st.just(1), st.just({"step": 0.1})),
    st.tuples(st.just("suggest_int"), st.integers(1, 4), st.just(90), st.just({"log": True})),
    st.tuples(
        st.just("suggest_int"), st.sampled_from([-6, 0, 6]), st.just(6), st.just({"step": 3})
    ),
    st.tuples(
        st.just("suggest_categorical"),
        st.lists(st.sampled_from([None, "a", 2, 2.5, (3, 4), abs]), min_size=1, unique=True),
        st.just({}),
    ),
)
FATES = "return", "return", "raise", "prune", "nan", "inf", "none", "enqueue", "nan report"
PRUNERS = {
    "default": lambda: None,
    "median": lambda: pruners.MedianPruner(1),
    "halving": pruners.SuccessiveHalvingPruner,
    "threshold": lambda: pruners.ThresholdPruner(upper=1),
}


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    calls=st.lists(st.tuples(st.booleans(), CALLS), min_size=1, max_size=5),
    steps=st.lists(st.integers(0, 20), max_size=5, unique=True),
    fates=st.lists(st.sampled_from(FATES), min_size=8, max_size=8),
    direction=st.sampled_from(["minimize", "maximize"]),
    pruner=st.sampled_from(list(PRUNERS)),
    seed=st.integers(0, 99),
)
@pytest.mark.filterwarnings("ignore")
def test_any_objective_gets_optunas_parameters_values_and_states(
    hpo, calls, steps, fates, direction, pruner, seed
):
    def objective(trial):
        total, fate = trial.suggest_float("x", -1, 1), ["return", *fates][trial.number]
        total += trial.suggest_int("dependent", int(9 * total), 9) / 9
        for index, (conditional, (method, *arguments, keywords)) in enumerate(calls):
            if not conditional or total > 0:
                value = getattr(trial, method)(f"p{index}", *arguments, **keywords)
                total += value / 9 if isinstance(value, int | float) else len(repr(value)) / 9
        for step in steps:
            trial.report(float("nan") if fate == "nan report" else total + step / 9, step)
            if trial.should_prune():
                raise optuna.TrialPruned()
        if fate in ("raise", "prune"):
            raise KeyError() if fate == "raise" else optuna.TrialPruned()
        if fate == "enqueue":
            trial.study.enqueue_trial({"x": 0.5, "dependent": -3})
        return {"nan": float("nan"), "inf": float("inf"), "none": None}.get(fate, total)

    def parts():
        return {"sampler": samplers.RandomSampler(seed), "pruner": PRUNERS[pruner]()}

    theirs = optuna.create_study(direction=direction, **parts())
    theirs.optimize(objective, n_trials=9, catch=(KeyError,))
    if not any(trial.value is not None for trial in theirs.trials):
        return
    ours = api.optimize(objective, n_trials=9, catch=(KeyError,), direction=direction, **parts())
    assert rows(ours.study) == rows(theirs)
    if theirs.get_trials(states=[TrialState.COMPLETE]):
        assert (ours.params, ours.value) == (theirs.best_params, theirs.best_value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "sampler",
    [
        lambda: samplers.TPESampler(seed=0, n_startup_trials=3),
        lambda: samplers.CmaEsSampler(seed=0, popsize=4, warn_independent_sampling=False),
        lambda: samplers.GridSampler({"n": [1, 2], "m": [0, 9], "shape": ["1", "23"]}, seed=0),
        lambda: samplers.BruteForceSampler(seed=0),
    ],
    ids=["TPE", "CMA-ES", "grid", "brute force"],
)
def test_samplers_that_read_the_study_propose_what_they_would_under_optuna(hpo, storage, sampler):
    exhaustive = isinstance(sampler(), samplers.GridSampler | samplers.BruteForceSampler)
    shapes = ["1", "23"] if exhaustive else [(1,), (2, 3)]

    def objective(trial):
        shape = trial.suggest_categorical("shape", shapes)
        value = sum(map(int, shape)) + trial.suggest_int("n", 1, 2) * trial.suggest_int("m", 0, 9)
        for step in range(4):
            trial.report(value, step)
            if trial.should_prune():
                raise optuna.TrialPruned()
        return value

    parts = {"sampler": sampler(), "pruner": pruners.HyperbandPruner(1, 4)}
    theirs = optuna.create_study(study_name="same", **parts)
    theirs.optimize(objective, n_trials=16)
    parts = {"sampler": sampler(), "pruner": pruners.HyperbandPruner(1, 4)}
    ours = api.optimize(objective, n_trials=16, name="same", storage=storage, **parts)
    assert rows(ours.study) == rows(theirs)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exception_that_catch_does_not_name_is_raised_and_ends_the_launch(hpo, workers):
    def objective(trial):
        if trial.number in (1, 4):
            raise {1: ValueError, 4: KeyError}[trial.number]("no such layer")
        return line(trial)

    with pytest.raises(KeyError, match="no such layer"):
        api.optimize(objective, n_trials=500, catch=ValueError, workers=workers, name="s")
    states = [t.state.name for t in optuna.load_study(study_name="s", storage=LOCAL).trials]
    assert states[1] == states[4] == "FAIL" and "RUNNING" not in states
    assert len(states) == 5 if workers == 1 else len(states) < 100


@pytest.mark.parametrize("workers", [1, 2])
def test_callbacks_run_in_the_caller_once_a_trial_and_can_stop_the_study(hpo, workers):
    seen = []

    def objective(trial):
        for step in range(trial.step + 1, 9):
            trial.report(line(trial), step, save=lambda folder: None)
            if trial.should_prune():
                raise optuna.TrialPruned()
        return line(trial)

    def callback(study, trial):
        seen.append((trial.number, trial.state))
        if trial.number >= 5:
            study.stop()

    result = api.optimize(objective, n_trials=300, steps=8, callbacks=[callback], workers=workers)
    assert sorted(seen) == [(trial.number, trial.state) for trial in result.study.trials]
    assert 6 <= len(seen) < 300 and TrialState.PRUNED in dict(seen).values()


def test_a_callback_may_use_the_trial_that_the_objective_kept_and_its_error_is_raised(hpo):
    kept = []

    def callback(study, trial):
        assert kept[-1].study.best_value == study.best_value
        raise OverflowError

    with pytest.raises(OverflowError):
        api.optimize(lambda t: kept.append(t) or line(t), callbacks=[callback], name="s")
    assert len(optuna.load_study(study_name="s", storage=LOCAL).trials) == 1


@pytest.mark.filterwarnings("ignore")
def test_a_copy_of_a_trial_reports_to_it_and_a_grid_may_hold_tuples(hpo):
    def objective(trial):
        copy.deepcopy([trial])[0].report(4, 1)
        return sum(trial.suggest_categorical("shape", [(1,), (2, 3)]))

    grid = samplers.GridSampler({"shape": [(2, 3)]})
    (trial,) = api.optimize(objective, sampler=grid, n_trials=1).study.trials
    assert (trial.value, trial.intermediate_values) == (5, {1: 4})


def test_n_trials_adds_to_a_named_study_and_trials_is_its_total(hpo, caplog):
    def count(**options):
        return len(api.optimize(line, name="s", **options).study.trials)

    assert [count(n_trials=3), count(n_trials=2), count(trials=6)] == [3, 5, 6]
    assert not caplog.records
    assert count(trials=6) == 6 and "Nothing was run" in caplog.text
    with pytest.raises(api.InputError, match="only one"):
        count(trials=9, n_trials=1)


def test_a_plain_study_goes_on_with_its_trials_direction_queue_and_attributes(hpo, storage):
    from optuna_dashboard import get_note, save_note

    theirs = optuna.create_study(study_name="old", storage=plain(storage), direction="maximize")
    theirs.optimize(lambda trial: 10 * line(trial), n_trials=4)
    theirs.tell(theirs.ask(), state=TrialState.FAIL)
    unanswered, before = theirs.ask(UNIT), theirs.trials
    theirs.enqueue_trial({"x": 0.25})
    theirs.set_user_attr("winner", "Ada")
    save_note(theirs, "What I found")
    with pytest.raises(api.InputError, match="direction maximize"):
        api.optimize(line, name="old", storage=storage, direction="minimize")

    result = api.optimize(line, name="old", storage=storage, trials=8)
    after = result.study.trials
    assert (result.value, result.params) == (theirs.best_value, theirs.best_params)
    assert len(after) == 9 and after[6].params == {"x": 0.25}
    for old, new in zip(before, after, strict=False):
        assert (old.state, old.value, old.user_attrs) == (new.state, new.value, new.user_attrs)
    assert result.study.user_attrs == {"winner": "Ada"}
    assert get_note(theirs) == "What I found"

    theirs.tell(unanswered, 99)
    assert hpo("status", "--storage", storage, "--json").json["best"]["value"] == 99
    assert api.optimize(line, name="old", storage=storage, n_trials=1).trial == unanswered.number


def test_an_added_trial_that_breaks_a_constraint_does_not_win(hpo):
    study = api.optimize(line, trials=1, name="s").study
    for value, excess in ((0.1, 1), (0.2, 0)):
        fields = {"params": {"x": 0.5}, "distributions": UNIT, "value": value}
        study.add_trial(create_trial(**fields, system_attrs={"constraints": [excess]}))
    assert api.winner("s").value == study.best_value == 0.2


def test_with_no_feasible_trial_there_is_no_result(hpo):
    with pytest.raises(api.InputError, match="met its constraints"):
        api.optimize(lambda trial: trial.set_constraint("size", 1) or line(trial), trials=2)


def test_a_call_with_no_name_is_a_new_study_unless_trials_await_it(hpo):
    scale = 1

    def objective(trial):
        trial.set_user_attr(
            "saw", [trial.study.user_attrs.get("folds"), trial.user_attrs.get("by")]
        )
        trial.study.set_user_attr("last", trial.number)
        return scale * trial.suggest_int("n", 1, 1)

    assert api.optimize(objective, trials=1).value == 1
    scale = 5
    study = api.optimize(objective, trials=1).study
    assert study.best_value == 5
    study.set_user_attr("folds", 3)
    study.enqueue_trial({"n": 1}, user_attrs={"by": "hand"})
    again = api.optimize(objective, trials=2).study
    assert again.trials[1].user_attrs["saw"] == [3, "hand"] and study.user_attrs["last"] == 1
    assert api.optimize(objective, trials=1).study.study_name != study.study_name


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_equal_choices_and_nan_are_each_tried_and_the_winner_is_the_one_that_won(hpo):
    choices, seen = [1, 1.0, True, float("nan")], []

    def objective(trial):
        seen.append(repr(choice := trial.suggest_categorical("c", choices)))
        return 0 if type(choice) is float and choice == 1 else 1

    result = api.optimize(objective, trials=4)
    assert sorted(seen) == sorted(map(repr, choices))
    assert repr(result.params) == repr(pickle.loads(pickle.dumps(result.study)).best_params)
    assert repr(result.params["c"]) == repr(json.loads(hpo("export", "--json").out)["c"]) == "1.0"


def test_optunas_logging_is_left_as_its_user_set_it(hpo):
    optuna.logging.set_verbosity(logging.DEBUG)
    try:
        api.optimize(line, trials=12, settings={"search.sampler": "tpe"})
        assert optuna.logging.get_verbosity() == logging.DEBUG
    finally:
        optuna.logging.set_verbosity(logging.WARNING)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sampler": "tpe"}, "set search.sampler"),
        ({"pruner": pruners.NopPruner(), "settings": {"search.pruner": "none"}}, "leave one out"),
        ({"sampler": samplers.RandomSampler(), "settings": {"space.x.prior": 1}}, "own sampler"),
        ({"catch": ("ValueError",)}, "classes of exceptions"),
        ({"callbacks": [3]}, "not a list of functions"),
        ({"n_trials": 0}, "n_trials is 0"),
        ({"name": ""}, "printable characters"),
        ({"storage": optuna.storages.InMemoryStorage()}, "give the database's URL"),
        ({"arguments": ["--epochs"]}, "no arguments"),
        ({"settings": {"space.x": {"low": 2.0, "high": 3.0}}}, "objective allows 0 to 1"),
    ],
)
def test_a_wrong_keyword_is_named(hpo, options, cause):
    with pytest.raises(api.InputError, match=cause):
        api.optimize(line, **options)
