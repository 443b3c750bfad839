"""Stored studies for the tests, driven by hand or by the trivial learner."""

import time
from pathlib import Path

from benchmarks.service.trivial import Habits, true_error
from hpo.launching import Crew, open_for_launch
from hpo.search.sampler import Sampler
from hpo.search.trial import Trial
from hpo.storage.address import parse_address
from hpo.storage.catalogue import read_ledger, study_names
from hpo.storage.database import Database
from hpo.storage.roster import Badge
from hpo.study_file import load_study
from hpo.workers.learner import Seat
from oneshot.schedule import validates_after
from oneshot.stopping import judge


def new_study(storage, trials=5, name="trivial", settings=None):
    crew = Crew([Seat("cpu", 1)], None, Path(), Habits())
    study = load_study("demo", settings)
    return open_for_launch(Database(parse_address(storage), 30), name, study, crew, trials)


def stored(storage, name="trivial"):
    """The study's ledger, once some process has made it."""
    database = Database(parse_address(storage), 30)
    eventually(lambda: name in study_names(database))
    return read_ledger(database, name)


def badge(worker):
    return Badge(worker, "host", 1, "cpu")


def claim(ledger, worker="a"):
    def propose(agenda):
        params = Sampler(ledger.study).propose(agenda.trials, agenda.begun, agenda.begun)
        return Trial(ordinal=agenda.begun, params=params, seed=agenda.begun)

    return ledger.claim(badge(worker), propose)


def train(ledger, trial, until=10**6):
    """Report the trivial learner's results until the trial ends, or up to an epoch."""
    config, last = ledger.study.trial_config(trial.params, trial.seed), None
    for epoch in range(1, min(until, config.training.epochs) + 1):
        if trial and trial.open and validates_after(config, epoch):
            last = judge(config.training, last, epoch, true_error(config, epoch), epoch * 10**12)
            trial = ledger.report(trial, last)
    return trial


def finish(ledger):
    while trial := claim(ledger):
        train(ledger, trial)
    ledger.hand_back("a")
    return ledger


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]
