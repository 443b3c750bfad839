"""Real processes and real signals, with the fake learner behind the seam."""

import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from benchmarks.service.audit import violations
from benchmarks.service.chaos import chaos
from benchmarks.service.fake_learner import Behaviour, FakeLearner, fake_spec
from benchmarks.service.launcher import QUICK
from hpo.learners.base import Resources
from hpo.runtime.launcher.opening import Request, open_for_launch
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.launcher.supervisor import Supervisor
from hpo.runtime.run_folder import RunFolder
from hpo.storage.database import Database
from hpo.storage.url import parse_url
from hpo.study.trial import derive_seed
from tests.studies import eventually, is_gone, stored

SLOW = Behaviour(step_seconds=0.2)


def part_way(study):
    """The worker of a trial that has passed its fourth epoch."""
    eventually(lambda: any(t.state == "RUNNING" and t.step >= 4 for t in study.state().trials))
    return psutil.Process(next(iter(study.workers())).pid)


@pytest.mark.parametrize(
    ("storage", "sampler"),
    [("sqlite", "tpe"), ("postgresql", "fitted")],
    indirect=["storage"],
)
def test_launchers_that_start_together_on_an_empty_database_count_exactly(
    launch, start, storage, sampler
):
    changes = {"storage": storage, "trials": 30, "settings": {"sampler": sampler}}
    launchers = [start(launch, **changes, behaviour=Behaviour(0.03)) for _ in range(3)]
    assert [each.wait(180) for each in launchers] == [0, 0, 0]
    study = stored(storage)
    assert not list(violations(study, 30))
    assert study.state().winner.confirmed
    assert len({trial.worker for trial in study.state().trials}) > 1
    folder = RunFolder(launch.runs, study).path
    assert len(list(folder.glob("logs/trial-*.log"))) == len(study.state().trials)
    assert len(list(folder.glob("checkpoints/*"))) <= 3 * 3  # each finalist's three runs


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_an_ended_launcher_leaves_no_orphan_and_the_same_command_resumes(
    launch, start, number, status
):
    launcher, study = start(launch, behaviour=SLOW), stored(launch.storage)
    worker = part_way(study)
    launcher.send_signal(number)
    assert launcher.wait(60) == status
    eventually(lambda: is_gone(worker.pid))
    assert [trial.state for trial in study.state().trials] == ["WAITING"]
    assert start(launch).wait(60) == 0
    (trial,) = study.state().trials
    assert (trial.state, trial.environment["resumed_at"] >= 4) == ("COMPLETE", True)


@pytest.mark.parametrize(
    ("storage", "number"),
    [("sqlite", signal.SIGKILL), ("postgresql", signal.SIGSTOP)],
    indirect=["storage"],
)
def test_a_lost_workers_trial_goes_on_from_its_checkpoint(launch, start, storage, number):
    launcher, study = start(launch, storage=storage, workers=2, behaviour=SLOW), stored(storage)
    part_way(study)
    owner = study.state().trials[0].worker
    checkpoint = RunFolder(launch.runs, study).checkpoint(study.state().trials[0])
    eventually(lambda: int(checkpoint.read_text()) >= 2)
    pid = next(each.pid for each in study.workers() if each.id == owner)
    os.kill(pid, number)
    eventually(lambda: len(study.state().trials) == 2)
    if number == signal.SIGSTOP:
        os.kill(pid, signal.SIGCONT)
    assert launcher.wait(60) == 0
    lost, retry = study.state().trials
    assert (lost.state, retry.state, retry.attempt) == ("LOST", "COMPLETE", 2)
    assert retry.environment["resumed_at"] >= 2
    assert not list(violations(study, 1))


def test_a_worker_that_wakes_late_leaves_the_finished_trials_checkpoint_alone(launch, start):
    first, study = start(launch, behaviour=SLOW), stored(launch.storage)
    sleeper = part_way(study)
    first.send_signal(signal.SIGSTOP)  # or it would kill the sleeper once the study is done
    sleeper.suspend()
    try:
        assert start(launch).wait(60) == 0
    finally:
        sleeper.resume()
    eventually(lambda: is_gone(sleeper.pid))
    (trial,) = study.state().finished
    checkpoint = RunFolder(launch.runs, study).checkpoint(trial)
    assert int(checkpoint.read_text()) == trial.step == 16


def test_a_trial_that_always_kills_its_worker_is_given_up_with_the_reason(launch, start):
    deadly = Behaviour(deadly_seed=derive_seed(0, "trial", 1))
    assert start(launch, trials=3, behaviour=deadly).wait(120) == 0
    study = stored(launch.storage)
    attempts = [trial for trial in study.state().trials if trial.config_id == 1]
    assert [trial.stop for trial in attempts] == ["lost", "lost", "given up"]
    assert "killed by SIGKILL" in attempts[-1].detail
    assert not list(violations(study, 3))


def test_when_every_trial_fails_the_launch_stops_early_with_the_cause(launch, start, tmp_path):
    assert start(launch, trials=5000, behaviour=Behaviour(raises=True)).wait(120) == 1
    assert "ValueError: the learner is broken" in (tmp_path / "log").read_text().splitlines()[-1]
    assert len(stored(launch.storage).state().finished) < 100


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")
def test_a_full_disk_stops_the_launch_and_corrupts_nothing(launch, start, tmp_path):
    launcher = start(launch, trials=60, behaviour=Behaviour(0.02))
    study = stored(launch.storage)
    eventually(lambda: len(study.state().finished) > 2)
    room = (tmp_path / "studies.db").stat().st_size + 20_000
    resource.prlimit(next(iter(study.workers())).pid, resource.RLIMIT_FSIZE, (room, room))
    assert launcher.wait(120) == 1
    assert "disk" in (tmp_path / "log").read_text().splitlines()[-1]
    assert start(launch, trials=60).wait(120) == 0
    assert not list(violations(study, 60, log=(tmp_path / "log").read_text()))


def test_workers_ride_out_an_outage_and_give_up_on_a_long_one(launch, start, postgres, tmp_path):
    changes = {"storage": postgres.new_database(), "behaviour": SLOW}
    launcher, study = start(launch, **changes), stored(changes["storage"])
    part_way(study)
    postgres.stop("immediate")
    postgres.start()
    assert launcher.wait(90) == 0
    assert [trial.state for trial in study.state().trials] == ["COMPLETE"]

    launcher = start(launch, **changes, trials=500, timing=replace(QUICK, outage=2))
    eventually(study.workers)
    postgres.stop()
    try:
        assert launcher.wait(90) == 1
    finally:
        postgres.start()
    assert "has been out of reach for 2 s" in (tmp_path / "log").read_text().splitlines()[-1]


def test_a_launcher_waits_out_an_outage_before_and_after_its_workers_run(postgres, tmp_path):
    def read_in_an_outage():
        postgres.stop()
        with ThreadPoolExecutor() as threads:
            reading = threads.submit(study.state)
            postgres.start()
            return reading.result().target

    pool = WorkerPool(FakeLearner(fake_spec()), [Resources()], tmp_path)
    database = Database(parse_url(postgres.new_database()), patience=0)
    study = open_for_launch(database, "fake", pool, Request({"trials": 7}))
    assert read_in_an_outage() == 7
    assert Supervisor(study, pool).run(timeout=1e-9) == "timeout"
    assert read_in_an_outage() == 7


def test_status_lists_the_workers_and_stop_sends_them_away(launch, start, hpo):
    launcher = start(launch, trials=50, behaviour=SLOW, settings={"pruner": "none"})
    place = "--storage", launch.storage
    worker = part_way(stored(launch.storage))
    (listed,) = hpo("status", *place, "--json").json["workers"]
    assert (listed["pid"], listed["device"], listed["trial"]) == (worker.pid, "cpu", 0)
    assert "run `hpo stop` first" in hpo("delete", *place, "--yes", status=2).err
    assert "no worker is left" in hpo("stop", *place).out
    assert launcher.wait(60) == 0
    assert hpo("status", *place, "--json").json["trials"]["running"] == 0


def test_a_short_storm_on_sqlite():
    assert chaos(None, faults=6, seed=1, trials=6) == []


def test_a_short_storm_on_two_objectives_and_a_constraint(postgres):
    assert chaos(postgres, faults=6, seed=2, trials=8, front=True) == []


def test_a_short_storm_on_postgresql(postgres):
    assert chaos(postgres, faults=9, seed=0, trials=12) == []
