"""Pausing and resuming a user's own code, in real processes."""

import math
import shutil
import sys
from collections import Counter
from dataclasses import replace

import optuna

import hpo as api
from benchmarks.search.ours import VirtualStudy
from hpo.study.trial import Report
from tests.studies import LOCAL, optuna_trials, stored

STEPS = 16
SCRIPT = """
    import argparse, json, os, pathlib, time
    parser = argparse.ArgumentParser()
    parser.add_argument("--x", type=float)
    parser.add_argument("--y", type=float)
    asked, folder = parser.parse_args(), pathlib.Path(os.environ["HPO_CHECKPOINT"])
    first = int(os.environ["HPO_STEP"])
    if first:
        assert (folder / str(first)).read_text() == SAVED
    for step in range(first + 1, 17):
        (folder / str(step)).write_text("whole")
        print("hpo:", json.dumps({"step": step, "value": asked.x + 1 / step}), flush=True)
        time.sleep(0.02)
"""
STUDY = f"""
    command = [{sys.executable!r}, "-S", "fit.py"]
    steps = 16
    [space]
    x = {{ low = 0.0, high = 1.0 }}
    y = {{ low = 0.0, high = 1.0 }}
"""


def loss(params, step):
    return (params["x"] - 0.3) ** 2 + math.sin(9 * params["y"]) / 9 + params["x"] / step


def objective_in(folder, spoil=False):
    def objective(trial):
        params = {key: trial.suggest_float(key, 0, 1) for key in "xy"}
        if trial.checkpoint:
            assert (trial.checkpoint / "state").read_text() == f"{params} {trial.step}"
        if spoil and trial.number == 6:
            for each in folder.glob("hpo-runs/*/checkpoints/*"):
                shutil.rmtree(each)
        for step in range(trial.step + 1, STEPS + 1):
            with (folder / "steps").open("a") as file:
                print(trial.number, step, file=file)
            text = f"{params} {step}"
            trial.report(loss(params, step), step, lambda to, t=text: (to / "state").write_text(t))
            if trial.should_prune():
                raise optuna.TrialPruned()
        return loss(params, STEPS)

    return objective


def steps_in(folder):
    return [tuple(map(int, line.split())) for line in (folder / "steps").read_text().splitlines()]


def test_the_service_and_the_virtual_clock_make_the_same_decisions(hpo, tmp_path, storage):
    settings = {f"space.{key}": {"low": 0.0, "high": 1.0} for key in "xy"}
    result = api.optimize(
        objective_in(tmp_path),
        steps=STEPS,
        budget=200,
        workers=1,
        seed=3,
        storage=storage,
        settings=settings | {"search.checkpoints": 5},
    )
    real = stored(storage, result.study.study_name)
    study, steps = VirtualStudy(real.spec), []
    study.state = replace(study.state, budget=200)
    while trial := study.claim():
        first = trial.step * (trial.config_id in study.saved)
        for step in range(first + 1, STEPS + 1):
            if trial.state == "RUNNING":
                steps.append((trial.number, step))
                trial = study.report(trial, Report(step, loss(trial.params, step)))
        if trial.state == "RUNNING":
            study.report(trial, Report(None, trial.value, stop="budget"))
    assert steps_in(tmp_path) == steps
    assert [(t.params, t.state) for t in real.state().trials] == [
        (t.params, t.state) for t in study.state.trials
    ]
    order = [number for number, _ in steps]
    assert order != sorted(order) and len(steps) == 200
    assert list(tmp_path.glob("hpo-runs/*/checkpoints/*")) == [result.checkpoint.parent]


def test_workers_resume_each_others_trials_and_repeat_no_step(hpo, tmp_path):
    trials = api.optimize(objective_in(tmp_path), steps=STEPS, trials=24, workers=3).study.trials
    assert Counter(t.state.name for t in trials).keys() == {"COMPLETE", "PRUNED"}
    assert len(trials) == 24 and max(Counter(steps_in(tmp_path)).values()) == 1


def test_a_lost_checkpoint_costs_only_a_retraining(hpo, tmp_path):
    result = api.optimize(objective_in(tmp_path, spoil=True), steps=STEPS, trials=7, workers=1)
    assert max(Counter(steps_in(tmp_path)).values()) == 2
    assert hpo("status", "--json").json["steps"]["taken"] == len(steps_in(tmp_path))
    assert result.value == loss(result.params, STEPS)
    assert list(result.study.best_trial.intermediate_values) == list(range(1, STEPS + 1))


def test_a_command_is_resumed_and_starts_again_if_its_checkpoint_is_bad(write, launch, tmp_path):
    for name, saved in (("good", "whole"), ("bad", "something else")):
        write("fit.py", SCRIPT.replace("SAVED", repr(saved)))
        write(f"{name}.toml", STUDY)
        launch(f"{name}.toml", "--trials", 6)
        logs = "".join(log.read_text() for log in tmp_path.glob(f"hpo-runs/{name}-*/logs/*"))
        assert "resumed at step" in logs and ("it starts again" in logs) == (name == "bad")
        assert {trial.state.name for trial in optuna_trials(name)} == {"COMPLETE", "PRUNED"}


def test_a_time_limit_ends_with_a_finished_winner_and_keeps_the_paused(hpo, tmp_path, step_clock):
    result = api.optimize(objective_in(tmp_path), steps=STEPS, timeout=300, workers=1)
    state = stored(LOCAL, result.study.study_name).state()
    assert result.study.trials[result.trial].state.name == "COMPLETE"
    assert state.paused and state.horizon
