"""Two stand-in devices, of which one fails every trial."""

from dataclasses import replace

import pytest

from benchmarks.service.audit import violations
from benchmarks.service.fake_learner import Behaviour, FakeLearner
from hpo.learners.base import Resources
from hpo.runtime.launcher.devices import Devices
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.launcher.supervisor import Supervisor
from hpo.study.state import StudyState
from hpo.study.trial import Trial
from hpo.study.trials import Trials
from tests.studies import LOCAL, new_study, stored

OBJECTIVE = """
import os, time

def objective(trial):
    x = trial.suggest_float("x", 0, 1)
    if os.environ["CUDA_VISIBLE_DEVICES"] == BROKEN or (x > 0.7 and not BROKEN):
        raise RuntimeError("no handle")
    time.sleep(0.4)
    return x
"""


def test_a_faulty_device_is_retired_and_no_config_is_charged(tmp_path, caplog):
    study = new_study(f"sqlite:///{tmp_path}/studies.db", 30)
    learner = FakeLearner(study.spec, Behaviour(0.08, broken_device="cuda:1"))
    resources = [Resources(f"cuda:{index}") for index in (0, 1, 1, 1)]
    assert Supervisor(study, WorkerPool(learner, resources, tmp_path)).run() == "done"
    assert not list(violations(study, 30)) and not study.state().trials.failed
    assert caplog.text.count("cuda:1 is retired") == 1


@pytest.mark.processes
@pytest.mark.parametrize("broken", ["GPU-b", ""])
def test_an_objective_is_charged_only_with_what_fails_on_both(hpo, tmp_path, monkeypatch, broken):
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a; echo GPU-b")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    (tmp_path / "train.py").write_text(f"BROKEN = {broken!r}{OBJECTIVE}")
    random = "--set", "search.sampler=random"
    ended = hpo("launch", "train.py:objective", "--trials", 16, "--workers", 2, *random)
    finished = stored(LOCAL, "train").state().finished
    expected = [t.params["x"] > 0.7 and not broken for t in finished]
    assert len(finished) == 16 and [trial.failed for trial in finished] == expected
    assert (any(expected) and "retired" not in ended.err) or broken


def test_a_device_that_works_between_its_losses_is_kept():
    done = Trial(number=0, config_id=0, params={}, seed=0, state="COMPLETE", value=1.0)
    lost, state = replace(done, state="LOST"), StudyState(Trials().with_rows([done]), Trials(), 1)
    for rows, usable in (([done, lost], ["a", "b"]), ([lost], ["b"])):
        devices = Devices("ab")
        for _ in range(3):
            devices.lost("a", rows)
            assert devices.usable == ["b"]
            devices.update(state)
        assert devices.usable == usable
