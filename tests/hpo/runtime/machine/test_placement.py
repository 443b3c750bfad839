from collections import Counter

import pytest

from benchmarks.service.fake_learner import FakeLearner, fake_spec
from hpo import optimize
from hpo.errors import InputError
from hpo.learners.siamese.default_study import for_machine
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.study_file import load_study
from hpo.runtime.machine.placement import Placement, place, place_here
from tests.simulated import GB, Card, Cuda, machine


@pytest.mark.parametrize(
    ("free", "cores", "workers", "expected"),
    [
        ({}, 8, None, {("cpu", 1): 8}),
        ({}, 8, 2, {("cpu", 4): 2}),
        ({}, 2, 5, {("cpu", 1): 5}),
        ({"cuda:0": 80, "cuda:1": 80}, 16, None, {("cuda:0", 1): 4, ("cuda:1", 1): 4}),
        ({"cuda:0": 80, "cuda:1": 11}, 16, None, {("cuda:0", 1): 4, ("cuda:1", 1): 2}),
        ({"cuda:0": 80, "cuda:1": 80}, 16, 3, {("cuda:0", 1): 2, ("cuda:1", 1): 1}),
        ({"cuda:0": 80}, 2, None, {("cuda:0", 1): 2}),
        ({"cuda:0": 1}, 8, None, {("cuda:0", 1): 1}),
    ],
)
def test_workers_fill_the_cores_or_the_gpus_memory(free, cores, workers, expected):
    room = {gpu: gigabytes * GB for gpu, gigabytes in free.items()}
    placed = place(list(free) or ["cpu"], room, 5 * GB, cores, workers)
    assert Counter((each.device, each.threads) for each in placed) == expected


def test_a_users_code_on_a_gpu_gets_its_share_of_the_cores():
    placed = place(["cuda:0", "cuda:1"], {"cuda:0": 0, "cuda:1": 0}, None, 8, None)
    assert [(each.device, each.threads) for each in placed] == [("cuda:0", 4), ("cuda:1", 4)]


class Sized(FakeLearner):
    """A worker takes 1 GB in all on a CPU, and in these tests 5 GB of a GPU."""

    worker_bytes = GB // 2
    devices = SiameseLearner.devices

    def training_bytes(self, params):
        return GB // 2


@pytest.fixture(autouse=True)
def a_large_context(monkeypatch):
    monkeypatch.setattr("hpo.runtime.machine.placement.GPU_PROCESS_BYTES", 9 * GB // 2)


def placed(devices=(), workers=None, threads=None):
    found = place_here(Sized(fake_spec(dimensions=3)), Placement(workers, threads, devices))
    return Counter((each.device, each.threads) for each in found)


@pytest.mark.parametrize(
    ("container", "workers", "said"),
    [
        ({"quota": 2}, 2, "Using 2 of 64 cores"),
        ({"limits": {"pod/app": "max"}}, 64, None),
        ({"limits": {"pod": 6 * GB, "pod/app": "max"}}, 5, "Starting 5 of 64 workers: 5.5 GB is"),
        ({"limits": {"": 4 * GB, "pod/app": 8 * GB}}, 3, "Starting 3 of 64 workers"),
    ],
)
def test_a_containers_limits_decide_the_workers(
    monkeypatch, tmp_path, caplog, container, workers, said
):
    machine(monkeypatch, tmp_path, 64, **container)
    assert placed(["cpu"]).total() == workers
    assert [said in message for message in caplog.messages] == [True] * bool(said)


def test_fewer_workers_fit_the_free_memory_and_share_all_the_cores(monkeypatch, tmp_path, caplog):
    machine(monkeypatch, tmp_path, 8, free=2 * GB)
    assert placed(["cpu"]) == {("cpu", 4): 2}
    assert placed(["cpu"], workers=4) == {("cpu", 2): 4}
    assert "Memory may run out" in caplog.messages[-1]
    with pytest.raises(InputError, match=r"cannot fit in 4\.0 GB: give 2 or fewer"):
        placed(["cpu"], workers=1000)


@pytest.mark.parametrize(
    ("variable", "threads", "expected", "said"),
    [
        ("", 4, {("cpu", 4): 2}, None),
        ("2,1", None, {("cpu", 2): 4}, None),
        ("2", 8, {("cpu", 8): 1}, None),
        ("64", None, {("cpu", 8): 1}, "OMP_NUM_THREADS is 64"),
        ("many", None, {("cpu", 1): 8}, "OMP_NUM_THREADS is ignored"),
        ("", 16, {("cpu", 16): 1}, "--threads 16 will be slow"),
    ],
)
def test_the_threads_that_a_user_sets_are_each_workers(
    monkeypatch, tmp_path, caplog, variable, threads, expected, said
):
    machine(monkeypatch, tmp_path, 8)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert placed(["cpu"], threads=threads) == expected
    assert [said in message for message in caplog.messages] == [True] * bool(said)


def test_absurd_counts_get_one_sentence_and_store_nothing(hpo, monkeypatch, tmp_path):
    machine(monkeypatch, tmp_path, 8, free=8 * GB)
    for command in (
        "train demo -o model --threads 99999999999",
        "launch demo --threads 99999999999",
        "launch demo --workers 99999999999",
        "launch demo --workers 1000",
        f"launch demo --timeout {10**307}",
    ):
        (line,) = hpo(*command.split(), "--device", "cpu", status=2).err.splitlines()
        assert line.startswith("Error: " + " ".join(command.split()[-2:]))
    for keywords in ({"workers": 0}, {"workers": -1}, {"threads": 0}, {"threads": 1.5}):
        with pytest.raises(InputError, match="cannot be used"):
            optimize(lambda trial: 0, trials=1, **keywords)
    assert not (tmp_path / "hpo-runs").exists()


@pytest.mark.parametrize(
    ("cards", "expected", "said"),
    [
        ([Card(), Card(free=11 * GB)], {"cuda:0": 4, "cuda:1": 2}, None),
        ([Card((7, 0)), Card()], {"cuda:1": 4}, "Passing over cuda:0"),
        ([Card((7, 0))], {"cpu": 16}, "Passing over cuda:0"),
        ([Card(free=GB), Card()], {"cuda:1": 4}, "cuda:0 is passed over: it has 1.0 GB free"),
        ([Card(free=GB)], {"cuda:0": 1}, "cuda:0 may run out of memory"),
        ([Card(mode="Exclusive_Process"), Card()], {"cuda:0": 1, "cuda:1": 4}, None),
        ([Card(mode="Prohibited")], {"cpu": 16}, "cuda:0 is passed over: it admits no process"),
    ],
)
def test_workers_go_to_the_usable_gpus_and_the_launcher_opens_none(
    monkeypatch, tmp_path, caplog, cards, expected, said
):
    machine(monkeypatch, tmp_path, 16)
    cuda = Cuda(monkeypatch, tmp_path, cards)
    assert placed() == {(name, 1): count for name, count in expected.items()}
    assert [said in message for message in caplog.messages] == [True] * bool(said)
    assert not cuda.contexts


def test_a_gpu_that_cannot_take_what_was_asked_is_refused(monkeypatch, tmp_path):
    machine(monkeypatch, tmp_path, 16)
    Cuda(monkeypatch, tmp_path, [Card(mode="Exclusive_Process"), Card(mode="Prohibited")])
    with pytest.raises(InputError, match="cuda:0 admits one process"):
        placed(["cuda:0"], workers=2)
    with pytest.raises(InputError, match="Cannot use cuda:1"):
        placed(["cuda:1"])


def test_with_an_old_driver_the_default_is_the_cpu_and_its_study(monkeypatch, tmp_path):
    machine(monkeypatch, tmp_path, 2)
    Cuda(monkeypatch, tmp_path, [Card()], driver_works=False)
    assert for_machine([])[0] == "omniglot"
    learner = SiameseLearner(load_study("demo"))
    assert [each.device for each in place_here(learner, Placement())] == ["cpu", "cpu"]
    with pytest.raises(InputError, match="no device 'cuda' here: use cpu"):
        place_here(learner, Placement(devices=["cuda"]))
