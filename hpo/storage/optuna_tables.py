"""Every query on Optuna's tables, but for those of `whole_studies`.

Optuna's own calls take three queries for each parameter, and commit after each. These write in
bulk, inside the caller's transaction. Those that every trial runs are plain SQL, as building an
expression takes longer than running it.
"""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, distribution_to_json

from hpo.study.distributions import internal_value

REVISION = "v3.2.0.a"
"""Of the schema that these queries are written for."""


def _table(name: str, columns: str, *typed: sql.ColumnClause[Any]) -> sql.TableClause:
    return sql.table(name, *map(sql.column, columns.split()), *typed)


_ALEMBIC = sql.Table(
    "alembic_version",
    sql.MetaData(),
    sql.Column("version_num", sql.String(32)),
    sql.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
_VERSION = _table("version_info", "version_info_id schema_version library_version")
_STUDIES = _table("studies", "study_id study_name")
STUDY_SYSTEM = _table("study_system_attributes", "study_id key value_json")
STUDY_USER = _table("study_user_attributes", "study_id key value_json")
_TRIALS = _table(
    "trials",
    "trial_id number study_id state",
    sql.column("datetime_start", sql.DateTime),
    sql.column("datetime_complete", sql.DateTime),
)
TRIAL_SYSTEM = _table("trial_system_attributes", "trial_id key value_json")
TRIAL_USER = _table("trial_user_attributes", "trial_id key value_json")
_PARAMS = _table("trial_params", "trial_id param_name param_value distribution_json")
_CURVES = _table(
    "trial_intermediate_values", "trial_id step intermediate_value intermediate_value_type"
)


def _run(
    connection: sql.Connection, query: str, values: Any = ()
) -> sql.CursorResult[*tuple[Any, ...]]:
    """`query` has a ? for each of `values`, which is a tuple or a list of them."""
    marked = query if connection.dialect.name == "sqlite" else query.replace("?", "%s")
    return connection.exec_driver_sql(marked, values)


def foreign_tables(connection: sql.Connection) -> list[str]:
    """Another program's tables that have the names of Optuna's."""
    from optuna.storages._rdb.models import BaseModel

    names = set(sql.inspect(connection).get_table_names())
    return [] if _VERSION.name in names else sorted(names & BaseModel.metadata.tables.keys())


def schema_revision(connection: sql.Connection) -> str | None:
    if not sql.inspect(connection).has_table(_ALEMBIC.name):
        return None
    found: str | None = connection.scalar(sql.select(_ALEMBIC.c.version_num))
    return found


def create_tables(connection: sql.Connection) -> None:
    """What Optuna makes in a new database, which it does only on connections of its own.

    Tables from before Optuna had revisions are left without one.
    """
    from optuna.storages._rdb.models import SCHEMA_VERSION, BaseModel

    BaseModel.metadata.create_all(connection)
    if (found := connection.scalar(sql.select(_VERSION.c.schema_version))) is None:
        connection.execute(_VERSION.insert().values((1, SCHEMA_VERSION, optuna.__version__)))
    if found in (None, SCHEMA_VERSION):
        _ALEMBIC.create(connection, checkfirst=True)
        connection.execute(_ALEMBIC.insert().values(version_num=REVISION))


def study_id(connection: sql.Connection, name: str) -> int | None:
    query = sql.select(_STUDIES.c.study_id).where(_STUDIES.c.study_name == name)
    found: int | None = connection.scalar(query)
    return found


def study_name(connection: sql.Connection, study: int) -> str | None:
    query = sql.select(_STUDIES.c.study_name).where(_STUDIES.c.study_id == study)
    found: str | None = connection.scalar(query)
    return found


def set_study_name(connection: sql.Connection, old: str, new: str) -> None:
    connection.execute(_STUDIES.update().where(_STUDIES.c.study_name == old).values(study_name=new))


def study_attribute(connection: sql.Connection, name: str, key: str) -> Any:
    """A system attribute of the study that has this name now."""
    query = (
        "SELECT value_json FROM study_system_attributes JOIN studies USING (study_id) "
        "WHERE study_name = ? AND key = ?"
    )
    return json.loads(_run(connection, query, (name, key)).scalar() or "null")


def directions(connection: sql.Connection, study: int) -> list[str]:
    query = "SELECT direction FROM study_directions WHERE study_id = ? ORDER BY objective"
    return [each.lower() for each in _run(connection, query, (study,)).scalars()]


def set_directions(connection: sql.Connection, study: int, directions: Sequence[str]) -> None:
    _run(connection, "DELETE FROM study_directions WHERE study_id = ?", (study,))
    insert = "INSERT INTO study_directions (study_id, objective, direction) VALUES (?, ?, ?)"
    _run(connection, insert, [(study, n, each.upper()) for n, each in enumerate(directions)])


def studies_with(
    connection: sql.Connection, key: str, table: sql.TableClause = STUDY_SYSTEM
) -> list[str]:
    """The names of the studies that have this attribute, oldest first."""
    query = f"SELECT study_name FROM studies JOIN {table.name} USING (study_id) WHERE key = ?"
    return list(_run(connection, f"{query} ORDER BY study_id", (key,)).scalars())


def get_attribute(connection: sql.Connection, table: sql.TableClause, owner: int, key: str) -> Any:
    query = f"SELECT value_json FROM {table.name} WHERE {table.c[0].name} = ? AND key = ?"
    return json.loads(_run(connection, query, (owner, key)).scalar() or "null")


def user_attributes(connection: sql.Connection, study: int) -> dict[int, dict[str, Any]]:
    """Each trial's, by its number."""
    query = "SELECT number, key, value_json FROM trial_user_attributes JOIN trials USING (trial_id)"
    found = defaultdict[int, dict[str, Any]](dict)
    for number, key, text in _run(connection, f"{query} WHERE study_id = ?", (study,)):
        found[number][key] = json.loads(text)
    return found


def set_attributes(
    connection: sql.Connection,
    table: sql.TableClause,
    owner: int,
    values: Mapping[str, Any],
    overwrite: bool = True,
) -> None:
    column = table.c[0].name
    action = "UPDATE SET value_json = excluded.value_json" if overwrite else "NOTHING"
    upsert = (
        f"INSERT INTO {table.name} ({column}, key, value_json) VALUES (?, ?, ?) "
        f"ON CONFLICT ({column}, key) DO {action}"
    )
    if rows := [(owner, key, json.dumps(value)) for key, value in values.items()]:
        _run(connection, upsert, rows)


def delete_attribute(
    connection: sql.Connection, table: sql.TableClause, owner: int, key: str
) -> None:
    query = f"DELETE FROM {table.name} WHERE {table.c[0].name} = ? AND key = ?"
    _run(connection, query, (owner, key))


def changed_trials(
    connection: sql.Connection, study: int, key: str, after: int, among: Collection[int]
) -> Sequence[tuple[int, int, str, str | None]]:
    """The trials after an id, or among some ids: each one's id, number and state, and the JSON of
    its system attribute `key`, if it has that."""
    query = (
        "SELECT t.trial_id, number, state, value_json FROM trials t "
        "LEFT JOIN trial_system_attributes a ON a.trial_id = t.trial_id AND key = ? "
        "WHERE study_id = ? AND t.trial_id >= ? "
        f"AND (t.trial_id > ? OR t.trial_id IN ({', '.join(map(str, among)) or -1})) ORDER BY 1"
    )
    return _run(connection, query, (key, study, min(among, default=after), after)).all()


def add_trial(connection: sql.Connection, study: int, state: str) -> tuple[int, int]:
    """The new trial's id and number."""
    if connection.dialect.name != "sqlite":  # Optuna takes this lock to number a trial it enqueues
        _run(connection, "SELECT 1 FROM studies WHERE study_id = ? FOR UPDATE", (study,))
    last = "SELECT number + 1 FROM trials WHERE study_id = ? ORDER BY trial_id DESC LIMIT 1"
    insert = (
        "INSERT INTO trials (study_id, number, state, datetime_start) "
        f"VALUES (?, COALESCE(({last}), 0), ?, ?) RETURNING trial_id, number"
    )
    began = None if state == "WAITING" else _text(_now())
    trial, number = _run(connection, insert, (study, study, state, began)).one()
    return trial, number


def add_params(
    connection: sql.Connection, trial: int, params: Mapping[str, tuple[Any, BaseDistribution]]
) -> None:
    columns = "trial_id, param_name, param_value, distribution_json"
    if rows := [
        (trial, key, internal_value(distribution, value), distribution_to_json(distribution))
        for key, (value, distribution) in params.items()
    ]:
        _run(connection, f"INSERT INTO trial_params ({columns}) VALUES (?, ?, ?, ?)", rows)


def set_state(
    connection: sql.Connection,
    trial: int,
    state: str,
    values: Sequence[float],
    seconds: float | None,
) -> None:
    """`seconds`, for a trial that has waited, is how long it has trained. That is its duration."""
    start, end = None, None if state in ("WAITING", "RUNNING") else _now()
    if seconds is not None:
        stored = sql.select(_TRIALS.c.datetime_start).where(_TRIALS.c.trial_id == trial)
        if end and (began := connection.scalar(stored)):
            end = min(began + timedelta(seconds=seconds), end)
        else:
            start = _now() - timedelta(seconds=seconds)
    update = (
        "UPDATE trials SET state = ?, datetime_start = COALESCE(?, datetime_start), "
        "datetime_complete = ? WHERE trial_id = ?"
    )
    _run(connection, update, (state, start and _text(start), end and _text(end), trial))
    if state in ("COMPLETE", "PRUNED") and values:
        insert = "INSERT INTO trial_values (trial_id, objective, value, value_type)"
        rows = [(trial, objective, *_stored(value)) for objective, value in enumerate(values)]
        _run(connection, f"{insert} VALUES (?, ?, ?, ?)", rows)


def add_points(connection: sql.Connection, trial: int, points: Sequence[tuple[int, float]]) -> None:
    """A step that has a value already gets the new one."""
    upsert = (
        "INSERT INTO trial_intermediate_values "
        "(trial_id, step, intermediate_value, intermediate_value_type) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (trial_id, step) DO UPDATE "
        "SET intermediate_value = excluded.intermediate_value, "
        "intermediate_value_type = excluded.intermediate_value_type"
    )
    if points:
        _run(connection, upsert, [(trial, step, *_stored(value)) for step, value in points])


def cut_curve(connection: sql.Connection, trial: int, step: int) -> None:
    """Delete the points after `step`."""
    connection.execute(_CURVES.delete().where(_CURVES.c.trial_id == trial, _CURVES.c.step > step))


def copy_progress(connection: sql.Connection, source: int, target: int) -> None:
    """Give a trial another's parameters, curve and attributes."""
    for table in (_PARAMS, _CURVES, TRIAL_USER, TRIAL_SYSTEM):
        rows = sql.select(sql.literal(target), *list(table.c)[1:]).where(table.c[0] == source)
        connection.execute(table.insert().from_select(list(table.c), rows))


def curves(connection: sql.Connection, study: int) -> dict[int, list[tuple[int, float]]]:
    """Each trial's finite points, by its number."""
    query = (
        sql.select(_TRIALS.c.number, _CURVES.c.step, _CURVES.c.intermediate_value)
        .join(_CURVES, _CURVES.c.trial_id == _TRIALS.c.trial_id)
        .where(_TRIALS.c.study_id == study, _CURVES.c.intermediate_value.is_not(None))
        .order_by(_CURVES.c.step)
    )
    found = defaultdict(list)
    for number, step, value in connection.execute(query):
        found[number].append((step, value))
    return found


def times(connection: sql.Connection, study: int) -> dict[int, tuple[datetime, datetime | None]]:
    """Each trial's start and end in UTC, by its number."""
    query = sql.select(_TRIALS.c.number, _TRIALS.c.datetime_start, _TRIALS.c.datetime_complete)
    return {n: (a, b) for n, a, b in connection.execute(query.where(_TRIALS.c.study_id == study))}


def _stored(value: float) -> tuple[float | None, str]:
    """A value's two columns."""
    if math.isfinite(value):
        return value, "FINITE"
    return None, "NAN" if math.isnan(value) else "INF_POS" if value > 0 else "INF_NEG"


def _text(moment: datetime) -> str:
    return moment.isoformat(" ", "microseconds")


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
