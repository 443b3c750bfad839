import os
import threading
from types import SimpleNamespace

import psutil
import pytest
import torch

from benchmarks.busy import busy_cores
from benchmarks.service.fake_learner import FakeLearner
from hpo.api.this_machine import on_free_cores
from hpo.learners.base import Resources
from hpo.reporting.export import Export
from hpo.runtime import threads
from hpo.runtime.attempt import Attempt
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.notices import Notices
from hpo.runtime.run_folder import RunFolder
from tests.simulated import machine
from tests.studies import claim, new_study, optuna_trials


class Load:
    """Eight cores of sixteen, on a virtual clock."""

    def __init__(self, monkeypatch):
        self.now = self.ours = self.theirs = self.others = 0.0
        clock = SimpleNamespace(monotonic=lambda: self.now, sleep=self.wait)
        monkeypatch.setattr(threads, "time", clock)
        monkeypatch.setattr(threads, "allowed_cpus", lambda: list(range(8)))
        monkeypatch.setattr(threads, "cpu_seconds", lambda _: self.ours)
        monkeypatch.setattr(psutil, "cpu_times", self.cpu_times)

    def wait(self, seconds, ours=0):
        self.now += seconds
        self.ours += seconds * ours
        self.theirs += seconds * self.others

    def cpu_times(self, percpu):
        seconds = [(self.ours + self.theirs) / 8] * 8 + [self.now] * 8
        return [SimpleNamespace(user=each, nice=0, system=0) for each in seconds]


def test_the_threads_follow_the_load_of_other_programs_on_the_allowed_cores(monkeypatch):
    load, seen = Load(monkeypatch), []
    free = threads.FreeThreads(8)
    for load.others in (0, 1, 4, 8, 6, 0):
        load.wait(2, ours=min(free(), 8 - load.others))
        seen.append(free())
    assert seen == [8, 8, 4, 1, 2, 8]
    load.others = 8
    load.wait(1)
    load.others = 0
    assert free() == 8  # a load that has passed changes nothing


def test_a_trial_changes_its_threads_between_steps_and_the_user_is_told_once(tmp_path, caplog):
    study, given = new_study(f"sqlite:///{tmp_path}/studies.db", 1), []
    learner, counts = FakeLearner(study.spec), iter([4, 4, 1, 1] + [4] * 20)
    learner.set_threads = given.append
    coordinator, folder, leave = Coordinator(study), RunFolder(tmp_path, study), threading.Event()
    attempt = Attempt(
        claim(study), learner, coordinator, folder, leave, lambda *_: None, counts.__next__
    )
    attempt.run(Resources("cpu", 4, flexible=True), lambda: False)
    assert given == [1, 4]
    notices, export = Notices("a", tmp_path), Export(study, learner)
    for _ in range(2):
        notices.check_trials(study.state())
    assert caplog.messages == [threads.BUSY]
    assert "thread count changed" in export.config(export.trial())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it needs Linux")
def test_beside_a_busy_loop_a_real_worker_takes_one_thread(hpo, monkeypatch, tmp_path):
    (tmp_path / "train.py").write_text(
        "import os\nobjective = lambda trial: int(os.environ['OMP_NUM_THREADS'])"
    )
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("hpo.runtime.placement.usable_cores", lambda: 2)
    with busy_cores():
        said = hpo("launch", "train.py:objective", "--workers", 1, "--trials", 2).err
    assert "1 worker on cpu (2 threads)" in said
    assert said.count("Other programs are using the cores") == 1
    assert [trial.value for trial in optuna_trials("train")] == [1, 1]


def test_short_work_keeps_to_a_containers_quota_and_gives_the_threads_back(monkeypatch, tmp_path):
    mounts, files = [("/", "v2", "cgroup2", "rw")], {"v2/cpu.max": "300000 100000"}
    machine(monkeypatch, tmp_path, 64, membership="0::/", mounts=mounts, files=files)
    monkeypatch.setattr(threads.FreeThreads, "_used_by_others", lambda _: 0.0)
    with on_free_cores():
        assert torch.get_num_threads() == 3
    assert torch.get_num_threads() == 1
