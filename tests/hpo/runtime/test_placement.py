from collections import Counter

import pytest

from benchmarks.service.fake_learner import FakeLearner, fake_spec
from hpo import api
from hpo.errors import InputError
from hpo.learners.siamese.default_study import for_machine
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.study_file import load_study
from hpo.runtime.placement import place, place_here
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
    """A worker takes 1 GB in all on a CPU, or 5 GB of a GPU."""

    worker_bytes = GB // 2
    devices = SiameseLearner.devices

    def host_bytes(self, params):
        return GB // 2

    def gpu_bytes(self, params):
        return 5 * GB


def placed(devices=(), workers=None, threads=None):
    found = place_here(Sized(fake_spec(dimensions=3)), devices, workers, threads)
    return Counter((each.device, each.threads) for each in found)


V2 = {"membership": "0::/pod/app\n", "mounts": [("/", "v2", "cgroup2", "rw")]}
V1 = {
    "membership": "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n1:cpuset:/\n0::/\n",
    "mounts": [
        ("/docker/a", "cpu", "cgroup", "rw,cpu,cpuacct"),
        ("/", "memory", "cgroup", "rw,memory"),
        ("/", "unified", "cgroup2", "rw"),
    ],
}


@pytest.mark.parametrize(
    ("layout", "files", "workers", "said"),
    [
        (V2, {"v2/pod/app/cpu.max": "200000 100000"}, 2, "Using 2 of 64 cores"),
        (V2, {"v2/pod/app/cpu.max": "max 100000", "v2/pod/cpu.max": "5 10"}, 1, "quota is 0.5"),
        (V2, {"v2/pod/app/cpu.max": "max 100000", "v2/other/cpu.max": "1 1"}, 64, None),
        (V1, {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3, "3 of 64"),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64, None),
        (
            V2,
            {
                "v2/pod/memory.max": 8 * GB,
                "v2/pod/memory.current": 5 * GB,
                "v2/pod/memory.stat": f"anon {3 * GB}\ninactive_file {2 * GB}",
                "v2/pod/app/memory.max": "max",
                "v2/pod/app/memory.current": GB,
            },
            5,
            "Starting 5 of 64 workers: 5.0 GB of memory is free",
        ),
        (
            V1,
            {
                "memory/docker/a/memory.limit_in_bytes": 4 * GB,
                "memory/docker/a/memory.usage_in_bytes": 2 * GB,
                "memory/docker/a/memory.stat": f"total_active_file {GB}",
            },
            3,
            "Starting 3 of 64 workers",
        ),
    ],
)
def test_a_containers_limits_decide_the_workers(
    monkeypatch, tmp_path, caplog, layout, files, workers, said
):
    machine(monkeypatch, tmp_path, 64, **layout, files=files)
    assert placed(["cpu"]).total() == workers
    assert [said in message for message in caplog.messages] == [True] * bool(said)


def test_fewer_workers_fit_the_free_memory_and_share_all_the_cores(monkeypatch, tmp_path, caplog):
    machine(monkeypatch, tmp_path, 8, free=2 * GB)
    assert placed(["cpu"]) == {("cpu", 4): 2}
    assert placed(["cpu"], workers=4) == {("cpu", 2): 4}
    assert "Memory may run out" in caplog.messages[-1]
    with pytest.raises(InputError, match=r"at least 500\.0 GB .* give 2 or fewer"):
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
            api.optimize(lambda trial: 0, trials=1, **keywords)
    assert not (tmp_path / "hpo-runs").exists()


@pytest.mark.parametrize(
    ("cards", "expected", "said"),
    [
        ([Card(), Card(free=11 * GB)], {"cuda:0": 4, "cuda:1": 2}, None),
        ([Card((7, 0)), Card()], {"cuda:1": 4}, "cuda:0, as torch"),
        ([Card((7, 0)), Card((7, 0))], {"cpu": 16}, "cuda:0, cuda:1, as"),
        ([Card(free=GB), Card()], {"cuda:1": 4}, "cuda:0 is passed over: it has 1.0 GB free"),
        ([Card(free=GB)], {"cuda:0": 1}, "cuda:0 may run out of memory"),
        ([Card(mode="Exclusive_Process"), Card()], {"cuda:0": 1, "cuda:1": 4}, None),
        ([Card(mode="Prohibited")], {"cpu": 16}, "cuda:0 is passed over: its compute mode"),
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


def test_with_an_old_driver_the_default_is_the_cpu_and_its_study(monkeypatch, tmp_path, caplog):
    machine(monkeypatch, tmp_path, 2)
    Cuda(monkeypatch, tmp_path, [Card()], driver_works=False)
    assert for_machine([])[0] == "omniglot"
    learner = SiameseLearner(load_study("demo"))
    for _ in range(2):
        assert [each.device for each in place_here(learner, [], None)] == ["cpu", "cpu"]
    (message,) = caplog.messages
    assert "Passing over cuda:0" in message and "update the driver" in message
    with pytest.raises(InputError, match=r"Cannot use cuda:0, .* update the driver"):
        place_here(learner, ["cuda"], None)
