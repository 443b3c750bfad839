"""A database's studies: creating, finding, copying, renaming and deleting them.

A study that has no definition of ours is somebody's plain Optuna study, and is left alone.
"""

import uuid
import warnings
from dataclasses import replace

import optuna
import sqlalchemy as sql

from hpo.errors import InputError
from hpo.storage import formats, heartbeats
from hpo.storage import optuna_tables as tables
from hpo.storage.database import Database
from hpo.storage.formats import CONTROL, DEFINITION, FINALISTS, FIRST_NAME, StudyDefinition
from hpo.storage.optuna_tables import STUDY_SYSTEM, set_attributes, study_attribute, study_id
from hpo.storage.study_storage import StudyStorage, Transaction, live_workers
from hpo.study.spec import InferredSpec
from hpo.study.state import StudyState

MAX_NAME = 200


def study_names(database: Database) -> list[str]:
    """Our studies, oldest first."""
    if not database.has_schema():
        return []
    return database.read(lambda connection: tables.studies_with(connection, DEFINITION))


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
    storage = database.read(lambda connection: _read(connection, database, name))
    storage.state()  # which reads what it has learnt
    return storage


def name_and_uid(database: Database, optuna_id: int) -> tuple[str, str] | None:
    """The name and uid of our study with that Optuna id, or None. Its finalists are refused."""

    def work(connection: sql.Connection) -> tuple[str, str] | None:
        name = tables.study_name(connection, optuna_id) or ""
        if uid := _uid(connection, name):
            return name, uid
        if _uid(connection, whole := name.removesuffix(FINALISTS)):
            raise InputError(f"{name!r} is part of study {whole!r}: rename or delete that one.")
        return None

    return database.read(work)


def create_study(database: Database, name: str, definition: StudyDefinition) -> StudyStorage:
    """The study of that name, made from `definition` if there is none yet."""
    check_name(name)
    metric, search = definition.spec.metric, definition.spec.search
    direction = metric.direction
    database.create_schema()
    database.check_sound()
    database.prepare_optuna()

    def work(connection: sql.Connection) -> None:
        if _uid(connection, name):
            return
        _refuse_taken(connection, database, name)
        for each in (name + FINALISTS, name):  # the dashboard lists the newest first
            storage = database.optuna_storage(connection)
            study = optuna.create_study(storage=storage, study_name=each, direction=direction)
            if metric.name != "value":  # a name changes the columns of `trials_dataframe`
                with warnings.catch_warnings(action="ignore"):  # "experimental" since Optuna 3.2
                    study.set_metric_names([metric.name])
        state = StudyState(
            [], [], search.trials, budget=search.budget, trial_timeout=search.trial_timeout
        )
        documents = {
            DEFINITION: formats.encode_definition(definition),
            CONTROL: formats.encode_control(state, InferredSpec(), definition.uid),
        }
        set_attributes(connection, STUDY_SYSTEM, study_id(connection, name) or 0, documents)

    database.write(name, work)
    return read_study(database, name)


def copy_study(source: StudyStorage, target: Database, uid: str | None = None) -> StudyStorage:
    """Copy a study and its finalists whole, or not at all. Running trials arrive as waiting.

    The copy is another study, with `uid` or else a new one, so the two share no files.
    """
    name, new_uid = source.name, uid or uuid.uuid4().hex
    names = name + FINALISTS, name

    def give(connection: sql.Connection) -> None:
        if _uid(connection, name) == new_uid:
            return
        _refuse_taken(connection, target, name)
        storage = target.optuna_storage(connection)
        for each in names:
            optuna.copy_study(from_study_name=each, from_storage=between, to_storage=storage)
        definition, control = (study_attribute(connection, name, k) for k in (DEFINITION, CONTROL))
        documents = formats.with_uid(definition, control, new_uid)
        set_attributes(connection, STUDY_SYSTEM, study_id(connection, name) or 0, documents)
        transaction = Transaction(_read(connection, target, name), connection)
        for trial in transaction.state.running():
            transaction.update(replace(trial, state="WAITING", worker=None))

    source.database.check_sound()
    target.create_schema()
    target.check_sound()
    target.prepare_optuna()
    # The lock makes it one moment's state.
    between = source.write(lambda transaction: source.in_memory(transaction.connection, names))
    target.write(name, give)
    return read_study(target, name)


def rename_study(storage: StudyStorage, new: str) -> None:
    """Rename a study and its finalists in place, keeping its trials, definition and files."""
    database, old, uid = storage.database, storage.name, storage.definition.uid
    check_name(new)

    def work(connection: sql.Connection) -> None:
        if _uid(connection, new) == uid and study_id(connection, new) == storage.study_id:
            return
        Transaction(storage, connection)  # which checks that it is still there
        refuse_workers(connection, old, uid)
        _refuse_taken(connection, database, new)
        for ending in ("", FINALISTS):
            tables.set_study_name(connection, old + ending, new + ending)
        set_attributes(connection, STUDY_SYSTEM, storage.study_id, {FIRST_NAME: storage.first_name})

    database.write(old, work)


def delete_study(database: Database, name: str, uid: str, seen: StudyState | None = None) -> None:
    """Delete a study's rows, unless it has workers or has trained since it was `seen`."""
    database.prepare_optuna()

    def work(connection: sql.Connection) -> None:
        if _uid(connection, name) != uid:
            for each in tables.studies_with(connection, DEFINITION):
                if _uid(connection, each) == uid:
                    raise InputError(f"Study {name!r} has been renamed: give --name {each!r}.")
            return  # it is gone, and any study of that name is a new one
        formats.refuse_newer(f"Study {name!r}", study_attribute(connection, name, DEFINITION))
        refuse_workers(connection, name, uid)
        if seen is not None:
            now = Transaction(_read(connection, database, name), connection).state
            if _extent(now) != _extent(seen):
                raise InputError(
                    f"Study {name!r} has changed meanwhile, so nothing was deleted: "
                    "run the same command again if it should still go."
                )
        for each in (name, name + FINALISTS):
            if study_id(connection, each) is not None:
                optuna.delete_study(study_name=each, storage=database.optuna_storage(connection))
        heartbeats.deregister(connection, [each.id for each in heartbeats.ages(connection, uid)])

    database.write(name, work)


def refuse_workers(connection: sql.Connection, name: str, uid: str) -> None:
    if live_workers(connection, uid):
        raise InputError(f"Study {name!r} still has workers: run `hpo stop` first.")


def check_name(name: str) -> None:
    if not (0 < len(name.strip()) <= len(name) <= MAX_NAME and name.isprintable()):
        raise InputError(f"A study's name is 1 to {MAX_NAME} printable characters: give another.")
    if name.endswith(FINALISTS):
        raise InputError(f"Names that end in {FINALISTS} are kept for finalists: give another.")


def _read(connection: sql.Connection, database: Database, name: str) -> StudyStorage:
    ids = study_id(connection, name), study_id(connection, name + FINALISTS)
    if ids[0] is None or ids[1] is None:
        raise InputError(
            f"Study {name!r} or its companion {name + FINALISTS!r} was deleted or renamed: "
            "restore the name, or launch under another --name."
        )
    with formats.reading(name):
        definition = formats.decode_definition(name, study_attribute(connection, name, DEFINITION))
        first_name = str(study_attribute(connection, name, FIRST_NAME) or name)
    return StudyStorage(database, name, definition, (ids[0], ids[1]), first_name)


def _uid(connection: sql.Connection, name: str) -> str | None:
    """The uid of our study of that name, or None if there is none."""
    with formats.reading(name):
        stored = study_attribute(connection, name, DEFINITION)
        return str(stored["uid"]) if stored else None


def _extent(state: StudyState) -> object:
    return state.target, state.budget, len(state.queue), [(t.state, t.step) for t in state.rows]


def _refuse_taken(connection: sql.Connection, database: Database, name: str) -> None:
    for each in (name, name + FINALISTS):
        if study_id(connection, each) is not None:
            raise InputError(
                f"{database.url} already has a study named {each!r}, which is left as it is: "
                "use another name or database."
            )
