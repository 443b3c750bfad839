import os

import psutil
import pytest
import torch

from benchmarks.busy import busy_cores
from hpo.api.models import on_free_cores
from hpo.runtime.machine import threads
from tests.simulated import machine
from tests.studies import optuna_trials


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Eight cores of sixteen. It takes how many of them are busy at each look."""
    machine(monkeypatch, tmp_path, 8)

    def set_load(*busy):
        looks = iter([[100 * each / 8] * 8 + [100] * 8 for each in busy] * 99)
        monkeypatch.setattr(psutil, "cpu_percent", lambda *_, percpu: next(looks))
        threads._free_cores.cache_clear()

    yield set_load
    threads._free_cores.cache_clear()


@pytest.mark.parametrize(
    ("busy", "count"), [([0], 8), ([1], 8), ([4], 4), ([6], 2), ([8], 1), ([8, 0], 8)]
)
def test_the_threads_fit_the_lasting_load_on_the_allowed_cores(load, busy, count):
    load(*busy)
    assert threads.free_threads(8) == count


def test_on_busy_cores_a_trial_gets_fewer_threads_and_the_user_is_told_once(hpo, load, tmp_path):
    load(6)
    (tmp_path / "train.py").write_text(
        "import os\nobjective = lambda trial: int(os.environ['OMP_NUM_THREADS'])"
    )
    said = hpo("launch", "train.py:objective", "--workers", 1, "--trials", 2).err
    assert "1 worker on cpu (8 threads)" in said
    assert said.count("Other programs are using the cores") == 1
    assert [(t.value, t.user_attrs["cores"]) for t in optuna_trials("train")] == [(2, "busy")] * 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it needs Linux")
def test_a_real_busy_loop_leaves_no_core_free():
    with busy_cores():
        assert threads._free_cores.__wrapped__(0) < threads.ENOUGH


def test_work_in_this_process_takes_the_free_cores_unless_told_and_gives_them_back(load, caplog):
    load(4)
    with on_free_cores(3, warn=True):
        assert torch.get_num_threads() == 3 and not caplog.messages
    with on_free_cores(warn=True):
        assert torch.get_num_threads() == 4 and caplog.messages == [threads.BUSY]
    assert torch.get_num_threads() == 1
