"""Keeping a pool of workers going until the study is done, the time is up, or it cannot go on."""

import signal
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from hpo.errors import InputError, StudyError
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.pool import WorkerHandle, WorkerPool
from hpo.runtime.run_folder import RunFolder
from hpo.runtime.worker_config import WorkerConfig, WorkerExit, WorkerSlot
from hpo.storage.dashboard_note import update_note
from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.study.state import StudyState
from hpo.study.trial import Trial

POLL_SECONDS = 0.5
STOP_SECONDS = 8.0
MAX_FRUITLESS_DEATHS = 20  # for each worker of the pool, with no trial finishing in between

Ending = Literal["done", "timeout", "stopped", "interrupted"]


@dataclass(frozen=True)
class Progress:
    state: StudyState
    done: bool
    seconds_left: float | None


def seconds_per_step(state: StudyState) -> float | None:
    timed = [trial for trial in state.rows if trial.state != "LOST" and trial.step]
    return sum(t.seconds for t in timed) / sum(t.step for t in timed) if timed else None


def repeated_failure(fresh: Sequence[Trial], over: bool) -> Trial | None:
    """The last of a run of failures that shows that going on would only use up the target."""
    failed = [trial.failed and trial.stop != "diverged" for trial in fresh]
    crashing = len(fresh) >= 3 and all(trial.stop == "given up" for trial in fresh[-3:])
    nothing_works = bool(fresh) and all(failed) and (over or len(fresh) >= 5)
    return fresh[-1] if crashing or nothing_works else None


class Supervisor:
    def __init__(
        self, storage: StudyStorage, pool: WorkerPool, interrupt: threading.Event | None = None
    ) -> None:
        self.storage, self.pool, self.interrupt = storage, pool, interrupt or threading.Event()
        storage.database.patience = pool.timing.outage
        self.coordinator, self.folder = Coordinator(storage), RunFolder(pool.runs, storage)
        url, stops = storage.database.url, self.coordinator.state.stops
        self.config = WorkerConfig(url, storage.name, pool.learner, pool.runs, stops, pool.timing)
        self.workers: dict[WorkerSlot, WorkerHandle] = {}
        self.deaths = 0

    def run(
        self, timeout: float | None = None, watch: Callable[[Progress], None] = lambda _: None
    ) -> Ending:
        database, state = self.storage.database, self.coordinator.state
        if self.coordinator.scheduler.is_done(state):
            return _ending(state)
        database.give_up = self.interrupt.is_set
        try:
            self.storage.write(Transaction.upgrade)
            return self._supervise(timeout, watch)
        except StudyError:
            if self.interrupt.is_set():
                return "interrupted"
            raise
        finally:
            database.give_up = lambda: True
            self._stop_workers()

    def _supervise(self, timeout: float | None, watch: Callable[[Progress], None]) -> Ending:
        began, scheduler = time.monotonic(), self.coordinator.scheduler
        earlier = {trial.number for trial in self.coordinator.state.finished}
        fresh: list[Trial] = []
        noted: object = "nothing yet"
        while not self.interrupt.is_set():
            if done := scheduler.is_done(self.coordinator.refresh()):
                self.coordinator.choose_winner()
            state = self.coordinator.state
            if new := [trial for trial in state.finished if trial.number not in earlier]:
                earlier.update(trial.number for trial in new)
                fresh, self.deaths = fresh + new, 0
            workers = max(len(self.pool.resources), len(self.storage.workers()))
            pace = seconds_per_step(state)
            search, finals = (n * (pace or 0) / workers for n in scheduler.steps_left(state))
            left = timeout - (time.monotonic() - began) if timeout else float("inf")
            watch(Progress(state, done, min(left, search + finals) if pace else None))
            over = state.search_over and len(fresh) == len(state.finished)
            if last := repeated_failure(fresh, over):
                raise StudyError(
                    f"Trials keep failing. Trial {last.number} was {last.stop} ({last.detail}): "
                    f"see the logs in {self.folder.path}."
                )
            stopped = state.stops != self.config.stops
            if not (done or stopped or left <= 0):
                self._close_in_time(state, timeout or 0, left, finals)
                self._replace_leavers()
            if state.winner != noted:
                update_note(self.storage)
                noted = state.winner
            if done:
                self.folder.prune(state, scheduler.contenders(state))
                return _ending(state)
            if stopped or left <= 0:
                return "stopped" if stopped else "timeout"
            self.interrupt.wait(POLL_SECONDS)
        return "interrupted"

    def _close_in_time(self, state: StudyState, timeout: float, left: float, finals: float) -> None:
        """The finalists get the time that they need, with a margin, but at most half of it."""
        reserve = min(1.25 * finals + 2 * self.pool.timing.beat, timeout / 2)
        has_first = any(trial.config_id == 0 for trial in state.finished)
        if finals and left <= reserve and has_first and not state.search_over:
            self.coordinator.update_control(lambda state: replace(state, closed=True))

    def _replace_leavers(self) -> None:
        for index, resources in enumerate(self.pool.resources):
            if all(slot.index != index for slot in self.workers):
                slot = WorkerSlot(uuid.uuid4().hex, index, resources)
                self.workers[slot] = self.pool.start(self.config, slot)
        for slot, worker in list(self.workers.items()):
            if ended := worker.poll():
                del self.workers[slot]
                self._on_exit(slot, ended)

    def _on_exit(self, slot: WorkerSlot, ended: WorkerExit) -> None:
        if ended.message:
            raise (InputError if ended.status == 2 else StudyError)(ended.message)
        if ended.status == 0:
            return
        if ended.status < 0:
            cause = f"its worker was killed by {signal.Signals(-ended.status).name}"
        else:
            cause = f"its worker exited with status {ended.status}"
        self.coordinator.mark_dead(slot.id, cause)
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
    return "timeout" if len(state.finished) < state.target else "done"
