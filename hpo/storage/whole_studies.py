"""Reading, writing and deleting all of an Optuna study's rows, with one query for each table."""

import re
from typing import Any

import sqlalchemy as sql
from optuna.storages._rdb.models import BaseModel

Rows = dict[sql.Table, list[dict[str, Any]]]

TABLES = [each for each in BaseModel.metadata.sorted_tables if each.name != "version_info"]
STUDIES, TRIALS = (BaseModel.metadata.tables[name] for name in ("studies", "trials"))
NOTE = re.compile(r"(?<=^dashboard:)\d+(?=:note_)")


def read_rows(connection: sql.Connection, study: int) -> Rows:
    queries = {t: t.select().where(_belongs(t, study)).order_by(*t.primary_key) for t in TABLES}
    return {
        t: list(map(dict, connection.execute(query).mappings())) for t, query in queries.items()
    }


def write_rows(connection: sql.Connection, tables: Rows) -> None:
    """As a new study, whose rows get new ids."""
    ids: dict[str, dict[int, int]] = {}

    def renumbered(found: re.Match[str]) -> str:
        return str(ids.get("trial_id", {}).get(int(found[0]), f"gone-{found[0]}"))

    for table in sorted(tables, key=lambda each: each not in (STUDIES, TRIALS)):
        (key,), rows = table.primary_key, tables[table]
        if table.name == "study_system_attributes":  # the dashboard keeps a trial's note by its id
            rows = [row | {"key": NOTE.sub(renumbered, row["key"])} for row in rows]
        new = [
            {k: ids[k][v] if k in ids else v for k, v in row.items() if k != key.name}
            for row in rows
        ]
        if new and table in (STUDIES, TRIALS):
            insert = table.insert().returning(key, sort_by_parameter_order=True)
            given = connection.execute(insert, new).scalars()
            ids[key.name] = dict(zip((row[key.name] for row in rows), given, strict=True))
        elif new:
            connection.execute(table.insert(), new)


def delete_rows(connection: sql.Connection, study: int) -> None:
    for table in reversed(TABLES):
        connection.execute(table.delete().where(_belongs(table, study)))


def _belongs(table: sql.Table, study: int) -> sql.ColumnElement[bool]:
    if "study_id" in table.c:
        return table.c.study_id == study
    return table.c.trial_id.in_(sql.select(TRIALS.c.trial_id).where(TRIALS.c.study_id == study))
