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
    launcher, ledger = subprocess.Popen(command, cwd=tmp_path), stored(storage, "demo")
    return launcher, ledger, next(iter(eventually(ledger.workers))).pid


def test_a_network_too_large_for_memory_ends_its_trial_and_not_its_worker(tmp_path):
    # Scoring every pair of 5,120 images takes gigabytes.
    settings = ["search.epochs=2", "batch.drawers=20", "space.batch.classes.choices=[2,256]"]
    launcher, ledger, pid = launch(
        tmp_path, f"sqlite:///{tmp_path}/studies.db", 6, *settings, "batch.per_epoch=30"
    )
    room = psutil.Process(pid).memory_info().vms + 10**9
    resource.prlimit(pid, resource.RLIMIT_AS, (room, room))
    assert launcher.wait(180) == 0
    trials = ledger.agenda().trials
    large = [trial for trial in trials if trial.params["batch.classes"] == 256]
    assert {(t.state, t.stop, t.error) for t in large} == {("PRUNED", "too large", 1.0)}
    assert not any(trial.broken for trial in trials if trial not in large)
    assert (len(trials), len({trial.worker for trial in trials})) == (6, 1)


def test_with_no_room_for_checkpoints_the_results_are_still_kept(tmp_path, postgres):
    launcher, ledger, pid = launch(
        tmp_path, postgres.new_database(), 3, "search.epochs=4", "search.pruner=none"
    )
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert launcher.wait(180) == 0
    assert [trial.state for trial in ledger.agenda().trials] == ["COMPLETE"] * 3
    assert "no checkpoint: File too large" in next(tmp_path.rglob("trial-2.log")).read_text()
    assert not list(tmp_path.rglob("config-2.*"))
