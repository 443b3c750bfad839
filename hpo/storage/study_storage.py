"""One stored study: reading its state, and changing it in a locked transaction."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import metadata
from typing import TypeVar

import optuna
import sqlalchemy as sql
from optuna.storages import InMemoryStorage

from hpo.errors import InputError, StudyError
from hpo.storage import formats, heartbeats, migrations, optuna_tables
from hpo.storage.database import Database
from hpo.storage.formats import CONTROL, DEFINITION, FORMAT, WINNER, StudyDefinition
from hpo.storage.heartbeats import WorkerInfo
from hpo.storage.optuna_tables import STUDY_SYSTEM, STUDY_USER, get_attribute, set_attributes
from hpo.storage.trial_store import TrialStore
from hpo.study.space import Params
from hpo.study.spec import InferredSpec
from hpo.study.state import StudyState
from hpo.study.trial import Annotation, Trial

GRACE_SECONDS = 30.0
"""A worker that is silent for this long is taken for dead."""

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
        self.trials, self.reruns = (TrialStore(each, self.spec) for each in ids)

    def state(self) -> StudyState:
        return self.database.read(lambda connection: Transaction(self, connection).state)

    def read_inferred(self, stored: formats.Document) -> None:
        if stored != self._inferred_document:
            self._inferred_document, self.inferred = stored, formats.decode_inferred(stored)
            self.spec = self.definition.spec.with_inferred(self.inferred)
            self.trials.spec = self.reruns.spec = self.spec

    def optuna_study(self) -> optuna.Study:
        """A copy in memory, as Optuna reads it."""
        self.database.prepare_optuna()
        storage = self.database.read(lambda connection: self.in_memory(connection, [self.name]))
        return optuna.load_study(study_name=self.name, storage=storage)

    def in_memory(self, connection: sql.Connection, names: Sequence[str]) -> InMemoryStorage:
        source, target = self.database.optuna_storage(connection), InMemoryStorage()
        with formats.reading(self.name):
            for name in names:
                optuna.copy_study(from_study_name=name, from_storage=source, to_storage=target)
        return target

    def curves(self) -> dict[int, list[tuple[int, float]]]:
        """Each trial's steps and values, by its number."""
        return self.database.read(lambda c: optuna_tables.curves(c, self.study_id))

    def workers(self) -> dict[WorkerInfo, float]:
        """Each worker, with the seconds since its last heartbeat."""
        return self.database.read(lambda c: heartbeats.ages(c, self.definition.uid))

    def live_workers(self) -> int:
        return self.database.read(lambda c: live_workers(c, self.definition.uid))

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
            trials, queue = storage.trials.refresh(connection)
            reruns = storage.reruns.refresh(connection)[0]
            self.state = formats.decode_control(control, trials, reruns, queue)
            storage.read_inferred(control["learnt"])
        self.inferred = storage.inferred

    def get(self, trial: Trial) -> Trial | None:
        """The row of `trial`, as it was when the transaction began."""
        return self._store(trial).get(trial.number)

    def add(self, trial: Trial, lost: Trial | None = None) -> Trial:
        self.upgrade()
        trial = self._store(trial).add(self.connection, trial, lost)
        self.state = self.state.with_trial(trial)
        return trial

    def enqueue(self, params: Params) -> int:
        """The trial's number. A config that is in the queue already is not added again."""
        same = (each.number for each in self.state.queue if each.params == params)
        if (number := next(same, None)) is None:
            number = self.storage.trials.enqueue(self.connection, params)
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
        if state.winner and state.winner != self.state.winner:
            shown = formats.winner_attribute(state.winner, self.storage.spec.metric.key)
            self._set(STUDY_USER, WINNER, shown)
        self._set(STUDY_SYSTEM, CONTROL, formats.encode_control(state, self.inferred, self.uid))
        self.state = state

    def request_stop(self) -> None:
        """Ask the workers to leave. The format stays, so that an earlier release's hear it too."""
        self._set(STUDY_SYSTEM, CONTROL, self._stored | {"stops": self.state.stops + 1})

    def set_inferred(self, inferred: InferredSpec) -> None:
        if inferred != self.inferred:
            self.inferred = inferred
            self.set_control(self.state)

    def upgrade(self) -> None:
        """Bring an older study to this format, before anything in this format is written to it."""
        if self.version == FORMAT:
            return
        if live_workers(self.connection, self.uid):
            raise InputError(
                f"Study {self.storage.name!r} has workers of an earlier release: run `hpo stop`, "
                f"or if they were killed wait {GRACE_SECONDS:g} s, and try again."
            )
        definition, self.version = self.storage.definition, FORMAT
        versions = definition.versions | {"hpo": metadata.version("hpo")}
        upgraded = formats.encode_definition(replace(definition, versions=versions))
        self._set(STUDY_SYSTEM, DEFINITION, upgraded)
        self.set_control(self.state)

    def _store(self, trial: Trial) -> TrialStore:
        return self.storage.trials if trial.rerun is None else self.storage.reruns

    def _set(self, table: sql.TableClause, key: str, value: formats.Document) -> None:
        set_attributes(self.connection, table, self.storage.study_id, {key: value})
