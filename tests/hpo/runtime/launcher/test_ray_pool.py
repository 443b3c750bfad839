"""A real Ray cluster of two nodes, on loopback."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import gpu_check
from benchmarks.service.audit import violations
from benchmarks.service.fake_learner import Behaviour, FakeLearner
from benchmarks.service.launcher import QUICK
from hpo.learners.base import Resources
from hpo.learners.siamese.learner import SiameseLearner
from hpo.learners.siamese.study_file import load_config, load_study
from hpo.runtime.launcher.launching import worker_pool
from hpo.runtime.launcher.supervisor import Supervisor
from hpo.runtime.machine.placement import Placement
from hpo.storage.url import parse_url
from oneshot.data.data_module import load_data
from oneshot.nn.devices import Device
from tests.studies import eventually, new_study, optuna_trials, stored


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # every service binds to loopback
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[4]))
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(
                    num_cpus=2,
                    num_gpus=1,  # only Ray's own count: no test here trains on one
                    node_ip_address="127.0.0.1",
                    include_dashboard=False,
                    object_store_memory=100 * 2**20,
                )
            yield cluster
        finally:
            cluster.shutdown()


def test_sqlite_is_refused_across_machines(hpo, cluster):
    assert "PostgreSQL" in hpo("launch", "demo", "--ray", cluster.address, status=2).err


def test_the_study_and_the_precision_follow_the_cluster_and_not_the_launcher(
    hpo, cluster, postgres, monkeypatch
):
    """The launcher has no GPU, and here no bfloat16 either."""
    monkeypatch.setattr(Device, "has_bfloat16", False)
    refused = hpo("launch", "--ray", cluster.address, status=2)  # for its SQLite file
    assert "Using the built-in study omniglot-gpu" in refused.err
    learner = SiameseLearner(load_study("demo", {"training.precision": "bfloat16"}))
    url = parse_url(postgres.new_database())
    with worker_pool(learner, url, Path(), Placement(threads=2, ray=cluster.address)) as pool:
        assert pool.resources == [Resources("cuda", 2)] * 2
        assert pool.fingerprint() == load_data(load_config("demo")).fingerprint


def test_launch_trains_on_the_cluster(hpo, cluster, postgres):
    storage = postgres.new_database()
    place = ["--ray", cluster.address, "--gpus-per-worker", 0, "--workers", 1, "--storage", storage]
    hpo(
        "launch", "demo", *place, "--trials", 2, "--set=search.epochs=2", "--set=search.finalists=0"
    )
    assert len(stored(storage, "demo").state().finished) == 2


def test_a_study_that_loses_a_node_still_ends_with_its_exact_count(cluster, postgres, tmp_path):
    storage = postgres.new_database()
    study, watcher = new_study(storage, 12), stored(storage)

    class Together(FakeLearner):
        def fingerprint(self, resources):
            """On a busy machine, the first actors could end the study before the last is up."""
            (tmp_path / f"{os.getpid()}.ready").touch()
            while len(list(tmp_path.glob("*.ready"))) < 4:
                time.sleep(0.05)
            return super().fingerprint(resources)

    learner, url = Together(study.spec, Behaviour(step_seconds=0.3)), study.database.url
    placement = Placement(ray=cluster.address, gpus_per_worker=0.5)
    with worker_pool(learner, url, tmp_path, placement) as workers:
        assert [each.device for each in workers.resources] == ["cuda"] * 4
        with ThreadPoolExecutor() as pool:
            running = pool.submit(Supervisor(study, replace(workers, timing=QUICK)).run, 240)
            eventually(lambda: sum(t.state == "RUNNING" for t in watcher.state().trials) == 4)
            first = set(watcher.workers())
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            cluster.add_node(num_cpus=2, num_gpus=1, node_ip_address="127.0.0.1")
            eventually(lambda: set(watcher.workers()) - first)
            assert running.result() == "done"
    assert not list(violations(watcher, 12))
    assert any(trial.state == "LOST" for trial in watcher.state().trials)


def test_an_objective_runs_on_the_cluster(hpo, cluster, postgres, tmp_path):
    (tmp_path / "train.py").write_text("objective = lambda trial: trial.suggest_float('x', 0, 1)")
    place = "--ray", cluster.address, "--workers", 1, "--storage", (url := postgres.new_database())
    hpo("launch", "train.py:objective", *place, "--trials", 4)
    trials = optuna_trials("train", url)
    assert [(t.value, t.user_attrs["device"]) for t in trials] == [
        (t.params["x"], "cuda") for t in trials
    ]
    assert len(trials) == 4


def test_a_cluster_with_no_gpu_yet_is_asked_for_one(cluster, monkeypatch, caplog):
    from hpo.runtime.launcher import ray_pool  # Ray reads the fixture's variables as it loads

    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 2}}])
    monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 2})
    placement = Placement(threads=4, ray="auto", gpus_per_worker=1)
    assert ray_pool.Cluster(parse_url("sqlite:///a.db"), placement).resources == [
        Resources("cuda", 4)
    ]
    assert "the rest will wait" in caplog.text


def test_the_gpu_checks_stage_runs_small_on_a_cpu(hpo, cluster, postgres):
    words = gpu_check.stages("cpu", "")["ray"][0].replace("local", cluster.address).split()[2:]
    words[1] = gpu_check.ROOT / words[1]
    assert "2 of 2 trials" in hpo(*words, "--storage", postgres.new_database()).out
