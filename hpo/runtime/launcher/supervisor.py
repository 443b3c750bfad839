"""Keeping a pool of workers going until the study is done, the time is up, or it cannot go on."""

import logging
import math
import signal
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from hpo.errors import InputError, StudyError
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.failures import repeated_failure
from hpo.runtime.launcher.devices import Devices
from hpo.runtime.launcher.pace import Pacer
from hpo.runtime.launcher.pool import WorkerHandle, WorkerPool
from hpo.runtime.notices import notices
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker.clock import awake_seconds
from hpo.runtime.worker.config import WorkerConfig, WorkerExit, WorkerSlot
from hpo.storage.heartbeats import WorkerInfo
from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Cause, Trial

LOG = logging.getLogger("hpo")
POLL_SECONDS, GLANCE_SECONDS = 0.5, 0.05  # between looks at the database, and at the workers
ETA_SECONDS = 5.0
STOP_SECONDS = 8.0
FIRST_MODEL_SECONDS = 120.0  # a shorter timeout waits this long for a staged search's first model
TIME_MARGIN = 0.9  # the share of the time left that the scheduler plans on
MAX_FRUITLESS_DEATHS = 20  # for each worker of the pool, with no trial finishing in between

Ending = Literal["done", "timeout", "stopped", "interrupted"]


@dataclass(frozen=True)
class Progress:
    spec: StudySpec
    state: StudyState
    done: bool
    seconds_left: float | None


class NewlyEnded:
    """Called with each state in turn, it gives the rows that have ended or paused since the last.

    A paused trial that is pruned where it lay is no news.
    """

    def __init__(self) -> None:
        self.seen: set[tuple[bool, int, int, bool]] | None = None

    def __call__(self, state: StudyState) -> list[Trial]:
        ended = {
            (t.rerun is None, t.number, t.step, t.state in ("PAUSED", "PRUNED")): t
            for t in state.rows
            if t.paused or not t.open
        }
        new, self.seen = ended.keys() - (ended if self.seen is None else self.seen), set(ended)
        return [ended[key] for key in sorted(new)]


class Supervisor:
    def __init__(
        self, storage: StudyStorage, pool: WorkerPool, interrupt: threading.Event | None = None
    ) -> None:
        self.storage, self.pool, self.interrupt = storage, pool, interrupt or threading.Event()
        storage.database.patience = pool.timing.outage
        self.coordinator, self.folder = Coordinator(storage), RunFolder(pool.runs, storage)
        url, stops = storage.database.url, self.coordinator.state.stops
        self.config = WorkerConfig(
            url, storage.name, pool.learner, pool.runs, uuid.uuid4().hex[:16], stops, pool.timing
        )
        self.workers: dict[WorkerSlot, WorkerHandle] = {}
        self.deaths, self.foreseen = 0, -math.inf
        self.told, self.devices = set[str](), Devices(each.device for each in pool.resources)
        self.heard: dict[WorkerSlot, float] = {}
        """When each worker was last known to be beating."""

    def run(
        self, timeout: float | None = None, watch: Callable[[Progress], None] = lambda _: None
    ) -> Ending:
        database, state = self.storage.database, self.coordinator.state
        if self.coordinator.scheduler.is_done(state):
            finalists = self.storage.spec.search.finalists
            if not state.winner or (finalists and not state.winner.confirmed):
                self.coordinator.choose_winner()
            return _ending(state)
        gave_up, database.give_up = database.give_up, self.interrupt.is_set
        try:
            self.storage.write(Transaction.upgrade)
            self.folder.claim()
            return self._supervise(timeout, watch)
        except StudyError:
            if self.interrupt.is_set():
                return "interrupted"
            raise
        finally:
            database.give_up = lambda: True
            self._stop_workers()
            with suppress(StudyError):  # what the workers met since the last look
                self._tell(self.coordinator.refresh())
            database.give_up = gave_up  # reading the result waits out an outage again

    def _supervise(self, timeout: float | None, watch: Callable[[Progress], None]) -> Ending:
        began, finished, pacer = time.monotonic(), 0, Pacer()
        while not self.interrupt.is_set():
            state, scheduler = self.coordinator.refresh(), self.coordinator.scheduler
            if done := scheduler.is_done(state):
                self.coordinator.choose_winner()
                state = self.coordinator.state
            if state.tried > finished:
                finished, self.deaths = state.tried, 0
            ages = self.storage.workers()
            workers = max(len(self.pool.resources), len(ages))
            self._tell(state)
            pace = pacer.seconds_per_step(state, workers)
            search, finals = (n * (pace or 0) / workers for n in scheduler.steps_left(state))
            left = self._time_allowed(state, timeout) - (time.monotonic() - began)
            # One stage's pace says nothing of the next's, which may be a hundred times as slow.
            planned = search + finals if pace and not self.storage.spec.space.stages else math.inf
            eta = soonest if (soonest := min(left, planned)) < math.inf else None
            watch(Progress(self.storage.spec, state, done, eta))
            failed = repeated_failure(self.storage.spec, state, self.config.launch)
            if failed and not self.pool.learner.expects_failures:
                raise StudyError(
                    f"Trials keep failing. Trial {failed.number}, with its log in "
                    f"{self.folder.log_file(failed)}: {failed.detail}\n{failed.traceback}".rstrip()
                )
            stopped = state.stops != self.config.stops
            if done or stopped or left <= 0:
                self.folder.prune(state)
                return _ending(state) if done else "stopped" if stopped else "timeout"
            if timeout:
                self._keep_to_time(state, timeout, left, finals, pace and pace / workers)
            self._kill_silent(ages)
            self.devices.update(state)
            self._start_missing()
            self._foresee(eta)
            for _ in range(round(POLL_SECONDS / GLANCE_SECONDS)):
                if self.interrupt.wait(GLANCE_SECONDS) or self._collect_leavers():
                    break
        return "interrupted"

    def _tell(self, state: StudyState) -> None:
        for subject, message in notices(state, self.config.launch, self.pool.runs):
            if subject not in self.told:
                self.told.add(subject)
                LOG.warning(message)

    def _time_allowed(self, state: StudyState, timeout: float | None) -> float:
        if not timeout:
            return math.inf
        if self.storage.spec.space.stages and self.pool.learner.saves_models and not state.winner:
            return max(timeout, FIRST_MODEL_SECONDS)
        return timeout

    def _foresee(self, seconds: float | None) -> None:
        if time.monotonic() - self.foreseen >= ETA_SECONDS:
            self.storage.write(lambda transaction: transaction.foresee(seconds))
            self.foreseen = time.monotonic()

    def _keep_to_time(
        self, state: StudyState, timeout: float, left: float, finals: float, pace: float | None
    ) -> None:
        """Tell the scheduler how many steps there is time for, and end the search when they are up.

        The finalists get the time that they need, with a margin, but at most half of it.
        """
        if state.search_over:
            return
        spec = self.storage.spec
        reserve = min(1.25 * finals + 2 * self.pool.timing.beat, timeout / 2) if finals else 0
        if spec.search.pruner == "pause":
            has_result = any(trial.state == "COMPLETE" for trial in state.trials)
            if pace:
                steps = max(int(TIME_MARGIN * (left - reserve) / pace), 0)
                horizon = max(state.spent + steps, 1)
                if not state.horizon or abs(horizon - state.horizon) > max(steps / 20, 1):
                    self.coordinator.update_control(lambda state: replace(state, horizon=horizon))
        else:
            has_result = any(trial.config_id == 0 for trial in state.finished)
        if finals and left <= reserve and has_result:
            self._close()

    def _close(self) -> None:
        self.coordinator.update_control(lambda state: replace(state, closed=True))

    def _kill_silent(self, ages: Mapping[WorkerInfo, float]) -> None:
        """A worker that has frozen whole, heartbeat and all, cannot say that it has hung."""
        timing, now = self.pool.timing, awake_seconds()
        beating = {worker.id for worker, age in ages.items() if age <= timing.grace}
        contact = time.monotonic() - self.storage.database.contact_since
        for slot in list(self.workers):
            if slot.id in beating:
                self.heard[slot] = now
            elif min(now - self.heard.get(slot, now), contact) > timing.hang:
                self.workers.pop(slot).kill()
                detail = f"its worker was silent for {timing.hang:g} s"
                self.coordinator.mark_dead(slot.id, detail, Cause.SILENCE)

    def _start_missing(self) -> None:
        for index, resources in enumerate(self.pool.resources):
            usable = self.devices.usable
            if resources.device in usable and all(slot.index != index for slot in self.workers):
                name = self.config.launch + uuid.uuid4().hex
                slot = WorkerSlot(name, index, resources, has_spare=len(usable) > 1)
                self.workers[slot] = self.pool.start(self.config, slot)

    def _collect_leavers(self) -> bool:
        """Whether the last worker has left, which most often means that the study is done."""
        for slot, worker in list(self.workers.items()):
            if ended := worker.poll():
                del self.workers[slot]
                self._on_exit(slot, ended)
        return not self.workers

    def _on_exit(self, slot: WorkerSlot, ended: WorkerExit) -> None:
        if ended.message:
            raise (InputError if ended.status == 2 else StudyError)(ended.message)
        if ended.status == 0:
            return
        if ended.status < 0:
            names = {each.value: each.name for each in signal.Signals}
            cause = f"its worker was killed by {names.get(-ended.status, 'a signal')}"
        else:
            cause = f"its worker exited with status {ended.status}"
        self.coordinator.mark_dead(slot.id, cause)
        self.devices.lost(
            slot.resources.device, [t for t in self.coordinator.state.rows if t.worker == slot.id]
        )
        self.deaths += 1
        if self.deaths > MAX_FRUITLESS_DEATHS * len(self.pool.resources):
            raise StudyError(f"Workers keep dying ({cause}): run `hpo doctor` on this machine.")

    def _stop_workers(self) -> None:
        for worker in self.workers.values():
            worker.request_stop()
        deadline, remaining = time.monotonic() + STOP_SECONDS, dict(self.workers)
        unclean = []
        while remaining and time.monotonic() < deadline:
            time.sleep(0.05)
            for slot, worker in list(remaining.items()):
                if ended := worker.poll():
                    del remaining[slot]
                    unclean += [slot] if ended.status < 0 else []
        for worker in remaining.values():
            worker.kill()
        with suppress(StudyError):
            for slot in [*unclean, *remaining]:
                self.coordinator.release(slot.id)


def _ending(state: StudyState) -> Ending:
    return "timeout" if state.closed and state.trials.finished < state.target else "done"
