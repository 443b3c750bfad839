"""What the tests need from the machine. A test that lacks something skips, or in CI fails."""

import json
import os
import pickle
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import sleep
from types import SimpleNamespace

import hypothesis
import pillow_heif
import pytest
import torch
from filelock import FileLock
from threadpoolctl import threadpool_limits

from hpo.cli import main
from hpo.runtime.launcher import pace, supervisor
from hpo.runtime.launcher.pool import ProcessWorker
from hpo.runtime.worker.loop import work
from hpo.runtime.worker.recorder import Recorder
from oneshot.nn.gpus import gpu_names

pillow_heif.register_heif_opener()  # to write such files
DATA = os.environ.get("HPO_DATA")

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("quick")


if (runner := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    # One core for each runner and its children, so that torch starts no threads that would spin.
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(runner.removeprefix("gw")) % len(cores)]})
threadpool_limits(1, "blas")  # as in a worker
# A shell's background job ignores Ctrl-C, and so would every process that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


def require(found, reason):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return found


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all the runners, so that data is decoded and a model trained only once."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if runner else folder


@pytest.fixture(scope="session", autouse=True)
def own_environment(shared_folder):
    """No test touches the user's cache, studies or database."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HPO_DATA", "HPO_STORAGE", "HPO_RUNS", "HPO_DASHBOARD_PASSWORD", "PGPASSWORD"):
            patch.delenv(name, raising=False)
        patch.setenv("XDG_CACHE_HOME", str(shared_folder / "cache"))
        yield


@pytest.fixture(autouse=True)
def fresh_machine():
    """One thread, and no memory of the GPUs that another test has simulated."""
    torch.set_num_threads(1)
    yield
    gpu_names.cache_clear()


@pytest.fixture(scope="session")
def data():
    needed = (
        "omniglot/images_background* omniglot/images_evaluation* omniglot/all_runs* mnist/t10k*"
    )
    found = DATA and all(any(Path(DATA).glob(each)) for each in needed.split())
    require(found, "HPO_DATA does not name a folder with omniglot/ and mnist/")
    return Path(DATA).resolve()


@pytest.fixture(scope="session")
def photographs(data):
    path = data / "photos" / "cifar100.zip"
    require(path.exists(), "HPO_DATA has no photos/cifar100.zip")
    return path


@pytest.fixture(scope="session")
def postgres():
    from benchmarks.service.postgres import find_programs, running_postgres

    require(find_programs(), "PostgreSQL's server (pg_ctl) is not installed")
    with running_postgres(fsync=False) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def storage(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/studies.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = "chromium", "chromium-browser", "google-chrome"
    program = require(next(filter(None, map(shutil.which, names)), None), "Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that can reach files and loopback, and nothing else."""
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        context.route(
            lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"),
            lambda route: route.abort(),
        )
        yield context.new_page()


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def hpo(request, capfd, monkeypatch, tmp_path):
    """Runs the command line in this process and an empty folder, and checks its exit status.

    A launch in this process has threads for workers, unless the test is marked `processes`.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(supervisor, "POLL_SECONDS", 0.1)
    monkeypatch.setattr("gc.freeze", lambda: None)  # which is for a process that is about to end
    if not request.node.get_closest_marker("processes"):
        for name in ("__init__", "poll"):
            monkeypatch.setattr(ProcessWorker, name, getattr(ThreadWorker, name))
        monkeypatch.setattr("hpo.runtime.worker.loop.IDLE_SECONDS", 0.1)

    def run(*arguments, status=0):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["hpo", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        ended = Ended(exit.value.code or 0, *capfd.readouterr())
        assert ended.status == status, ended.err
        return ended

    return run


class ThreadWorker:
    """The real worker loop in a thread, as under Ray, which spares it the import of torch."""

    def __init__(self, config, slot):
        self.leave, config = threading.Event(), pickle.loads(pickle.dumps(config))
        self.ended = ThreadPoolExecutor(1).submit(work, config, slot, self.leave)
        self.request_stop = self.kill = self.leave.set

    def poll(self):
        return self.ended.result() if self.ended.done() else None


@pytest.fixture
def step_clock(monkeypatch):
    """For a launcher, each step that a worker reports takes a second, and nothing else any time."""
    steps, add = [], Recorder.add

    def counted(recorder, event):
        steps.extend([event] if getattr(event, "step", None) else [])
        add(recorder, event)

    monkeypatch.setattr(Recorder, "add", counted)
    for module in (supervisor, pace):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=steps.__len__, sleep=sleep))


@pytest.fixture(scope="session")
def omniglot_model(data, shared_folder):
    """The centre of the `omniglot` study's priors, after a few seconds of training."""
    from hpo.learners.siamese.configs import TrialConfigs
    from hpo.learners.siamese.study_file import load_study
    from oneshot.data.data_module import load_data
    from oneshot.inference.formats import save_model
    from oneshot.nn.devices import find_device
    from oneshot.training.run import best_model
    from oneshot.training.trainer import Trainer

    study = load_study("omniglot", {"training.epochs": 8, "batch.mirrors": False})
    config = TrialConfigs(study).retraining(study.mode, 0)
    with FileLock(shared_folder / "model.lock"):
        if not (folder := shared_folder / "model").exists():
            trainer = Trainer(config, load_data(config, data), find_device("cpu"))
            list(trainer.results())
            save_model(best_model(trainer), folder)
    return folder
