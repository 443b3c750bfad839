"""A database's studies: creating, finding, copying, renaming and deleting them.

A study that has no definition of ours is somebody's plain Optuna study, and is left alone unless a
launch names it.
"""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import sqlalchemy as sql
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from hpo.errors import InputError
from hpo.storage import formats, heartbeats
from hpo.storage import optuna_tables as tables
from hpo.storage.database import Database
from hpo.storage.formats import CONTROL, DEFINITION, FINALISTS, FIRST_NAME, WINNER, StudyDefinition
from hpo.storage.optuna_tables import STUDY_SYSTEM, STUDY_USER, study_attribute, study_id
from hpo.storage.spares import reattach, renamed_elsewhere, shown_uid, store_documents
from hpo.storage.study_storage import StudyStorage, Transaction, live_workers
from hpo.study.distributions import quiet_optuna
from hpo.study.metric import Metric, unnamed
from hpo.study.spec import InferredSpec
from hpo.study.state import StudyState
from hpo.study.trials import Trials

MAX_NAME = 200
METRIC_NAMES = "study:metric_names"  # the system attribute that `set_metric_names` writes


def study_names(database: Database) -> list[str]:
    """Our studies, oldest first."""
    if not database.has_schema():
        return []
    for old, new in database.read(renamed_elsewhere).items() if not database.url.read_only else ():
        database.write(new, partial(reattach, old, new))
    return database.read(lambda connection: tables.studies_with(connection, DEFINITION))


def study_uids(database: Database) -> set[str | None]:
    names = study_names(database)
    return database.read(lambda c: {_uid(c, name) for name in names}) if names else set()


def stored_directions(database: Database, name: str) -> list[str]:
    """Those of the study of that name, ours or plain Optuna's, if there is one."""

    def work(connection: sql.Connection) -> list[str]:
        found = study_id(connection, name) if tables.schema_revision(connection) else None
        return [] if found is None else tables.directions(connection, found)

    if database.url.file and not database.url.file.exists():
        return []
    return database.read(work)


def optuna_rows(database: Database, name: str) -> list[FrozenTrial]:
    """The trials of the study of that name, ours or plain Optuna's, which is only read."""
    database.prepare_optuna()
    return database.read(
        lambda c: database.optuna_storage(c).get_all_trials(study_id(c, name) or 0, deepcopy=False)
    )


def open_study(database: Database, name: str | None, newest: bool = False) -> StudyStorage:
    """The named study. With no name: the only one, or if `newest` is allowed, the last launched."""
    names = study_names(database)
    if not names:
        raise InputError(f"{database.url} holds no study: start one with `hpo launch`.")
    if name is None and (newest or len(names) == 1):
        key = formats.LAUNCHED
        launched = database.read(lambda c: [study_attribute(c, n, key) or [] for n in names])
        name = max(zip(launched, range(len(names)), names, strict=True))[2]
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


def create_study(
    database: Database, name: str, definition: StudyDefinition, adopt: bool = False
) -> StudyStorage:
    """The study of that name, made from `definition` if there is none yet.

    With `adopt`, a plain Optuna study of that name becomes ours, with all that it holds.
    """
    check_name(name)
    search, metrics = definition.spec.search, definition.spec.metrics
    database.create_schema()
    database.check_sound()
    database.prepare_optuna()

    def work(connection: sql.Connection) -> None:
        if _uid(connection, name):
            return
        plain = study_id(connection, name) if adopt else None
        found = tables.directions(connection, plain) if plain is not None else None
        if found and found != [each.direction for each in metrics]:
            raise InputError(f"Study {name!r} has the direction {', '.join(found)}: give that.")
        # The dashboard lists the newest first.
        names = [name + FINALISTS, name] if plain is None else [name + FINALISTS]
        _refuse_taken(connection, database, names)
        with quiet_optuna():
            for each in names:
                database.optuna_storage(connection).create_new_study(
                    [StudyDirection.MINIMIZE], each
                )
        state = StudyState(Trials(), Trials(), search.trials, budget=search.budget)
        state = replace(state, trial_timeout=search.trial_timeout)
        documents = {
            DEFINITION: formats.encode_definition(definition),
            CONTROL: formats.encode_control(state, InferredSpec(), definition.uid),
        }
        store_documents(connection, name, documents)
        show_metrics(connection, name, metrics)

    database.write(name, work)
    return read_study(database, name)


def show_metrics(connection: sql.Connection, name: str, metrics: Sequence[Metric]) -> None:
    """Give Optuna's two studies the objectives' directions and names."""
    names = [metric.name for metric in metrics]
    for each in (study_id(connection, name) or 0, study_id(connection, name + FINALISTS) or 0):
        tables.set_directions(connection, each, [metric.direction for metric in metrics])
        if names != unnamed(len(names)):  # a name changes the columns of `trials_dataframe`
            tables.set_attributes(connection, STUDY_SYSTEM, each, {METRIC_NAMES: names})


def copy_study(source: StudyStorage, target: Database, uid: str | None = None) -> StudyStorage:
    """Copy a study and its finalists whole, or not at all. Running trials arrive as waiting.

    The copy is another study, with `uid` or else a new one, so the two share no files.
    """
    from hpo.storage import whole_studies  # Optuna's tables are slow to import

    name, new_uid = source.name, uid or uuid.uuid4().hex
    names, ids = (name + FINALISTS, name), (source.reruns.study_id, source.study_id)

    def give(connection: sql.Connection) -> None:
        if _uid(connection, name) == new_uid:
            return
        _refuse_taken(connection, target, names)
        for rows in between:
            whole_studies.write_rows(connection, rows)
        definition, control = (study_attribute(connection, name, k) for k in (DEFINITION, CONTROL))
        store_documents(connection, name, formats.with_uid(definition, control, new_uid))
        copy = study_id(connection, name) or 0
        if shown_uid(shown := tables.get_attribute(connection, STUDY_USER, copy, WINNER)):
            shown["study"] = new_uid
            tables.set_attributes(connection, STUDY_USER, copy, {WINNER: shown})
        transaction = Transaction(_read(connection, target, name), connection)
        for trial in transaction.state.running():
            transaction.update(replace(trial, state="WAITING", worker=None))

    source.database.check_sound()
    target.create_schema()
    target.check_sound()
    # The lock makes it one moment's state.
    between = source.write(
        lambda transaction: [whole_studies.read_rows(transaction.connection, each) for each in ids]
    )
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
        _refuse_taken(connection, database, (new, new + FINALISTS))
        for ending in ("", FINALISTS):
            tables.set_study_name(connection, old + ending, new + ending)
        store_documents(connection, new, {FIRST_NAME: storage.first_name})

    database.write(old, work)


def delete_study(database: Database, name: str, uid: str, seen: StudyState | None = None) -> None:
    """Delete a study's rows, unless it has workers or has trained since it was `seen`."""
    from hpo.storage import whole_studies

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
            if (found := study_id(connection, each)) is not None:
                whole_studies.delete_rows(connection, found)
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


def _refuse_taken(connection: sql.Connection, database: Database, names: Iterable[str]) -> None:
    for each in sorted(names):
        if study_id(connection, each) is not None:
            raise InputError(
                f"{database.url} already has a study named {each!r}, which is left as it is: "
                "use another name or database."
            )
