"""The worker: take a trial, run it, report it, until the study is done or it is told to leave."""

import os
import socket
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import partial

import psutil

from hpo.errors import InputError, StudyError
from hpo.learners.base import Job, Learner, Run, TrialError
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker_config import WorkerConfig, WorkerExit, WorkerSlot
from hpo.samplers.proposer import Proposer
from hpo.storage.database import Database
from hpo.storage.heartbeats import WorkerInfo
from hpo.storage.registry import read_study
from hpo.storage.study_storage import StudyStorage
from hpo.study.state import StudyState
from hpo.study.trial import Trial, derive_seed

IDLE_SECONDS = 0.5
CHECKPOINT_SHARE = 0.05  # of the time, at most, goes on writing checkpoints


def work(config: WorkerConfig, slot: WorkerSlot, leave: threading.Event) -> WorkerExit:
    """Run a worker to its end. Setting `leave` makes it release its trial and return."""
    database = Database(config.url, config.timing.outage)
    database.give_up = leave.is_set
    try:
        Worker(config, slot, database, leave).run()
    except InputError as error:
        return WorkerExit(2, str(error))
    except StudyError as error:
        return WorkerExit(1, str(error))
    finally:
        database.close()
    return WorkerExit(0)


def check_same_problem(storage: StudyStorage, learner: Learner, fingerprint: str) -> None:
    definition = storage.definition
    if definition.revision != learner.revision:
        raise InputError(
            f"Study {storage.name!r} was trained by revision {definition.revision} of the learner "
            f"and this is revision {learner.revision}: install hpo {definition.versions['hpo']}, "
            "or start a new study."
        )
    check_same_data(storage, fingerprint)


def check_same_data(storage: StudyStorage, fingerprint: str) -> None:
    if (stored := storage.definition.fingerprint) != fingerprint:
        raise InputError(
            f"Study {storage.name!r} was made with other data (fingerprint {stored}, here "
            f"{fingerprint}): point --data or --images at the same files, or use another --name."
        )


def _memory() -> dict[str, int]:
    """What this process holds, and how much of that is mapped files that all workers share."""
    memory = psutil.Process().memory_info()
    return {"memory_mb": memory.rss >> 20, "shared_mb": getattr(memory, "shared", 0) >> 20}


class Worker:
    def __init__(
        self, config: WorkerConfig, slot: WorkerSlot, database: Database, leave: threading.Event
    ) -> None:
        self.config, self.slot, self.leave, self.learner = config, slot, leave, config.learner
        self.info = WorkerInfo(slot.id, socket.gethostname(), os.getpid(), slot.resources.device)
        self.storage = storage = read_study(database, config.study)
        self.spec, self.coordinator = storage.spec, Coordinator(storage)
        self.folder = RunFolder(config.runs, storage)
        self.proposer = Proposer(self.spec, self.learner.is_feasible, storage.definition.starts)
        self.current: Trial | None = None
        self.drop = threading.Event()  # the current trial is no longer wanted from this worker
        self.ended = threading.Event()
        self.failure: StudyError | InputError | None = None

    def run(self) -> None:
        fingerprint = self.learner.fingerprint(self.slot.resources)
        check_same_problem(self.storage, self.learner, fingerprint)
        heartbeat = threading.Thread(target=self._beat, daemon=True)
        heartbeat.start()
        scheduler = self.coordinator.scheduler
        try:
            while (
                not scheduler.is_done(state := self.coordinator.refresh()) and not self._leaving()
            ):
                self.folder.prune(state, scheduler.contenders(state))
                if trial := self._claim(state):
                    self._attempt(trial)
                else:
                    self.leave.wait(IDLE_SECONDS)
        except StudyError:
            if not self.leave.is_set():  # else it only stopped waiting for the database
                raise
        finally:
            self.ended.set()
            self.leave.set()  # so that nothing below waits out an outage
            heartbeat.join()
            with suppress(StudyError):  # then the trial is found by its silence
                self.coordinator.release(self.slot.id)
        if self.failure:
            raise self.failure

    def _leaving(self) -> bool:
        return self.leave.is_set() or self.coordinator.state.stops != self.config.stops

    def _claim(self, seen: StudyState) -> Trial | None:
        # Proposing takes a while, so it is done before taking the lock, on a slightly older view.
        early = self.coordinator.scheduler.next_job(seen, lambda: self._propose(seen))
        if early is None:
            return None

        def settle(now: StudyState) -> Trial:
            opening = min(seen.begun, now.begun) < len(self.proposer.starts)
            if opening or any(trial.params == early.params for trial in now.trials):
                return self._propose(now)
            return replace(early, config_id=now.begun, seed=self._seed(now.begun))

        return self.coordinator.claim(self.info, settle, self.learner.checkpoint_suffix)

    def _propose(self, state: StudyState) -> Trial:
        draw = derive_seed(self.spec.search.seed, "proposal", state.begun, self.slot.index)
        params = self.proposer.propose(state.trials, state.begun, draw)
        return Trial(config_id=state.begun, params=params, seed=self._seed(state.begun))

    def _seed(self, config_id: int) -> int:
        return derive_seed(self.spec.search.seed, "trial", config_id)

    def _attempt(self, trial: Trial) -> None:
        self.drop.clear()
        self.current, log = trial, partial(self.folder.log, trial)
        where = f"{self.info.host} {self.info.device}"
        log(f"attempt {trial.attempt} on {where}, seed {trial.seed}: {trial.params}")
        job = Job(trial.params, trial.seed, self.folder.checkpoint(trial), self.slot.resources, log)
        try:
            self._run(trial, self.learner.start(job))
        except TrialError as error:
            log(f"{error.stop}: {error}")
            self.coordinator.fail(trial, error.stop, str(error))
        except (InputError, StudyError):
            raise
        except Exception as error:
            log(traceback.format_exc())
            cause = f"{type(error).__name__}: {error}".splitlines()[0][:300]
            self.coordinator.retry(trial, f"it raised {cause}")
        self.current = None
        self.learner.cleanup()

    def _run(self, trial: Trial, run: Run) -> None:
        metric, log = self.spec.metric, partial(self.folder.log, trial)
        since = next_save = time.monotonic()
        for report in run.reports(lambda: self.drop.is_set() or self._leaving()):
            seconds = trial.seconds + time.monotonic() - since
            trial = replace(trial, seconds=seconds, environment=run.environment | _memory())
            log(f"{metric.step} {report.step}: {metric.name} {metric.show(report.value)}")
            if report.stop in ("budget", "patience") and self._still_owns():
                self._save(trial, run)  # this may be the winner
            reported = self.coordinator.report(trial, report)
            if reported is None or not reported.open:
                log(f"stopped: {reported.stop if reported else 'no longer ours'}")
                return
            if (began := time.monotonic()) >= next_save and report.step >= trial.step:
                self._save(trial, run)
                next_save = began + (time.monotonic() - began) / CHECKPOINT_SHARE
            since = time.monotonic()
        if self._still_owns():
            self._save(trial, run)
        log("released")
        self.coordinator.release(self.slot.id, leaving=False)

    def _still_owns(self) -> bool:
        """A worker that was given up must leave alone the checkpoint that its successor shares."""
        return bool(self.coordinator.refresh().running(self.slot.id))

    def _save(self, trial: Trial, run: Run) -> None:
        try:
            run.save()
        except OSError as error:  # a full disk costs only the ability to resume
            self.folder.log(trial, f"no checkpoint: {error.strerror}")

    def _beat(self) -> None:
        timing = self.config.timing
        while not self.ended.is_set():
            trial = self.current
            try:
                state = self.coordinator.beat(self.info, timing.grace)
            except (InputError, StudyError) as error:
                self.failure = None if self.leave.is_set() else error
                self.leave.set()
                return
            if trial is not None and trial is self.current:
                cut_off = state.closed and trial.rerun is None
                if cut_off or not state.running(self.slot.id):
                    self.drop.set()
            self.ended.wait(timing.beat)
