"""Stored studies for the tests, driven by hand with the fake learner's results."""

import time
from pathlib import Path

import optuna
import psutil

from benchmarks.service.fake_learner import FakeLearner, fake_spec, reported_steps, true_value
from hpo.learners.base import Resources
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.launcher.opening import Request, open_for_launch
from hpo.runtime.launcher.pool import WorkerPool
from hpo.schedulers.planner import Planner
from hpo.storage.database import Database
from hpo.storage.heartbeats import WorkerInfo
from hpo.storage.registry import read_study, study_names
from hpo.storage.url import parse_url
from hpo.study.trial import Report

LOCAL = "sqlite:///hpo-runs/studies.db"
SURVEYED = {  # a training that looks at its own classes as it goes
    "network.by_position": True,
    "network.distance": "cosine",
    "network.whitening": 0.5,
    "batch.confused": 1.0,
}


def new_study(storage, trials=5, name="fake", spec=None):
    pool = WorkerPool(FakeLearner(spec or fake_spec()), [Resources()], Path())
    return open_for_launch(
        Database(parse_url(storage), 30), name, pool, Request({"trials": trials})
    )


def stored(storage, name="fake"):
    """The study, once some process has made it."""
    database = Database(parse_url(storage), 30)
    eventually(lambda: name in study_names(database))
    return read_study(database, name)


def plain(storage):
    """The URL as Optuna itself takes it."""
    return storage.replace("postgresql:", "postgresql+psycopg:")


def worker(name):
    return WorkerInfo(name, "host", 1, "cpu")


def planner(study):
    return Planner(study.spec, lambda _: True, lambda _: True)


def claim(study, name="a"):
    return Coordinator(study).claim(worker(name), planner(study).next_job)


def train(study, trial, until=10**6):
    """Report until the trial ends or is paused, or up to a step."""
    coordinator, last = Coordinator(study), study.spec.steps
    for step in reported_steps(last):
        if trial and trial.state == "RUNNING" and trial.step < step <= until:
            value, stop = true_value(trial.params, trial.seed, step), "budget" * (step == last)
            before, trial = (
                trial,
                coordinator.report(trial, [Report(step, value, stop=stop or None)]),
            )
            at_rung = trial and trial.state == "RUNNING" and trial.rungs != before.rungs
            if at_rung and (stop := planner(study).review(coordinator.state, trial, True)):
                trial = coordinator.stop(trial, stop, False)
    return trial


def finish(study):
    while trial := claim(study):
        train(study, trial)
    Coordinator(study).release("a")
    return study


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]


def optuna_trials(name, storage=LOCAL):
    return optuna.load_study(study_name=name, storage=plain(storage)).trials


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
