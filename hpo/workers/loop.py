"""The worker: take a trial, train it, report it, until the study is done or it is told to leave."""

import os
import socket
import threading
import time
import traceback
from contextlib import suppress

import psutil

from hpo.errors import StudyError
from hpo.search.agenda import Agenda
from hpo.search.sampler import Sampler
from hpo.search.trial import Trial, derive_seed
from hpo.storage.catalogue import read_ledger
from hpo.storage.database import Database
from hpo.storage.record import Definition
from hpo.storage.roster import Badge
from hpo.workers.learner import Run, TooLargeError
from hpo.workers.orders import Farewell, Orders, Post
from hpo.workers.runs import RunFolder
from oneshot.config import REVISION
from oneshot.errors import InputError

IDLE_SECONDS = 0.5
CHECKPOINT_SHARE = 0.05  # of the time, at most, goes on writing checkpoints


def work(orders: Orders, post: Post, leave: threading.Event) -> Farewell:
    """Run a worker to its end. Setting `leave` makes it hand back its trial and return."""
    database = Database(orders.address, orders.timing.outage)
    database.give_up = leave.is_set
    try:
        Worker(orders, post, database, leave).run()
    except InputError as error:
        return Farewell(2, str(error))
    except StudyError as error:
        return Farewell(1, str(error))
    finally:
        database.close()
    return Farewell(0)


def check_same_problem(name: str, definition: Definition, fingerprint: str) -> None:
    if definition.revision != REVISION:
        raise InputError(
            f"Study {name!r} was trained by revision {definition.revision} of the learner and "
            f"this is revision {REVISION}: install hpo {definition.versions['hpo']}, or start a "
            "new study."
        )
    if definition.fingerprint != fingerprint:
        raise InputError(
            f"Study {name!r} was made with other data (fingerprint {definition.fingerprint}, here "
            f"{fingerprint}): point --data or --images at the same files, or use another --name."
        )


def _memory() -> dict[str, int]:
    """What this process holds, and how much of that is mapped files that all workers share."""
    memory = psutil.Process().memory_info()
    return {"memory_mb": memory.rss >> 20, "shared_mb": getattr(memory, "shared", 0) >> 20}


class Worker:
    def __init__(
        self, orders: Orders, post: Post, database: Database, leave: threading.Event
    ) -> None:
        self.orders, self.post, self.leave = orders, post, leave
        self.badge = Badge(post.id, socket.gethostname(), os.getpid(), post.seat.device)
        self.ledger = read_ledger(database, orders.name)
        self.study = self.ledger.study
        self.folder = RunFolder(orders.runs, orders.name, self.ledger.definition)
        self.sampler = Sampler(self.study, self.ledger.definition.starts)
        self.learner = orders.hire(post.seat, orders.data)
        self.current: Trial | None = None
        self.drop = threading.Event()  # the current trial is no longer wanted from this worker
        self.ended = threading.Event()
        self.failure: StudyError | None = None

    def run(self) -> None:
        fingerprint = self.learner.fingerprint(self.study.config)
        check_same_problem(self.orders.name, self.ledger.definition, fingerprint)
        self.ledger.database.prepare_optuna()
        heart = threading.Thread(target=self._beat, daemon=True)
        heart.start()
        try:
            while not self._leaving() and not (agenda := self.ledger.agenda()).done:
                self.folder.prune(agenda)
                if trial := self._claim(agenda):
                    self._attempt(trial)
                else:
                    self.leave.wait(IDLE_SECONDS)
        finally:
            self.ended.set()
            self.leave.set()  # so that nothing below waits out an outage
            heart.join()
            with suppress(StudyError):  # then the trial is found by its silence
                self.ledger.hand_back(self.post.id)
        if self.failure:
            raise self.failure

    def _leaving(self) -> bool:
        return self.leave.is_set() or self.ledger.control.stops != self.orders.stops

    def _claim(self, seen: Agenda) -> Trial | None:
        if self._leaving() or not (seen.waiting() or seen.wants_new_trial or seen.new_rerun()):
            return None
        # Proposing takes a while, so it is done before taking the lock, on a slightly older view.
        early = self._propose(seen) if seen.wants_new_trial and not seen.waiting() else None

        def settle(now: Agenda) -> Trial:
            opening = min(seen.begun, now.begun) < len(self.sampler.starts)
            if early is None or opening or any(t.params == early.params for t in now.trials):
                return self._propose(now)
            return early.but(ordinal=now.begun, seed=self._seed(now.begun))

        return self.ledger.claim(self.badge, settle)

    def _propose(self, agenda: Agenda) -> Trial:
        ordinal = agenda.begun
        draw = derive_seed(self.study.search.seed, "proposal", ordinal, self.post.slot)
        params = self.sampler.propose(agenda.trials, ordinal, draw)
        return Trial(ordinal=ordinal, params=params, seed=self._seed(ordinal))

    def _seed(self, ordinal: int) -> int:
        return derive_seed(self.study.search.seed, "trial", ordinal)

    def _attempt(self, trial: Trial) -> None:
        self.drop.clear()
        self.current = trial
        where = f"{self.badge.host} {self.badge.device}"
        self.folder.log(
            trial, f"attempt {trial.attempt} on {where}, seed {trial.seed}: {trial.params}"
        )
        try:
            config = self.study.trial_config(trial.params, trial.seed)
            self._train(trial, self.learner.start(config, self.folder.checkpoint(trial)))
        except TooLargeError as error:
            self.folder.log(trial, f"too large: {error}")
            self.ledger.too_large(trial, f"{error} on {self.badge.device}")
        except (InputError, StudyError):
            raise
        except Exception as error:
            self.folder.log(trial, traceback.format_exc())
            cause = f"{type(error).__name__}: {error}".splitlines()[0][:300]
            self.ledger.crashed(trial, f"it raised {cause}")
        self.current = None
        self.learner.tidy()

    def _train(self, trial: Trial, run: Run) -> None:
        since = next_save = time.monotonic()
        for result in run.results(lambda: self.drop.is_set() or self._leaving()):
            trial = trial.but(
                seconds=trial.seconds + time.monotonic() - since,
                conditions=run.conditions | _memory(),
            )
            self.folder.log(trial, f"epoch {result.epoch}: validation error {result.error:.2%}")
            if result.stop in ("budget", "patience") and self._holds(self.ledger.agenda()):
                self._save(trial, run)  # these may be the winner's weights
            reported = self.ledger.report(trial, result)
            if reported is None or not reported.open:
                self.folder.log(
                    trial, f"stopped: {reported.stop if reported else 'no longer ours'}"
                )
                return
            if (began := time.monotonic()) >= next_save and result.epoch >= trial.epochs:
                self._save(trial, run)
                next_save = began + (time.monotonic() - began) / CHECKPOINT_SHARE
            since = time.monotonic()
        if self._holds(self.ledger.agenda()):
            self._save(trial, run)
        self.folder.log(trial, "handed back")
        self.ledger.hand_back(self.post.id, leaving=False)

    def _holds(self, agenda: Agenda) -> bool:
        """A worker that was given up must leave alone the checkpoint that its successor shares."""
        return bool(agenda.held(lambda worker: worker == self.post.id))

    def _save(self, trial: Trial, run: Run) -> None:
        try:
            run.save()
        except OSError as error:  # a full disk costs only the ability to resume
            self.folder.log(trial, f"no checkpoint: {error.strerror}")

    def _beat(self) -> None:
        timing = self.orders.timing
        while not self.ended.is_set():
            trial = self.current
            try:
                agenda = self.ledger.beat(self.badge, timing.grace)
            except StudyError as error:
                self.failure = None if self.leave.is_set() else error
                self.leave.set()
                return
            if trial is not None and trial is self.current:
                cut_off = agenda.closed and trial.rerun is None
                if cut_off or not self._holds(agenda):
                    self.drop.set()
            self.ended.wait(timing.beat)
