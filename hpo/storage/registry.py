"""A database's studies: creating, finding, copying and deleting them.

A study that has no definition of ours is somebody's plain Optuna study, and is left alone.
"""

import warnings
from dataclasses import replace

import optuna
import sqlalchemy as sql

from hpo.errors import InputError
from hpo.storage import formats, heartbeats
from hpo.storage.database import Database
from hpo.storage.formats import CONTROL, DEFINITION, FINALISTS, StudyDefinition
from hpo.storage.optuna_tables import (
    STUDY_SYSTEM,
    get_attribute,
    set_attributes,
    studies_with,
    study_id,
)
from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.study.spec import Learnt
from hpo.study.state import StudyState

MAX_NAME = 200


def study_names(database: Database) -> list[str]:
    """Our studies, oldest first."""
    return database.read(lambda c: studies_with(c, DEFINITION)) if database.has_schema() else []


def open_study(database: Database, name: str | None, newest: bool = False) -> StudyStorage:
    """The named study. With no name: the only one, or if `newest` is allowed, the newest."""
    names = study_names(database)
    if not names:
        raise InputError(f"{database.url} holds no study: start one with `hpo launch`.")
    if name is None and (newest or len(names) == 1):
        name = names[-1]
    if name not in names:
        cause = "holds several studies" if name is None else f"has no study {name!r}"
        listed = ", ".join(map(repr, names))
        raise InputError(f"{database.url} {cause}: give --name as one of {listed}.")
    return read_study(database, name)


def read_study(database: Database, name: str) -> StudyStorage:
    def work(connection: sql.Connection) -> StudyStorage:
        ids = study_id(connection, name), study_id(connection, name + FINALISTS)
        if ids[0] is None or ids[1] is None:
            raise InputError(
                f"Study {name!r} or its companion {name + FINALISTS!r} was deleted or renamed: "
                "restore the name, or launch under another --name."
            )
        stored = get_attribute(connection, STUDY_SYSTEM, ids[0], DEFINITION)
        return StudyStorage(
            database, name, formats.decode_definition(name, stored), (ids[0], ids[1])
        )

    storage = database.read(work)
    storage.state()  # which reads what it has learnt
    return storage


def create_study(database: Database, name: str, definition: StudyDefinition) -> StudyStorage:
    """The study of that name, made from `definition` if there is none yet."""
    check_name(name)
    metric, search = definition.spec.metric, definition.spec.search
    database.create_schema()
    database.prepare_optuna()

    def work(connection: sql.Connection) -> None:
        existing = study_id(connection, name)
        if existing is not None and get_attribute(connection, STUDY_SYSTEM, existing, DEFINITION):
            return
        _refuse_taken(connection, database, name)
        for each in (name + FINALISTS, name):  # the dashboard lists the newest first
            storage = database.optuna_storage(connection)
            study = optuna.create_study(
                storage=storage, study_name=each, direction=metric.direction
            )
            if metric.name != "value":  # a name changes the columns of `trials_dataframe`
                with warnings.catch_warnings(action="ignore"):  # "experimental" since Optuna 3.2
                    study.set_metric_names([metric.name])
        state = StudyState(
            [], [], search.trials, budget=search.budget, trial_timeout=search.trial_timeout
        )
        documents = {
            DEFINITION: formats.encode_definition(definition),
            CONTROL: formats.encode_control(state, Learnt(), definition.uid, formats.FORMAT),
        }
        set_attributes(connection, STUDY_SYSTEM, study_id(connection, name) or 0, documents)

    database.write(name, work)
    return read_study(database, name)


def copy_study(source: StudyStorage, target: Database) -> None:
    """Copy a study and its finalists whole, or not at all. Running trials arrive as waiting."""
    names = source.name + FINALISTS, source.name

    def take(connection: sql.Connection) -> optuna.storages.BaseStorage:
        between = optuna.storages.InMemoryStorage()
        for name in names:
            storage = source.database.optuna_storage(connection)
            optuna.copy_study(from_study_name=name, from_storage=storage, to_storage=between)
        return between

    def give(connection: sql.Connection) -> None:
        _refuse_taken(connection, target, source.name)
        for name in names:
            storage = target.optuna_storage(connection)
            optuna.copy_study(from_study_name=name, from_storage=between, to_storage=storage)

    def release(transaction: Transaction) -> None:
        for trial in transaction.state.running():
            transaction.update(replace(trial, state="WAITING", worker=None))

    target.create_schema()
    target.prepare_optuna()
    source.database.prepare_optuna()
    between = source.database.write(source.name, take)  # the lock makes it one moment's state
    target.write(source.name, give)
    read_study(target, source.name).write(release)


def delete_study(database: Database, name: str, uid: str) -> None:
    database.prepare_optuna()

    def work(connection: sql.Connection) -> None:
        stored = get_attribute(
            connection, STUDY_SYSTEM, study_id(connection, name) or -1, DEFINITION
        )
        if not stored or stored["uid"] != uid:
            return  # it is gone, and any study of that name is a new one
        for each in (name, name + FINALISTS):
            if study_id(connection, each) is not None:
                optuna.delete_study(study_name=each, storage=database.optuna_storage(connection))
        heartbeats.deregister(connection, [each.id for each in heartbeats.ages(connection, uid)])

    database.write(name, work)


def check_name(name: str) -> None:
    if not (0 < len(name.strip()) <= len(name) <= MAX_NAME and name.isprintable()):
        raise InputError(f"A study's name is 1 to {MAX_NAME} printable characters: change --name.")
    if name.endswith(FINALISTS):
        raise InputError(f"Names that end in {FINALISTS} are kept for finalists: change --name.")


def _refuse_taken(connection: sql.Connection, database: Database, name: str) -> None:
    for each in (name, name + FINALISTS):
        if study_id(connection, each) is not None:
            raise InputError(
                f"{database.url} already has a study named {each!r}, which is left as it is: "
                "use another name or database."
            )
