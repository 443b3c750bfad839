"""One stored study: reading its state, and changing it in a locked transaction."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any, TypeVar

import sqlalchemy as sql

from hpo.errors import InputError, StudyError
from hpo.schedulers.choice import scheduler_for
from hpo.storage import formats, heartbeats, migrations, optuna_tables
from hpo.storage.adoption import adopted
from hpo.storage.database import Database
from hpo.storage.formats import CONTROL, DEFINITION, FORMAT, WINNER, StudyDefinition
from hpo.storage.heartbeats import WorkerInfo
from hpo.storage.optuna_tables import STUDY_SYSTEM, STUDY_USER, get_attribute, set_attributes
from hpo.storage.trial_store import TrialStore
from hpo.study.explanation import why
from hpo.study.space import Params
from hpo.study.spec import InferredSpec
from hpo.study.state import StudyState
from hpo.study.trial import Annotation, Queued, Trial
from hpo.study.winner import Winner

GRACE_SECONDS = 30.0
"""A worker that is silent for this long is taken for dead."""

STARTING_SECONDS = 10.0  # from a launch to its first trial

T = TypeVar("T")


def live_workers(connection: sql.Connection, uid: str) -> int:
    return sum(age < GRACE_SECONDS for age in heartbeats.ages(connection, uid).values())


class StudyStorage:
    def __init__(
        self,
        database: Database,
        name: str,
        definition: StudyDefinition,
        ids: tuple[int, int],
        first_name: str,
    ) -> None:
        """`ids` are of the Optuna studies that hold the trials and the finalists' re-runs."""
        self.database, self.name, self.definition = database, name, definition
        self.first_name = first_name
        """The name that it was made with, which its files keep when it is renamed."""
        self.study_id, self.inferred, self.spec = ids[0], InferredSpec(), definition.spec
        """With what the study had learnt when it was last read."""
        self._inferred_document: formats.Document | None = None
        self.trials, self.reruns = (TrialStore(each, self.spec, database) for each in ids)

    def state(self) -> StudyState:
        return self.database.read(lambda connection: Transaction(self, connection).state)

    def read_inferred(self, stored: formats.Document) -> None:
        if stored != self._inferred_document:
            self._inferred_document, self.inferred = stored, formats.decode_inferred(stored)
            self.spec = self.definition.spec.with_inferred(self.inferred)
            self.trials.spec = self.reruns.spec = self.spec

    def call_optuna(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """A method of Optuna's storage, as one of our transactions."""

        def work(connection: sql.Connection) -> Any:
            view = self.database.optuna_storage(connection)
            return getattr(view, method)(*arguments, **keywords)

        reads = method.lstrip("_").startswith("get_")
        return self.database.read(work) if reads else self.database.write(self.name, work)

    def optuna_id(self, trial: Trial) -> int:
        """Of the row of a trial, which may have been added since the study was last read."""
        store = self.trials if trial.rerun is None else self.reruns
        return store.ids[trial.number] if trial.number in store.ids else store.added[trial.number]

    def user_attributes(self, trials: Sequence[Trial]) -> list[dict[str, Any]]:
        """What users have set on each trial, without what is there to show our own facts."""

        def read(connection: sql.Connection) -> list[dict[int, dict[str, Any]]]:
            stores = self.trials, self.reruns
            return [optuna_tables.user_attributes(connection, each.study_id) for each in stores]

        stored, found = self.database.read(read), []
        for trial in trials:
            attributes = stored[trial.rerun is not None].get(trial.number, {})
            ours = formats.user_attributes(trial, self.spec.metric)
            attributes.pop(formats.PAUSED if trial.paused else "", None)
            found.append({k: v for k, v in attributes.items() if k not in ours or ours[k] != v})
        return found

    def curves(self) -> dict[int, list[tuple[int, float]]]:
        """Each trial's steps and values, by its number."""
        return self.database.read(lambda c: optuna_tables.curves(c, self.study_id))

    def workers(self) -> dict[WorkerInfo, float]:
        """Each worker, with the seconds since its last heartbeat."""
        return self.database.read(lambda c: heartbeats.ages(c, self.definition.uid))

    def live_workers(self) -> int:
        return self.database.read(lambda c: live_workers(c, self.definition.uid))

    def seconds_left(self) -> float | None:
        """As a launcher last foresaw them."""

        def read(connection: sql.Connection) -> float | None:
            end = get_attribute(connection, STUDY_SYSTEM, self.study_id, formats.ETA)
            return end and max(float(end) - heartbeats.now(connection), 0)

        return self.database.read(read)

    def write(self, change: Callable[["Transaction"], T]) -> T:
        """`change` may run again after its commit has landed, so it must be safe to repeat."""
        return self.database.write(self.name, lambda c: change(Transaction(self, c)))


class Transaction:
    """`state` is the study as it will be if the transaction commits."""

    def __init__(self, storage: StudyStorage, connection: sql.Connection) -> None:
        self.storage, self.connection, self.uid = storage, connection, storage.definition.uid
        with formats.reading(storage.name):
            # By name, because that is what the lock is taken by.
            control = optuna_tables.study_attribute(connection, storage.name, CONTROL)
            formats.refuse_newer(f"Study {storage.name!r}", control or {})
            if not control or (control["uid"] or control["study"]) != self.uid:
                raise StudyError(
                    f"Study {storage.name!r} has been deleted or renamed: launch it again to "
                    "start over, or give its new --name."
                )
            self.version, self.changed_ranks = formats.format_of(control), False
            self._stored = control
            if self.version < FORMAT:
                shown = get_attribute(connection, STUDY_USER, storage.study_id, WINNER)
                control = migrations.control(control, self.version, shown)
            stores = storage.trials, storage.reruns
            for store in stores:
                store.refresh(connection)
            queue = sorted(storage.trials.queue.values(), key=lambda each: each.number)
            self.state = formats.decode_control(control, stores[0].rows, stores[1].rows, queue)
            storage.read_inferred(control["learnt"])
            self.inferred, self._shown = storage.inferred, self.state.winner
            self._adopted = self._adopt() if any(store.foreign for store in stores) else []
        self._began = self.state

    def get(self, trial: Trial) -> Trial | None:
        """The row of `trial`, as it was when the transaction began."""
        return (self._began.trials if trial.rerun is None else self._began.reruns).get(trial.number)

    def add(self, trial: Trial, lost: Trial | None = None) -> Trial:
        self.upgrade()
        trial = self._store(trial).add(self.connection, trial, lost)
        self.state = self.state.with_trial(trial)
        return trial

    def enqueue(self, params: Params, preferred: Params) -> int:
        """The trial's number. A config that is in the queue already is not added again."""
        same = (each.number for each in self.state.queue if each.params == params)
        if (number := next(same, None)) is None:
            number = self.storage.trials.enqueue(self.connection, params, preferred)
            queue = [*self.state.queue, Queued(number, params, preferred)]
            self.set_control(replace(self.state, queue=queue).with_room_for_queue())
        return number

    def update(
        self,
        trial: Trial,
        points: Sequence[tuple[int, float]] = (),
        added: Annotation | None = None,
    ) -> None:
        self.upgrade()
        self._store(trial).update(self.connection, trial, points, added)
        before = self.get(trial) or trial
        first = before.value is None and trial.value is not None
        self.changed_ranks |= trial.finished or first or before.rungs != trial.rungs
        self.state = self.state.with_trial(trial)

    def set_control(self, state: StudyState) -> None:
        """Store the target, the winner and the rest of `state` that is not its trials."""
        self.upgrade()
        if state.winner and state.winner != self._shown:
            self._show(state.winner)
            told = f"{state.winner.sentence(self.storage.spec)} {why(self.storage.spec, state)}"
            card = formats.card_attribute(told)
            set_attributes(self.connection, STUDY_SYSTEM, self.storage.study_id, card)
        self._keep(CONTROL, formats.encode_control(state, self.inferred, self.uid))
        self.state = state

    def has_workers(self) -> bool:
        return bool(live_workers(self.connection, self.uid))

    def note_launch(self, launch: str) -> bool | None:
        """Whether another launch is at work, or about to be. None if this one was noted before."""
        place = self.connection, STUDY_SYSTEM, self.storage.study_id
        when, rows, last = get_attribute(*place, formats.LAUNCHED) or (0, 0, "")
        if last == launch:
            return None
        now = heartbeats.now(self.connection)
        set_attributes(*place, {formats.LAUNCHED: (now, len(self.state.trials), launch)})
        starting = now - when < STARTING_SECONDS and rows == len(self.state.trials)
        starting &= self.state.begun < self.state.target
        return starting or self.has_workers()

    def foresee(self, seconds: float | None) -> None:
        end = seconds and heartbeats.now(self.connection) + seconds
        set_attributes(self.connection, STUDY_SYSTEM, self.storage.study_id, {formats.ETA: end})

    def asked_for(self, trial: Trial) -> tuple[Params, Params]:
        """A queued trial's values, and those that it preferred."""
        place = self.connection, optuna_tables.TRIAL_SYSTEM, self.storage.optuna_id(trial)
        asked, preferred = (get_attribute(*place, k) for k in (formats.QUEUED, formats.PREFERRED))
        return asked or {}, preferred or {}

    def request_stop(self) -> None:
        """Ask the workers to leave. The format stays, so that an earlier release's hear it too."""
        self._set(STUDY_SYSTEM, CONTROL, self._stored | {"stops": self.state.stops + 1})

    def set_inferred(self, inferred: InferredSpec) -> None:
        if inferred != self.inferred:
            self.inferred = inferred
            self.set_control(self.state)

    def redefine(self, definition: StudyDefinition) -> None:
        """The study must be read again afterwards."""
        self.upgrade()
        self._keep(DEFINITION, formats.encode_definition(definition))

    def upgrade(self) -> None:
        """Before anything is written: bring the study to this format, and store what it adopted."""
        if self.version < FORMAT:
            self._migrate()
        if adopted := self._adopted:
            self._adopted = []
            for trial in adopted:
                self._store(trial).adopt(self.connection, trial)
            self.set_control(self.state)

    def _adopt(self) -> list[Trial]:
        """Count the foreign rows in. Every reader does so alike, until a writer stores them."""
        storage, state, trials, reruns = self.storage, self.state, list[Trial](), list[Trial]()
        new_ids = itertools.count(state.begun)
        for number, row in sorted(storage.trials.foreign.items()):
            ours = state.trials.get(number)
            trials.append(adopted(storage.spec, row, ours.config_id if ours else next(new_ids)))
            self.inferred = self.inferred.after(
                storage.definition.spec, trials[-1], row.distributions
            )
        for number, row in storage.reruns.foreign.items():
            if ours := state.reruns.get(number):
                reruns.append(adopted(storage.spec, row, ours.config_id, ours.rerun))
        storage.read_inferred(self.inferred.model_dump())
        state = replace(
            state, trials=state.trials.with_rows(trials), reruns=state.reruns.with_rows(reruns)
        )
        winner = scheduler_for(storage.spec).winner(state)
        self.state = replace(state, target=max(state.target, state.begun), winner=winner)
        return trials + reruns

    def _show(self, winner: Winner) -> None:
        """Put the winner in its user attribute, unless a user has that name for one of theirs."""
        there = get_attribute(self.connection, STUDY_USER, self.storage.study_id, WINNER)
        if there is None or (isinstance(there, dict) and "ordinal" in there):
            key = self.storage.spec.metric.key
            self._set(STUDY_USER, WINNER, formats.winner_attribute(winner, key, self.uid))
        self._shown = winner

    def _keep(self, key: str, document: formats.Document) -> None:
        self._set(STUDY_SYSTEM, key, document)
        spare = {formats.SPARE + key: document}
        set_attributes(self.connection, STUDY_SYSTEM, self.storage.reruns.study_id, spare)

    def _migrate(self) -> None:
        if self.has_workers():
            raise InputError(
                f"Study {self.storage.name!r} has workers of an earlier release: run `hpo stop`, "
                f"or if they were killed wait {GRACE_SECONDS:g} s, and try again."
            )
        definition, self.version = self.storage.definition, FORMAT
        versions = definition.versions | {"hpo": metadata.version("hpo")}
        self._keep(DEFINITION, formats.encode_definition(replace(definition, versions=versions)))
        self.storage.trials.show_paused(self.connection)
        self.set_control(self.state)

    def _store(self, trial: Trial) -> TrialStore:
        return self.storage.trials if trial.rerun is None else self.storage.reruns

    def _set(self, table: sql.TableClause, key: str, value: formats.Document) -> None:
        set_attributes(self.connection, table, self.storage.study_id, {key: value})
