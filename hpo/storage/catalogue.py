"""A database's studies: creating, finding, copying and deleting them.

A study that has no definition of ours is somebody's plain Optuna study, and is left alone.
"""

import warnings

import optuna
import sqlalchemy as sql

from hpo.storage import roster
from hpo.storage.database import Database
from hpo.storage.ledger import Ledger
from hpo.storage.record import (
    CONTROL,
    DEFINITION,
    FINALISTS,
    Control,
    Definition,
    get_attribute,
    parse_definition,
    set_attribute,
)
from hpo.storage.tables import STUDIES, STUDY_SYSTEM
from oneshot.errors import InputError

MAX_NAME = 200
OBJECTIVE = "validation error"


def study_names(database: Database) -> list[str]:
    """Our studies, oldest first."""
    query = (
        sql.select(STUDIES.c.study_name)
        .join(STUDY_SYSTEM, STUDY_SYSTEM.c.study_id == STUDIES.c.study_id)
        .where(STUDY_SYSTEM.c.key == DEFINITION)
        .order_by(STUDIES.c.study_id)
    )
    return database.read(lambda c: list(c.scalars(query))) if database.has_schema() else []


def open_study(database: Database, name: str | None, newest: bool = False) -> Ledger:
    """The named study. With no name: the only one, or if `newest` is allowed, the newest."""
    names = study_names(database)
    if not names:
        raise InputError(f"{database.address} holds no study: start one with `hpo launch`.")
    if name is None and (newest or len(names) == 1):
        name = names[-1]
    if name not in names:
        cause = "holds several studies" if name is None else f"has no study {name!r}"
        raise InputError(f"{database.address} {cause}: give --name as one of {_listed(names)}.")
    return read_ledger(database, name)


def read_ledger(database: Database, name: str) -> Ledger:
    def work(connection: sql.Connection) -> Ledger:
        ids = _id(connection, name), _id(connection, name + FINALISTS)
        if ids[0] is None or ids[1] is None:
            raise InputError(
                f"Study {name!r} or its companion {name + FINALISTS!r} was deleted or renamed: "
                "restore the name, or launch under another --name."
            )
        stored = get_attribute(connection, STUDY_SYSTEM, ids[0], DEFINITION)
        return Ledger(database, name, parse_definition(name, stored), (ids[0], ids[1]))

    return database.read(work)


def create_study(database: Database, name: str, definition: Definition) -> Ledger:
    """The study of that name, made from `definition` if there is none yet."""
    check_name(name)
    database.create_schema()
    database.prepare_optuna()

    def work(connection: sql.Connection) -> None:
        existing = _id(connection, name)
        if existing is not None and get_attribute(connection, STUDY_SYSTEM, existing, DEFINITION):
            return
        _refuse_taken(connection, database, name)
        for each in (name + FINALISTS, name):  # the dashboard lists the newest first
            storage = database.optuna_storage(connection)
            study = optuna.create_study(storage=storage, study_name=each, direction="minimize")
            with warnings.catch_warnings(action="ignore"):  # "experimental" since Optuna 3.2
                study.set_metric_names([OBJECTIVE])
        study_id = _id(connection, name) or 0
        control = Control(uid=definition.uid, target=definition.study.search.trials)
        set_attribute(connection, STUDY_SYSTEM, study_id, DEFINITION, definition)
        set_attribute(connection, STUDY_SYSTEM, study_id, CONTROL, control)

    database.write(name, work)
    return read_ledger(database, name)


def copy_study(ledger: Ledger, target: Database) -> None:
    """Copy a study and its finalists whole, or not at all. Running trials arrive as waiting."""
    names = ledger.name + FINALISTS, ledger.name

    def take(connection: sql.Connection) -> optuna.storages.BaseStorage:
        between = optuna.storages.InMemoryStorage()
        for name in names:
            source = ledger.database.optuna_storage(connection)
            optuna.copy_study(from_study_name=name, from_storage=source, to_storage=between)
        return between

    def give(connection: sql.Connection) -> None:
        _refuse_taken(connection, target, ledger.name)
        for name in names:
            storage = target.optuna_storage(connection)
            optuna.copy_study(from_study_name=name, from_storage=between, to_storage=storage)

    target.create_schema()
    target.prepare_optuna()
    ledger.database.prepare_optuna()
    between = ledger.database.write(ledger.name, take)  # the lock makes it one moment's state
    target.write(ledger.name, give)
    copied = read_ledger(target, ledger.name)
    agenda = copied.agenda()
    for trial in (*agenda.trials, *agenda.reruns):
        if trial.state == "RUNNING" and trial.worker:
            copied.hand_back(trial.worker)


def delete_study(database: Database, name: str, uid: str) -> None:
    database.prepare_optuna()

    def work(connection: sql.Connection) -> None:
        for each in (name, name + FINALISTS):
            if _id(connection, each) is not None:
                optuna.delete_study(study_name=each, storage=database.optuna_storage(connection))
        roster.strike(connection, [badge.id for badge in roster.silences(connection, uid)])

    database.write(name, work)


def check_name(name: str) -> None:
    if not (0 < len(name.strip()) <= len(name) <= MAX_NAME and name.isprintable()):
        raise InputError(f"A study's name is 1 to {MAX_NAME} printable characters: change --name.")
    if name.endswith(FINALISTS):
        raise InputError(f"Names that end in {FINALISTS} are kept for finalists: change --name.")


def _refuse_taken(connection: sql.Connection, database: Database, name: str) -> None:
    for each in (name, name + FINALISTS):
        if _id(connection, each) is not None:
            raise InputError(
                f"{database.address} already has a study named {each!r}, which is left as it is: "
                "use another name or database."
            )


def _id(connection: sql.Connection, name: str) -> int | None:
    query = sql.select(STUDIES.c.study_id).where(STUDIES.c.study_name == name)
    found: int | None = connection.scalar(query)
    return found


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
