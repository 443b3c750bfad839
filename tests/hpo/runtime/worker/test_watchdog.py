"""Trials that hang and machines that sleep, with real processes and PostgreSQL."""

import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from benchmarks.service.audit import violations
from benchmarks.service.fake_learner import Behaviour
from benchmarks.service.launcher import QUICK
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker.watchdog import Watchdog, hang_seconds
from hpo.study.state import StudyState
from hpo.study.trial import Cause, Trial
from hpo.study.trials import Trials
from tests.studies import eventually, is_gone, stored

IMPATIENT = replace(QUICK, grace=2.0, hang=1.5)


def under_way(study, trials=1):
    eventually(lambda: sum(trial.step >= 2 for trial in study.state().running()) == trials)


@pytest.mark.parametrize("objective", [False, True], ids=["learner", "objective"])
def test_a_hung_trial_is_ended_and_goes_on_from_its_checkpoint(
    launch, start, postgres, tmp_path, objective
):
    changes = {"storage": postgres.new_database(), "timing": IMPATIENT, "objective": objective}
    launcher = start(launch, **changes, behaviour=Behaviour(0.1, hang=tmp_path / "hang"))
    under_way(study := stored(changes["storage"]))
    processes = psutil.Process(launcher.pid).children(recursive=True)
    (tmp_path / "hang").touch()
    assert launcher.wait(90) == 0
    hung, retry = study.state().trials
    assert (hung.state, hung.detail[:7], retry.state) == ("LOST", "it hung", "COMPLETE")
    logs = [RunFolder(tmp_path, study).log_file(each).read_text() for each in (hung, retry)]
    assert ("in receive" if objective else "in take_step") in logs[0]
    assert "resumed at step" in logs[1]
    assert not list(violations(study, 1))
    assert all(is_gone(each.pid) for each in processes)


def test_a_launcher_replaces_its_only_worker_when_that_freezes(launch, start, postgres):
    storage = postgres.new_database()
    launcher = start(launch, storage=storage, timing=IMPATIENT, behaviour=Behaviour(0.1))
    under_way(study := stored(storage))
    (worker,) = psutil.Process(launcher.pid).children()
    worker.suspend()
    assert launcher.wait(90) == 0
    assert [trial.state for trial in study.state().trials] == ["LOST", "COMPLETE"]
    assert is_gone(worker.pid)


def test_a_sleep_loses_no_attempt_and_counts_towards_no_limit(launch, start, postgres):
    """It outlasts the grace, the time for a hang and the trial's own limit."""
    storage, settings = postgres.new_database(), {"finalists": 0, "pruner": "none"}
    timing = replace(QUICK, grace=4.0, hang=4.0)
    changes = {"trials": 2, "workers": 2, "settings": settings | {"trial_timeout": 8}}
    launcher = start(launch, storage=storage, timing=timing, behaviour=Behaviour(0.25), **changes)
    under_way(study := stored(storage), trials=2)
    eventually(lambda: all(trial.step >= 8 for trial in study.state().trials))
    assert study.state().trial_timeout == 8
    machine = [psutil.Process(launcher.pid), *psutil.Process(launcher.pid).children()]
    for process in machine:
        process.suspend()
    time.sleep(6)
    for process in machine:
        process.resume()
        time.sleep(0.5)  # one worker speaks before the other has woken
    assert launcher.wait(90) == 0
    assert [trial.state for trial in study.state().trials] == ["COMPLETE"] * 2


def test_the_time_allowed_grows_with_the_studys_steps_and_with_each_hang():
    trial = Trial(config_id=1, params={}, seed=0)
    slow = replace(trial, config_id=0, state="COMPLETE", step=2, seconds=400.0, value=1.0)
    hung = replace(trial, state="LOST", cause=Cause.HANG)

    def allowed(*rows, runs_user_code=False, limit=None, preparing=False):
        state = StudyState(Trials(rows), Trials(), 9, trial_timeout=limit)
        return hang_seconds(state, trial, 600, runs_user_code, preparing)

    assert [allowed(), allowed(slow), allowed(hung), allowed(hung, hung)] == [600, 2000, 2400, 9600]
    assert allowed(preparing=True) == 7200
    assert allowed(runs_user_code=True) is None
    assert allowed(slow, runs_user_code=True) == 2000
    assert allowed(slow, runs_user_code=True, limit=86400) == 87000


def test_code_that_computes_in_silence_has_not_hung():
    watchdog = Watchdog(runs_user_code=True)
    watchdog.quiet_seconds()
    subprocess.run([sys.executable, "-c", "sum(range(10**7))"], check=True)
    assert watchdog.quiet_seconds() == 0
