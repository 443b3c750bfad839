"""The worker: take a trial, run it, report it, until the study is done or it is told to leave."""

import os
import socket
import threading
from contextlib import suppress
from dataclasses import replace

from hpo.errors import InputError, StudyError
from hpo.learners.base import Learner
from hpo.runtime.attempt import Attempt
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.failures import repeated_failure
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker_config import WorkerConfig, WorkerExit, WorkerSlot
from hpo.samplers.proposer import Proposer, is_repeat
from hpo.storage.database import Database
from hpo.storage.heartbeats import WorkerInfo
from hpo.storage.registry import read_study
from hpo.storage.study_storage import StudyStorage
from hpo.study.state import StudyState
from hpo.study.trial import Trial, derive_seed

IDLE_SECONDS = 0.5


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
    if not storage.spec.isolated:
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
        self._proposer: Proposer | None = None
        self.current: Trial | None = None
        self.drop = threading.Event()  # the current trial is no longer wanted from this worker
        self.ended = threading.Event()
        self.failure: StudyError | InputError | None = None

    def run(self) -> None:
        fingerprint = self.learner.fingerprint(self.slot.resources)
        check_same_problem(self.storage, self.learner, fingerprint)
        heartbeat = threading.Thread(target=self._beat, daemon=True)
        heartbeat.start()
        try:
            while not self._is_over(state := self.coordinator.refresh()):
                self.folder.prune(state, self.learner.saves_models)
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
            self.learner.close()
            with suppress(StudyError):  # then the trial is found by its silence
                self.coordinator.release(self.slot.id)
        if self.failure:
            raise self.failure

    @property
    def proposer(self) -> Proposer:
        """Made again when the study has learnt more of its space."""
        if self._proposer is None or self._proposer.spec is not self.storage.spec:
            starts = self.storage.definition.starts
            self._proposer = Proposer(self.storage.spec, self.learner.is_feasible, starts)
        return self._proposer

    def _is_over(self, state: StudyState) -> bool:
        return self._leaving() or self.coordinator.scheduler.is_done(state)

    def _leaving(self) -> bool:
        return self.leave.is_set() or self.coordinator.state.stops != self.config.stops

    def _claim(self, seen: StudyState) -> Trial | None:
        # Proposing takes a while, so it is done before taking the lock, on a slightly older view.
        early = self.coordinator.scheduler.next_job(seen, lambda: self._propose(seen))
        if early is None or repeated_failure(self.storage.spec, seen, self.config.launch):
            return None

        def settle(now: StudyState) -> Trial:
            opening = min(seen.begun, now.begun) < len(self.proposer.starts)
            was_new = early.config_id == seen.begun  # and not a job that another has since taken
            if opening or not was_new or is_repeat(early.params, now.trials):
                return self._propose(now)
            return replace(early, config_id=now.begun, seed=self._seed(now.begun))

        return self.coordinator.claim(self.info, settle, self.learner.checkpoint_suffix)

    def _propose(self, state: StudyState) -> Trial:
        draw = derive_seed(self.storage.spec.search.seed, "proposal", state.begun, self.slot.index)
        params = self.proposer.propose(state.trials, state.begun, draw)
        return Trial(config_id=state.begun, params=params, seed=self._seed(state.begun))

    def _seed(self, config_id: int) -> int:
        return derive_seed(self.storage.spec.search.seed, "trial", config_id)

    def _attempt(self, trial: Trial) -> None:
        self.drop.clear()
        self.current, where = trial, f"{self.info.host} {self.info.device}"
        self.folder.log(trial, f"attempt {trial.attempt} on {where}, seed {trial.seed}")
        if trial.params:
            self.folder.log(trial, str(trial.params))
        attempt = Attempt(trial, self.learner, self.coordinator, self.folder, self.leave)
        attempt.run(self.slot.resources, lambda: self.drop.is_set() or self._leaving())
        self.current = None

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
