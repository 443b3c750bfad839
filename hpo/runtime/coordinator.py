"""Every change to a running study. Each is one transaction, in which the scheduler decides.

A change may be run twice, when a commit lands but its acknowledgement is lost, so each is safe to
repeat. A change to a running trial first checks that the worker still owns it.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from optuna.study._constrained_optimization import (
    _get_constraints_from_system_attrs as constraints_in,
)

from hpo.learners.base import CALLER
from hpo.schedulers.base import Scheduler
from hpo.schedulers.choice import scheduler_for
from hpo.storage import heartbeats
from hpo.storage.heartbeats import WorkerInfo
from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.study.space import Params, Range
from hpo.study.spec import InferredSpec
from hpo.study.state import StudyState
from hpo.study.trial import Annotation, Cause, Report, State, Stop, Trial, derive_seed

MAX_ATTEMPTS = 3
MAX_SILENCES = 10  # a machine that sleeps is silent too, and that is no fault of its trial

T = TypeVar("T")


class Coordinator:
    def __init__(self, storage: StudyStorage) -> None:
        self.storage = storage
        self.state = storage.state()
        """As it was last seen."""
        self._last_beat, self._woke = math.inf, -math.inf  # by the database's clock

    @property
    def scheduler(self) -> Scheduler:
        return scheduler_for(self.storage.spec)

    def refresh(self) -> StudyState:
        self.state = state = self.storage.state()
        return state

    def update_control(self, change: Callable[[StudyState], StudyState]) -> None:
        """Change the target, close or reopen the search, or ask the workers to leave."""
        self.change(lambda transaction: transaction.set_control(change(transaction.state)))

    def begin_no_more(self) -> None:
        """Let the trials that have begun be the last, as Optuna's `stop` does."""
        self.update_control(lambda state: replace(state, target=state.begun, budget=None))

    def choose_winner(self) -> None:
        """Store the winner afresh. Only a trial that was ended by hand makes this necessary."""
        self.change(self._choose_winner)

    def claim(
        self,
        worker: WorkerInfo,
        choose: Callable[[StudyState], Trial | None],
        suffix: str = "",
        prunable: Sequence[Trial] = (),
    ) -> Trial | None:
        """The trial that the worker now owns, if any. `suffix` ends a new checkpoint's name.

        The `prunable` trials are pruned, if they are still paused as they were.
        """

        def change(transaction: Transaction) -> Trial | None:
            state = transaction.state
            heartbeats.beat(transaction.connection, transaction.uid, worker)
            if mine := state.running(worker.id):
                return mine[0]
            if (job := choose(state)) is None:
                return None
            for trial in prunable:
                if trial.config_id != job.config_id and transaction.get(trial) == trial:
                    _prune(transaction, trial)
            if job.failed:  # a queued config that does not fit the space, and does not count
                if not state.unlimited:
                    transaction.set_control(replace(transaction.state, target=state.target + 1))
                transaction.add(job)
                return None
            job = replace(job, state="RUNNING", worker=worker.id)
            if transaction.get(job):
                transaction.update(job)
                return job
            if self.storage.spec.space.open:
                job = replace(job, params={}, proposal=job.params)
            # A copy or an older backup of the study may have another config of this number.
            digest = derive_seed(sorted((job.proposal | job.params).items()), job.seed)
            return transaction.add(replace(job, checkpoint=f"{job.label}.{digest:x}{suffix}"))

        return self.change(change)

    def enqueue(self, params: Params, preferred: Params | None = None) -> int:
        """The number of the trial that will try `params`."""
        before = {trial.number for trial in self.state.trials}

        def change(transaction: Transaction) -> int:
            # A worker may have begun it already, if this is being run for the second time.
            begun = (t for t in transaction.state.trials if t.queued and t.number not in before)
            same = (t.number for t in begun if params.items() <= (t.proposal | t.params).items())
            return next(same, None) or transaction.enqueue(params, preferred or {})

        return self.storage.write(change)

    def change_ranges(self, ranges: Mapping[str, Range]) -> None:
        def change(transaction: Transaction) -> None:
            known, now = transaction.inferred, self.storage.spec.space.dimensions
            first = {key: now[key] for key in ranges.keys() - known.ranges.keys()}
            changes = {"ranges": known.ranges | dict(ranges), "unchanged": known.unchanged | first}
            transaction.set_inferred(known.model_copy(update=changes))

        self.storage.write(change)

    def stop(self, trial: Trial, stop: Stop, advisory: bool) -> Trial | None:
        """Pause or prune a trial at its rung. If `advisory`, its learner is only asked to stop."""

        def change(transaction: Transaction, stored: Trial) -> Trial:
            state: State = "RUNNING" if advisory else "PAUSED" if stop == "paused" else "PRUNED"
            stored = replace(stored, state=state, stop=stop, environment=trial.environment)
            transaction.update(stored)
            return stored

        return self._change_own(trial, change)

    def report(
        self, trial: Trial, events: Sequence[Report | Annotation], advisory: bool = False
    ) -> Trial | None:
        """The trial as it is after the events, or None if it is no longer its worker's.

        If `advisory`, a trial that is pruned keeps running until its learner says that it is.
        """

        def change(transaction: Transaction, stored: Trial) -> Trial:
            points, added, scheduler = [], Annotation(), self.scheduler
            for event in events:
                if isinstance(event, Annotation):
                    added.params.update(event.params)
                    added.attributes.update(event.attributes)
                    added.system_attributes.update(event.system_attributes)
                    given = constraints_in(event.system_attributes)
                    stored = replace(stored, constraints=stored.constraints | given)
                elif stored.state == "RUNNING":
                    stored = scheduler.on_report(transaction.state, stored, event)
                    if event.step is not None and event.value is not None:
                        points.append((event.step, event.value))
                    if advisory and stored.state == "PRUNED" and event.stop is None:
                        stored = replace(stored, state="RUNNING")
            new = {k: value for k, (value, _) in added.params.items() if k not in stored.params}
            asked = {key: distribution for key, (_, distribution) in added.params.items()}
            stored = replace(
                stored,
                params=stored.params | new,
                proposal=stored.proposal if stored.open else {},
                seconds=trial.seconds,
                environment=trial.environment,
            )
            transaction.update(stored, points, added)
            transaction.set_inferred(
                transaction.inferred.after(self.storage.definition.spec, stored, asked)
            )
            return stored

        return self._change_own(trial, change)

    def fail(self, trial: Trial, stop: Stop, detail: str, traceback: str = "") -> Trial | None:
        return self._change_own(
            trial, lambda t, stored: _fail(t, replace(stored, traceback=traceback), stop, detail)
        )

    def retry(self, trial: Trial, detail: str, cause: Cause = Cause.FAULT) -> Trial | None:
        return self._change_own(trial, lambda t, stored: _retry(t, stored, cause, detail, True))

    def release(self, worker: str, leaving: bool = True) -> None:
        """Let any worker take this one's trial up where it left off. It is no failed attempt."""

        def change(transaction: Transaction) -> None:
            for trial in transaction.state.running(worker):
                transaction.update(_released(trial))
            heartbeats.deregister(transaction.connection, [worker] if leaving else [])

        self.change(change)

    def mark_dead(self, worker: str, detail: str, cause: Cause = Cause.FAULT) -> None:
        def change(transaction: Transaction) -> None:
            known = {
                each.id: each for each in heartbeats.ages(transaction.connection, transaction.uid)
            }
            for trial in transaction.state.running(worker):
                _retry(transaction, trial, cause, detail, self._may_be_killed(known.get(worker)))
            heartbeats.deregister(transaction.connection, [worker])

        self.change(change)

    def beat(self, worker: WorkerInfo, grace: float) -> StudyState:
        """Send a heartbeat, and retry the trials of workers silent for over `grace` seconds."""

        def change(transaction: Transaction) -> StudyState:
            connection = transaction.connection
            heartbeats.beat(connection, transaction.uid, worker)
            before, self._last_beat = self._last_beat, heartbeats.now(connection)
            if self._last_beat - before > grace / 2:
                self._woke = self._last_beat
            # After an outage or a sleep everyone looks dead, so the others get time to speak first.
            contact = time.monotonic() - self.storage.database.contact_since
            if min(contact, self._last_beat - self._woke) > grace / 2:
                ages = heartbeats.ages(connection, transaction.uid)
                alive = {each.id for each, age in ages.items() if age <= grace}
                detail = f"its worker was silent for {grace:g} s"
                for trial in transaction.state.running():
                    if trial.worker not in alive:
                        last = next((each for each in ages if each.id == trial.worker), None)
                        _retry(transaction, trial, Cause.SILENCE, detail, self._may_be_killed(last))
                heartbeats.deregister(connection, list({each.id for each in ages} - alive))
            return transaction.state

        return self.change(change)

    def _may_be_killed(self, worker: WorkerInfo | None) -> bool:
        """Whether the worker's death may be its trial's doing."""
        return not self.storage.spec.runs_user_code or (
            worker is not None and worker.device == CALLER
        )

    def _change_own(
        self, trial: Trial, change: Callable[[Transaction, Trial], Trial]
    ) -> Trial | None:
        def fenced(transaction: Transaction) -> Trial | None:
            stored = transaction.get(trial)
            if stored is None or stored.worker != trial.worker:
                return None
            if stored.state != "RUNNING":
                ended = stored.finished or stored.paused
                return stored if ended and stored.stop != "given up" else None
            return change(transaction, stored)

        return self.change(fenced)

    def change(self, change: Callable[[Transaction], T]) -> T:
        """Make a change, and with it whatever follows for paused trials and the winner."""

        def changed(transaction: Transaction) -> tuple[T, InferredSpec]:
            before = transaction.state.search_over
            result = change(transaction)
            for trial in self.scheduler.abandoned(transaction.state):
                _prune(transaction, trial)
            if transaction.changed_ranks or transaction.state.search_over != before:
                self._choose_winner(transaction)
            self.state = transaction.state
            return result, transaction.inferred

        result, inferred = self.storage.write(changed)
        if inferred is not self.storage.inferred:
            self.refresh()  # which brings the spec up to date
        return result

    def _choose_winner(self, transaction: Transaction) -> None:
        state = transaction.state
        if (winner := self.scheduler.winner(state)) != state.winner:
            transaction.set_control(replace(state, winner=winner))


def _released(trial: Trial) -> Trial:
    """The trial, waiting. A request to pause lapses, as its checkpoint may not be written."""
    stop = None if trial.stop == "paused" else trial.stop
    return replace(trial, state="WAITING", worker=None, stop=stop)


def _prune(transaction: Transaction, trial: Trial) -> None:
    transaction.update(replace(trial, state="PRUNED", stop="pruned"))


def _fail(transaction: Transaction, trial: Trial, stop: Stop, detail: str) -> Trial:
    trial = replace(trial, state="FAILED", stop=stop, value=None, detail=detail)
    trial = replace(trial, configs_at_end=transaction.state.begun)
    transaction.update(trial)
    return trial


def _retry(
    transaction: Transaction, trial: Trial, cause: Cause, detail: str, suspect: bool
) -> Trial:
    """The lost attempt, which keeps its row, while the retry gets a new one.

    A trial is given up only if it keeps being lost at one step. One that gets further each time is
    meeting its machines' faults, such as pre-emptions.
    """
    rows = (t for t in transaction.state.rows if t.state == "LOST" and t.label == trial.label)
    rows = (t for t in rows if t.cause is not Cause.DEVICE)
    silent, suspect = cause is Cause.SILENCE, suspect and cause is not Cause.DEVICE
    times = 1 + sum(t.step == trial.step and (t.cause is Cause.SILENCE) == silent for t in rows)
    if suspect and times >= (MAX_SILENCES if silent else MAX_ATTEMPTS):
        return _fail(transaction, trial, "given up", f"lost {times} times, last because {detail}")
    transaction.add(replace(_released(trial), attempt=trial.attempt + 1), trial)
    transaction.changed_ranks = True  # the winner so far may have a new number
    lost = replace(trial, state="LOST", stop="lost", cause=cause, detail=detail)
    transaction.update(lost)
    return lost
