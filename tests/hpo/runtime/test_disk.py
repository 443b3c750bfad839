"""A disk for `--runs` that is really full, and checkpoints that have gone."""

import shutil
import subprocess
import sys

import pytest

from benchmarks.service.fake_learner import FakeLearner
from hpo.errors import InputError
from hpo.reporting.export import Export
from hpo.runtime.run_folder import RunFolder
from tests.studies import finish, new_study, stored

OBJECTIVE = """
import pathlib

def save(folder):
    try:
        (folder / "weights").write_bytes(bytes(2**22))
    except OSError:
        raise RuntimeError("unexpected pos") from None  # as torch.save does

def objective(trial):
    x = trial.suggest_float("x", 0, 1)
    trial.report(x, 1, save=save)
    if trial.number == 2:
        pathlib.Path("small/output").write_bytes(bytes(2**22))
    return x
"""


def test_a_full_disk_is_told_and_fails_no_trial(tmp_path, postgres):
    (tmp_path / "train.py").write_text(OBJECTIVE)
    (tmp_path / "small").mkdir()
    # The file system is mounted for this command alone.
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m none small && "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], cwd=tmp_path).returncode:
        pytest.skip("this machine allows no private mount")
    command = [sys.executable, "-m", "hpo", "launch", "train.py:objective", "--workers", "1"]
    command += ["--trials", "3", "--runs", "small", "--storage", url := postgres.new_database()]
    ended = subprocess.run([*mounted, *command], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.count("has only 2 MB free") == 1
    assert ended.stderr.count("could not be written") == 1
    assert "is full, so it was handed back" in ended.stderr.splitlines()[-1]
    states = [trial.state for trial in stored(url, "train").state().trials]
    assert states == ["COMPLETE", "COMPLETE", "WAITING"]


def test_export_says_why_a_trial_has_no_weights(tmp_path):
    study = finish(new_study(f"sqlite:///{tmp_path}/studies.db", 12))
    export = Export(study, FakeLearner(study.spec))
    winner, pruned = export.trial(), next(t for t in export.state.trials if t.state == "PRUNED")
    with pytest.raises(InputError, match="it did not train in full"):
        export.model(pruned, tmp_path, tmp_path / "model")
    with pytest.raises(InputError, match="was deleted or is on another machine"):
        export.model(winner, tmp_path, tmp_path / "model")
    (checkpoint := RunFolder(tmp_path, study).checkpoint(winner)).parent.mkdir(parents=True)
    checkpoint.write_text("4")
    with pytest.raises(InputError, match="its last checkpoint"):
        export.model(winner, tmp_path, tmp_path / "model")
    checkpoint.write_text("16")
    export.model(winner, tmp_path, tmp_path / "model")
    assert (tmp_path / "model" / "weights").read_text() == "16"
