"""Objectives that were written for Optuna, run in real processes."""

import csv
import json
import math
import subprocess
import sys
import tomllib

import numpy as np
import optuna
import pytest
from optuna.distributions import IntDistribution

import hpo as api
from tests.studies import LOCAL, optuna_trials, stored

HOSTILE = "=1+1|<img src=x onerror=window.ran=1>$\\frac$"


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_every_kind_of_suggestion_is_kept_as_optuna_keeps_it(hpo, storage):
    offset = np.float32(-1e9)  # which the closure takes along

    def objective(trial):
        low = trial.suggest_int("low", 1, 50, log=True)
        high = trial.suggest_int("high", 2 * low, 200, step=2)
        share = trial.suggest_float("share", -1, 1, step=0.25)
        shape = trial.suggest_categorical("shape", [(1, 2), (3,), dict])
        if trial.suggest_categorical("kind", [None, True, "text", 2.5]) is None:
            trial.suggest_float("rate", 1e-9, 1, log=True)
        assert trial.suggest_int("low", 1, 50, log=True) == trial.params["low"] == low
        assert trial.suggest_float("one", 3, 3) == 3 and shape in [(1, 2), (3,), dict]
        assert trial.study.trials[trial.number].state.name == "RUNNING"
        trial.set_user_attr("seed", np.array([trial.number]))
        return np.array([offset + 1e6 * (high - low) * share])

    result = api.optimize(objective, direction="maximize", trials=25, workers=1, storage=storage)
    trials = result.study.trials
    assert [(t.state.name, t.user_attrs["seed"]) for t in trials] == [
        ("COMPLETE", [n]) for n in range(25)
    ]
    for trial in trials:
        low, high, share = (trial.params[key] for key in ("low", "high", "share"))
        assert trial.distributions["high"] == IntDistribution(2 * low, 200, step=2)
        assert 2 * low <= high <= 200 and high % 2 == 0 and share % 0.25 == 0
        assert ("rate" in trial.params) == (trial.params["kind"] is None)
        assert trial.value == pytest.approx(-1e9 + 1e6 * (high - low) * share)
    assert {trial.params["shape"] for trial in trials} == {(1, 2), (3,), dict}
    assert (result.params, result.value) == (result.study.best_params, result.study.best_value)


@pytest.mark.parametrize("steps", [range(20), range(100, 1001, 100)], ids=["from 0", "skipping"])
def test_trials_that_fall_behind_are_pruned_and_keep_their_last_report(hpo, steps):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in steps:
            trial.report(x + 1 / (1 + step), step)
            if trial.should_prune():
                trial.set_user_attr("asked at", step)
                raise optuna.TrialPruned()
        return x + 100  # which every pruned trial's report beats

    result = api.optimize(objective, trials=30, workers=1)
    complete, pruned = (
        [t for t in result.study.trials if t.state.name == s] for s in ("COMPLETE", "PRUNED")
    )
    assert len(complete) + len(pruned) == 30 and len(pruned) > 10
    assert all(sorted(trial.intermediate_values) == list(steps) for trial in complete)
    for trial in pruned:
        assert trial.value == trial.intermediate_values[trial.user_attrs["asked at"]]
    assert result.value == 100 + min(trial.params["x"] for trial in complete)
    assert stored(LOCAL, result.study.study_name).spec.steps == steps[-1]


def test_an_objective_that_never_asks_is_never_pruned(hpo):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(1, 10):
            trial.report(x, step)
        return x

    trials = api.optimize(objective, steps=9, trials=12, workers=1).study.trials
    assert {(t.state.name, len(t.intermediate_values)) for t in trials} == {("COMPLETE", 9)}


def test_a_budget_counts_steps_and_a_larger_one_extends(hpo):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(10):
            trial.report(x, step)
            if trial.should_prune():
                raise optuna.TrialPruned()
        return x

    for budget in (55, 90):
        trials = api.optimize(objective, budget=budget, name="s").study.trials
        assert sum(len(trial.intermediate_values) for trial in trials) == budget
        assert hpo("status", "--json").json["done"]


def test_a_study_file_gives_priors_a_baseline_and_fixed_values(launch, write):
    write(
        "code/train.py",
        """
        import sys
        from helper import distance

        def objective(trial):
            assert "torch" not in sys.modules
            trial.suggest_int("layers", 1, 9)
            trial.suggest_categorical("kind", ["a", "b", "c"])
            return distance(trial.suggest_float("rate", 1e-8, 1, log=True))
        """,
    )
    write("code/helper.py", "distance = lambda rate: abs(rate - 2e-3)")
    write(
        "code/study.toml",
        """
        objective = "train.py:objective"
        search = { sampler = "random", trials = 30 }
        baseline = { rate = 0.5, kind = "c" }
        space = { rate = { prior = 1e-3, spread = 0.05 }, layers = 4, misspelt = 1 }
        """,
    )
    ended = launch("code/study.toml")
    assert "the priors' centre has 0.001" in ended.out and "names 'misspelt'" in ended.err
    first, second, *others = (trial.params for trial in optuna_trials("study"))
    assert [first, second] == [{"layers": 4, "kind": "c", "rate": rate} for rate in (0.5, 1e-3)]
    assert np.median([abs(math.log10(each["rate"]) + 3) for each in others]) < 0.6  # uniform: 2
    assert {each["layers"] for each in others} == {4}


def test_every_command_works_in_the_users_own_units(hpo, launch, write, postgres, page, tmp_path):
    write("pack/__init__.py", "")
    write(
        "pack/age.py",
        f"""
        def score(trial):
            x = trial.suggest_float({HOSTILE!r}, -1, 1)
            if trial.suggest_categorical("kind", [{HOSTILE!r}, None]):
                x += trial.suggest_int("extra", 0, 3)
            trial.report(-50 - x, 1)
            return -40 - x
        """,
    )
    named = "--direction", "maximize", "--set", "metric=net profit"
    assert "net profit -39" in launch("pack.age:score", "--trials", 24, *named).out
    best = hpo("status", "--json").json["best"]
    assert best["value"] == -40 - best["params"][HOSTILE] - best["params"].get("extra", 0)
    hpo("export", "-o", "best.json", "--csv", "trials.csv")
    assert json.loads((tmp_path / "best.json").read_text()) == best["params"]
    assert tomllib.loads(hpo("export").out) == {
        k: v for k, v in best["params"].items() if v is not None
    }
    with (tmp_path / "trials.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["kind"] for row in rows} == {"", f"'{HOSTILE}"} and f"'{HOSTILE}" in rows[0]
    assert all((row["extra"] == "") == (row["kind"] == "") for row in rows)
    assert "keeps no model" in hpo("export", "--model", "model", status=2).err

    hpo("report")
    page.goto((tmp_path / "report.html").as_uri())
    assert HOSTILE in page.inner_text("table") and page.evaluate("window.ran") is None
    assert "Winner's net profit" in page.inner_text("body")
    assert page.locator("section img.chart").count() == 2

    assert "direction is 'maximize' there" in launch("pack.age:score", status=2).err
    hpo("copy", url := postgres.new_database())
    launch("pack.age:score", "--trials", 26, *named, "--storage", url)
    assert len(optuna_trials("pack.age-score", url)) == 26


def test_each_worker_has_its_own_gpu_and_its_threads(launch, write, tmp_path, monkeypatch):
    write("bin/nvidia-smi", "#!/bin/sh\necho GPU-a; echo GPU-b")
    (tmp_path / "bin" / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setattr("hpo.runtime.machine.placement.usable_cores", lambda: 8)
    write(
        "train.py",
        """
        import os, pathlib, time

        def objective(trial):
            names = "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"
            trial.set_user_attr("saw", [os.environ[name] for name in names])
            pathlib.Path(f"{trial.number}.begun").touch()
            while len(list(pathlib.Path().glob("*.begun"))) < 2:
                time.sleep(0.05)
            return 0
        """,
    )
    api.optimize("train.py:objective", trials=2, threads=4)
    seen = sorted(trial.user_attrs["saw"] for trial in optuna_trials("train"))
    assert seen == [["GPU-a", "4"], ["GPU-b", "4"]]
    assert "no device 'cuda:2'" in launch("train.py:objective", "--device", "cuda:2", status=2).err


def test_a_notebooks_cells_run_and_show_in_tracebacks(hpo):
    cells = [
        "import hpo; scale = 3",
        "def objective(trial):\n    return scale * trial.suggest_int('n', 1, 2) / (scale - 2)",
        "print(*(hpo.optimize(objective, trials=4, workers=n).value for n in (1, 2)))",
        "scale = 2; hpo.optimize(objective, trials=1, workers=1)",
    ]
    script = "from IPython import InteractiveShell as Shell\n"
    script += f"for cell in {cells!r}: ended = Shell.instance().run_cell(cell)\n"
    script += "print('ended with', ended.error_in_exec)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines()[0] == "3.0 3.0"
    error = output.rpartition("ended with")[2]
    assert "/ (scale - 2)" in error and "ZeroDivisionError" in error


def test_what_a_script_sets_in_its_own_modules_reaches_the_objective(write):
    write("config.py", "OPTIONS, SCALE, MISSING = {'shift': 0}, 1, object()")
    write(
        "model.py",
        """
        import config

        def objective(trial, options=config.OPTIONS, missing=config.MISSING):
            assert missing is config.MISSING
            return config.SCALE * trial.suggest_int("one", 1, 1) + options["shift"]
        """,
    )
    write(
        "script.py",
        """
        import config, hpo, model

        for config.SCALE, config.OPTIONS["shift"] in (10, 1), (100, 2):
            print(hpo.optimize(model.objective, trials=1, workers=1).value)
        """,
    )
    assert subprocess.check_output([sys.executable, "script.py"]).split() == [b"11.0", b"102.0"]


def test_a_file_that_starts_a_study_on_import_is_refused(launch, write):
    write(
        "train.py", "import hpo\ndef objective(trial): return 0\nhpo.optimize(objective, trials=1)"
    )
    assert "put that call under" in launch("train.py:objective", status=2).err


def test_an_objective_can_stop_its_study(hpo):
    def objective(trial):
        if trial.number == 2:
            trial.study.stop()
        return trial.suggest_categorical("f", [np.tanh, np.sin])(0) + (trial.number - 1) * 1e308

    trials = api.optimize(objective, workers=1).study.trials
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 3
    hpo("report")
