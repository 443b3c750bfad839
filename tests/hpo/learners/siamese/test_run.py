"""The real learner in a worker that is short of memory or disk."""

import resource
import subprocess
import sys

import psutil
import pytest

from tests.studies import eventually, stored

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")


def launch(tmp_path, storage, trials, *settings):
    command = [sys.executable, "-m", "hpo", "launch", "demo", "--workers", "1"]
    command += ["--storage", storage, "--trials", str(trials)]
    for setting in ("search.finalists=0", "search.sampler=random", *settings):
        command += ["--set", setting]
    launcher, study = subprocess.Popen(command, cwd=tmp_path), stored(storage, "demo")
    return launcher, study, next(iter(eventually(study.workers))).pid


def test_a_network_too_large_for_memory_ends_its_trial_and_not_its_worker(tmp_path):
    # The first layer's output for 5,120 images is alone over twice the room. If smaller tensors
    # filled it, the allocation that fails might be oneDNN's, which crashes.
    settings = ["search.epochs=2", "batch.drawers=20", "space.batch.classes.choices=[2,256]"]
    settings += ["image.size=32", "space.conv1.filters={low=240,high=256,step=16}"]
    settings += ["search.max_macs=1e8", "batch.per_epoch=3"]
    launcher, study, pid = launch(tmp_path, f"sqlite:///{tmp_path}/studies.db", 6, *settings)
    room = psutil.Process(pid).memory_info().vms + 10**9
    resource.prlimit(pid, resource.RLIMIT_AS, (room, room))
    assert launcher.wait(180) == 0
    trials = study.state().trials
    large = [trial for trial in trials if trial.params["batch.classes"] == 256]
    assert {(t.stop, *t.in_optuna(study.spec.metric)) for t in large} == {
        ("too large", "PRUNED", 1)
    }
    assert not any(trial.failed for trial in trials if trial not in large)
    assert (len(trials), len({trial.worker for trial in trials})) == (6, 1)


def test_with_no_room_for_checkpoints_the_results_are_still_kept(tmp_path, postgres, hpo, capfd):
    launcher, study, pid = launch(
        tmp_path, url := postgres.new_database(), 3, "search.epochs=4", "search.pruner=none"
    )
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert launcher.wait(180) == 0
    assert [trial.state for trial in study.state().trials] == ["COMPLETE"] * 3
    assert "no checkpoint: File too large" in next(tmp_path.rglob("trial-2.log")).read_text()
    assert not list(tmp_path.rglob("config-2.*"))
    said, reason = capfd.readouterr().err, "as its checkpoint could not be written (File too large)"
    assert said.count("Warning: A checkpoint could not be written") == 1
    assert reason in hpo("export", "--storage", url, "--model", "model", status=2).err
