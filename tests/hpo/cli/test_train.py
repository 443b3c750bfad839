import re
import resource
import subprocess
import sys

import torch

from hpo.learners.siamese.study_file import load_config
from hpo.runtime.threads import FreeThreads
from oneshot.data.data_module import load_data
from oneshot.training.trainer import Trainer
from tests.studies import eventually, sets


def test_after_a_kill_the_same_command_reaches_the_same_weights(hpo, tmp_path):
    arguments = "train", "demo", "--threads", "1", "--device", "cpu", *sets("training.epochs=24")
    process = subprocess.Popen([sys.executable, "-m", "hpo", *arguments, "-o", "killed"])
    eventually(lambda: list(tmp_path.glob("hpo-runs/training/*.safetensors")))
    process.kill()
    assert process.wait() == -9
    assert "Resuming at epoch" in hpo(*arguments, "-o", "killed").err
    assert "Resuming" not in hpo(*arguments, "-o", "whole").err
    killed, whole = (tmp_path / name / "weights.safetensors" for name in ("killed", "whole"))
    assert killed.read_bytes() == whole.read_bytes()


def test_a_full_disk_is_named_by_its_path(hpo):
    arguments = "train", "demo", "-o", "model", "--threads", "1", *sets("training.epochs=1")
    load_data(load_config("demo"))  # so that the cache is written
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        error = hpo(*arguments, status=1).err.splitlines()[-1]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert re.match(r"Error: Cannot write hpo-runs/training/\w+.safetensors .* make room", error)


def test_threads_follow_the_free_cores_unless_they_are_set(hpo, monkeypatch):
    monkeypatch.setattr("hpo.api.this_machine.usable_cores", lambda: 2)
    monkeypatch.setattr(FreeThreads, "__call__", lambda _: 1 if used else 2)
    # The counts are noted and not applied, as the test may have only one core.
    counts, advance = [1], Trainer.advance
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(Trainer, "advance", lambda self: (used.append(counts[-1]), advance(self)))

    for variable, expected in (("", [2, 1, 1]), ("2", [2, 2, 2])):
        monkeypatch.setenv("OMP_NUM_THREADS", variable)
        used, short = [], sets("training.epochs=1", "batch.per_epoch=3", "validation.drawers=2")
        said = hpo("train", "demo", "-o", f"model{variable}", "--device", "cpu", *short).err
        assert used == expected
        assert said.count("Other programs are using the cores") == (not variable)
