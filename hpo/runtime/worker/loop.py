"""The worker: take a trial, run it, report it, until the study is done or it is told to leave."""

import os
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress

import psutil

from hpo.errors import InputError, StudyError
from hpo.learners.base import CALLER, Learner
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.failures import repeated_failure
from hpo.runtime.machine.placement import free_resources
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker.attempt import Attempt
from hpo.runtime.worker.config import WorkerConfig, WorkerExit, WorkerSlot
from hpo.runtime.worker.watchdog import hang_seconds
from hpo.schedulers.planner import Planner
from hpo.storage.database import Database
from hpo.storage.heartbeats import WorkerInfo
from hpo.storage.registry import read_study
from hpo.storage.study_storage import StudyStorage
from hpo.study.state import StudyState
from hpo.study.trial import Cause, Trial

IDLE_SECONDS = 0.5
HUNG_STATUS, SPOILT_STATUS = 3, 4


def work(config: WorkerConfig, slot: WorkerSlot, leave: threading.Event) -> WorkerExit:
    """Run a worker to its end. Setting `leave` makes it release its trial and return."""
    database = Database(config.url, config.timing.outage)
    database.give_up = leave.is_set
    worker = None
    try:
        worker = Worker(config, slot, database, leave)
        worker.run()
    except InputError as error:
        return WorkerExit(2, str(error))
    except StudyError as error:
        if worker or not leave.is_set():  # else it was told to leave while it waited to begin
            return WorkerExit(1, str(error))
    finally:
        database.close()
    return WorkerExit(SPOILT_STATUS if worker and worker.spoilt else 0)


def check_same_problem(storage: StudyStorage, learner: Learner, fingerprint: str) -> None:
    definition = storage.definition
    if definition.revision != learner.revision:
        raise InputError(
            f"Study {storage.name!r} was trained by revision {definition.revision} of the learner "
            f"and this is revision {learner.revision}: install hpo {definition.versions['hpo']}, "
            "or start a new study."
        )
    if not storage.spec.runs_user_code:
        check_same_data(storage, fingerprint)


def check_same_data(storage: StudyStorage, fingerprint: str) -> None:
    if (stored := storage.definition.fingerprint) != fingerprint:
        raise InputError(
            f"Study {storage.name!r} was made with other data (fingerprint {stored}, here "
            f"{fingerprint}): point --data or --images at the same files, or use another --name."
        )


class Worker:
    def __init__(
        self, config: WorkerConfig, slot: WorkerSlot, database: Database, leave: threading.Event
    ) -> None:
        self.config, self.slot, self.leave, self.learner = config, slot, leave, config.learner
        self.info = WorkerInfo(slot.id, socket.gethostname(), os.getpid(), slot.resources.device)
        self.storage = storage = read_study(database, config.study)
        self.coordinator = Coordinator(storage)
        self.folder = RunFolder(config.runs, storage)
        self.folder.claim()
        self._sound_at = 0
        """How many trials had failed when they were last found to be no reason to stop."""
        self._planner: Planner | None = None
        self.current: Attempt | None = None
        self.proven = self.spoilt = False
        self._thread = threading.get_ident()
        self.drop = threading.Event()  # the current trial is no longer wanted from this worker
        self.ended = threading.Event()
        self.failure: StudyError | InputError | None = None

    def run(self) -> None:
        fingerprint = self.learner.fingerprint(free_resources(self.slot.resources))
        check_same_problem(self.storage, self.learner, fingerprint)
        heartbeat = threading.Thread(target=self._beat, daemon=True)
        heartbeat.start()
        try:
            state = self.coordinator.refresh()
            while not self._is_over(state):
                self.folder.prune(state)
                state = self._work_once(state)
        except StudyError:
            if not self.leave.is_set():  # else it only stopped waiting for the database
                raise
        finally:
            self.ended.set()
            self.leave.set()  # so that nothing below waits out an outage
            heartbeat.join()
            self.learner.close()
            with suppress(StudyError):  # then the trial is found by its silence
                self.coordinator.release(self.slot.id)
        if self.failure:
            raise self.failure

    @property
    def planner(self) -> Planner:
        """The planner for the spec as it stands, which changes as the study learns its space."""
        if self._planner is None or self._planner.spec is not self.storage.spec:
            self._planner = Planner(
                self.storage.spec,
                self.learner.is_feasible,
                lambda trial: self.learner.has_checkpoint(self.folder.checkpoint(trial)),
                self.storage.definition.starts,
                self.slot.index,
                samples=not self.learner.has_sampler,
                known=self.learner.costs,
            )
        return self._planner

    def _is_over(self, state: StudyState) -> bool:
        return self._leaving() or self.coordinator.scheduler.is_done(state)

    def _leaving(self) -> bool:
        return self.leave.is_set() or self.coordinator.state.stops != self.config.stops

    def _work_once(self, seen: StudyState) -> StudyState:
        """Run a job, or wait for one, and give the study as it is afterwards."""
        # Choosing takes a while, so it is done before taking the lock, on a slightly older view.
        planner = self.planner
        job = planner.next_job(seen)
        if job is None or self._keeps_failing(seen):
            self.leave.wait(IDLE_SECONDS)
            return self.coordinator.refresh()
        if trial := self.coordinator.claim(
            self.info,
            lambda now: planner.revalidate(job, seen, now),
            self.learner.checkpoint_suffix,
            planner.prunable(seen),
        ):
            self._attempt(trial)
            if not self.learner.after_trial(self.config.launch):
                self.leave.set()
        return self.coordinator.state

    def _keeps_failing(self, state: StudyState) -> bool:
        if state.trials.failed != self._sound_at and not self.learner.expects_failures:
            if repeated_failure(self.storage.spec, state, self.config.launch):
                return True
            self._sound_at = state.trials.failed
        return False

    def _attempt(self, trial: Trial) -> None:
        self.drop.clear()
        where = f"{self.info.host} {self.info.device}"
        self.folder.log(trial, f"attempt {trial.attempt} on {where}, seed {trial.seed}")
        if trial.params and trial.first_step is None:
            self.folder.log(trial, str(trial.params))
        parts = self.learner, self.coordinator, self.folder, self.leave
        self.current = attempt = Attempt(
            trial, *parts, lambda *at: self.planner.review(*at), self.slot, self.proven
        )
        attempt.run(lambda: self.drop.is_set() or self._leaving())
        self.current, self.spoilt, ended = None, attempt.spoilt, attempt.recorder.trial
        self.proven |= ended.state == "COMPLETE" or ended.step > trial.step
        if self.spoilt:
            self.leave.set()

    def _beat(self) -> None:
        timing = self.config.timing
        while not self.ended.is_set():
            attempt = self.current
            try:
                state = self.coordinator.beat(self.info, timing.grace)
                if attempt and attempt is self.current and self.info.device != CALLER:
                    self._exit_if_hung(attempt, state)
            except (InputError, StudyError) as error:
                self.failure = None if self.leave.is_set() else error
                self.leave.set()
                return
            if attempt and attempt is self.current:
                cut_off = state.closed and attempt.trial.rerun is None
                if cut_off or not state.running(self.slot.id):
                    self.drop.set()
            self.ended.wait(timing.beat)

    def _exit_if_hung(self, attempt: Attempt, state: StudyState) -> None:
        """A thread cannot be stopped, so the process ends, and its launcher replaces it."""
        trial, least = attempt.trial, self.config.timing.hang
        contact = time.monotonic() - self.storage.database.contact_since  # an outage is no hang
        if (quiet := min(attempt.watchdog.quiet_seconds(), contact)) < least:
            return
        runs_user_code = self.learner.spec.runs_user_code
        limit = hang_seconds(state, trial, least, runs_user_code, attempt.preparing)
        if limit is None or quiet < limit:
            return
        detail = f"it hung, with no sign of work for {limit:.0f} s"
        self.coordinator.retry(trial, detail, Cause.HANG)
        if self.config.is_guest:  # its trial's process is ended as the attempt is dropped
            return self.drop.set()
        # The log may be on the very disk that has hung.
        threading.Timer(self.config.timing.beat, os._exit, [HUNG_STATUS]).start()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        stack = traceback.format_stack(sys._current_frames()[self._thread])
        self.folder.log(trial, f"ended: {detail}, at\n{''.join(stack)}")
        os._exit(HUNG_STATUS)
