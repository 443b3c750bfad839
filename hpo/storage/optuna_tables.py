"""Every query on Optuna's tables. No other file knows their names or columns.

Optuna's own calls take three queries for each parameter, and commit after each. These write in
bulk, inside the caller's transaction.
"""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, distribution_to_json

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
_VALUES = _table("trial_values", "trial_id objective value value_type")
_CURVES = _table(
    "trial_intermediate_values", "trial_id step intermediate_value intermediate_value_type"
)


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
        sql.select(STUDY_SYSTEM.c.value_json)
        .join(_STUDIES, STUDY_SYSTEM.c.study_id == _STUDIES.c.study_id)
        .where(_STUDIES.c.study_name == name, STUDY_SYSTEM.c.key == key)
    )
    return json.loads(connection.scalar(query) or "null")


def studies_with(connection: sql.Connection, key: str) -> list[str]:
    """The names of the studies that have this system attribute, oldest first."""
    query = (
        sql.select(_STUDIES.c.study_name)
        .join(STUDY_SYSTEM, STUDY_SYSTEM.c.study_id == _STUDIES.c.study_id)
        .where(STUDY_SYSTEM.c.key == key)
        .order_by(_STUDIES.c.study_id)
    )
    return list(connection.scalars(query))


def get_attribute(connection: sql.Connection, table: sql.TableClause, owner: int, key: str) -> Any:
    query = sql.select(table.c.value_json).where(table.c[0] == owner, table.c.key == key)
    return json.loads(connection.scalar(query) or "null")


def set_attributes(
    connection: sql.Connection,
    table: sql.TableClause,
    owner: int,
    values: Mapping[str, Any],
    overwrite: bool = True,
) -> None:
    column = table.c[0].name
    action = "UPDATE SET value_json = excluded.value_json" if overwrite else "NOTHING"
    upsert = sql.text(
        f"INSERT INTO {table.name} ({column}, key, value_json) VALUES (:owner, :key, :value) "
        f"ON CONFLICT ({column}, key) DO {action}"
    )
    if rows := [{"owner": owner, "key": k, "value": json.dumps(v)} for k, v in values.items()]:
        connection.execute(upsert, rows)


def delete_attribute(
    connection: sql.Connection, table: sql.TableClause, owner: int, key: str
) -> None:
    connection.execute(table.delete().where(table.c[0] == owner, table.c.key == key))


def changed_trials(
    connection: sql.Connection, study: int, key: str, after: int, among: Collection[int]
) -> Sequence[tuple[int, int, str, str | None]]:
    """The trials after an id, or among some ids: each one's id, number and state, and the JSON of
    its system attribute `key`, if it has that."""
    attribute = (TRIAL_SYSTEM.c.trial_id == _TRIALS.c.trial_id) & (TRIAL_SYSTEM.c.key == key)
    query = (
        sql.select(_TRIALS.c.trial_id, _TRIALS.c.number, _TRIALS.c.state, TRIAL_SYSTEM.c.value_json)
        .outerjoin(TRIAL_SYSTEM, attribute)
        .where(_TRIALS.c.study_id == study)
        .where((_TRIALS.c.trial_id > after) | _TRIALS.c.trial_id.in_(among))
        .order_by(_TRIALS.c.trial_id)
    )
    return connection.execute(query).all()


def add_trial(connection: sql.Connection, study: int, state: str) -> tuple[int, int]:
    """The new trial's id and number."""
    if connection.dialect.name != "sqlite":  # Optuna takes this lock to number a trial it enqueues
        connection.execute(_STUDIES.select().where(_STUDIES.c.study_id == study).with_for_update())
    number = connection.scalar(sql.select(sql.func.count()).where(_TRIALS.c.study_id == study)) or 0
    began = None if state == "WAITING" else _now()
    insert = _TRIALS.insert().values(
        study_id=study, number=number, state=_enum(state), datetime_start=began
    )
    return connection.execute(insert.returning(_TRIALS.c.trial_id)).scalar_one(), number


def add_params(
    connection: sql.Connection, trial: int, params: Mapping[str, tuple[Any, BaseDistribution]]
) -> None:
    rows = [
        {
            "trial_id": trial,
            "param_name": key,
            "param_value": distribution.to_internal_repr(value),
            "distribution_json": distribution_to_json(distribution),
        }
        for key, (value, distribution) in params.items()
    ]
    if rows:
        connection.execute(_PARAMS.insert(), rows)


def set_state(
    connection: sql.Connection, trial: int, state: str, value: float | None, seconds: float | None
) -> None:
    """`seconds`, for a trial that has waited, is how long it has trained. That is its duration."""
    ended = state not in ("WAITING", "RUNNING")
    row: dict[str, Any] = {"state": _enum(state), "datetime_complete": _now() if ended else None}
    if seconds is not None:
        began = sql.select(_TRIALS.c.datetime_start).where(_TRIALS.c.trial_id == trial)
        if ended and (start := connection.scalar(began)):
            row["datetime_complete"] = min(start + timedelta(seconds=seconds), _now())
        else:
            row["datetime_start"] = _now() - timedelta(seconds=seconds)
    connection.execute(_TRIALS.update().where(_TRIALS.c.trial_id == trial).values(row))
    if state in ("COMPLETE", "PRUNED") and value is not None:
        row = {"trial_id": trial, "objective": 0, "value": value, "value_type": _enum("FINITE")}
        connection.execute(_VALUES.insert().values(row))


def add_points(connection: sql.Connection, trial: int, points: Sequence[tuple[int, float]]) -> None:
    for kind, same in itertools.groupby(points, lambda point: _kind(point[1])):
        rows = [
            {"trial_id": trial, "step": step, "intermediate_value": v if kind == "FINITE" else None}
            for step, v in same
        ]
        connection.execute(_CURVES.insert().values(intermediate_value_type=_enum(kind)), rows)


def cut_curve(connection: sql.Connection, trial: int, step: int) -> None:
    """Delete the points from `step` on."""
    connection.execute(_CURVES.delete().where(_CURVES.c.trial_id == trial, _CURVES.c.step >= step))


def copy_progress(connection: sql.Connection, source: int, target: int) -> None:
    """Give a trial another's parameters, curve and user attributes."""
    for table in (_PARAMS, _CURVES, TRIAL_USER):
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


def _kind(value: float) -> str:
    if math.isfinite(value):
        return "FINITE"
    return "NAN" if math.isnan(value) else "INF_POS" if value > 0 else "INF_NEG"


def _enum(name: str) -> sql.ColumnElement[Any]:
    """A member of one of Optuna's enums, which PostgreSQL will not take as a string parameter."""
    return sql.literal_column(f"'{name}'")


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
